//go:build unix

package soak_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/internal/testrig/soak"
)

const (
	// A round has one outage, or two that may overlap, and then calm.
	round = 13 * time.Second
	// The longest outlasts a lease, a silent subscription, and both of the proxy's timeouts.
	shortestOutage, longestOutage = 200 * time.Millisecond, 7 * time.Second
	// mortal is the only proxy to be killed. The others live long enough to show a leak.
	mortal = 2
)

// faults are listed by what they break, which has one at a time.
var faults = [][]soak.Fault{
	{soak.RedisKilled, soak.RedisRestarted, soak.LinksDropped, soak.RedisPaused},
	{soak.ProxyKilled, soak.ProxyFrozen},
	{soak.OriginFails, soak.OriginDrops, soak.OriginBreaks, soak.OriginHangs},
}

// breakThings goes through all the faults in a random order, again and again. The
// run begins and ends calm.
func (f *fleet) breakThings(t *testing.T, random *rand.Rand, length time.Duration) {
	// The longest freeze comes first, before the heap is measured: Go keeps the
	// record of each goroutine in a burst for good.
	time.Sleep(round/4 - f.journal.now())
	var opening sync.WaitGroup
	for n := range f.proxies {
		opening.Go(func() { f.endure(t, soak.Outage{Fault: soak.ProxyFrozen, Proxy: n}, longestOutage) })
	}
	opening.Wait()

	var deck []soak.Fault
	dealt := 0
	for at := round; at+round <= length; at += round {
		time.Sleep(at - f.journal.now())
		if len(deck) == 0 {
			deck = slices.Concat(faults...)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		chosen := []soak.Fault{deck[0]}
		deck = deck[1:]
		// At first Redis's faults come alone, so that the origin's load can be put down to them.
		alone := dealt < len(slices.Concat(faults...)) && slices.Contains(faults[0], chosen[0])
		dealt++
		if others := faults[random.IntN(len(faults))]; !alone && !slices.Contains(others, chosen[0]) {
			chosen = append(chosen, others[random.IntN(len(others))])
		}
		var outages sync.WaitGroup
		for _, fault := range chosen {
			o := soak.Outage{Fault: fault, Proxy: random.IntN(len(f.proxies)), Origin: random.IntN(len(f.origins))}
			if fault == soak.ProxyKilled {
				o.Proxy = mortal
			}
			delay := time.Duration(random.Int64N(int64(time.Second)))
			lasts := shortestOutage + time.Duration(random.Int64N(int64(longestOutage-shortestOutage)))
			outages.Go(func() {
				time.Sleep(delay)
				f.endure(t, o, lasts)
			})
		}
		outages.Wait()
	}
}

func (f *fleet) endure(t *testing.T, o soak.Outage, lasts time.Duration) {
	o.From = f.journal.now()
	mend := f.inflict(t, o)
	time.Sleep(lasts)
	mend()
	o.To = f.journal.now()
	f.journal.write(func(h *soak.History) { h.Outages = append(h.Outages, o) })
}

func (f *fleet) inflict(t *testing.T, o soak.Outage) (mend func()) {
	freeze := func(process *os.Process) func() {
		assert.NoError(t, process.Signal(syscall.SIGSTOP))
		return func() { assert.NoError(t, process.Signal(syscall.SIGCONT)) }
	}
	switch p := f.proxies[o.Proxy]; o.Fault {
	case soak.RedisKilled:
		f.redis.Kill()
		return func() { assert.NoError(t, f.redis.Restart()) }
	case soak.RedisRestarted:
		f.redis.ShutDown(t)
		return func() { assert.NoError(t, f.redis.Restart()) }
	case soak.LinksDropped:
		return f.dropLinks(t)
	case soak.RedisPaused:
		return freeze(f.redis.Process())
	case soak.ProxyKilled:
		assert.ErrorContains(t, p.stop(syscall.SIGKILL), "killed")
		return func() { assert.NoError(t, p.start()) }
	case soak.ProxyFrozen:
		return freeze(p.cmd.Process)
	default:
		return f.origins[o.Origin].suffer(o.Fault)
	}
}

// dropLinks has Redis close every connection, and refuse to serve new ones.
func (f *fleet) dropLinks(t *testing.T) (mend func()) {
	ctx, admin := t.Context(), f.redis.Client(t).Conn()
	assert.NoError(t, admin.ConfigSet(ctx, "maxclients", "1").Err())
	for _, kind := range []string{"normal", "pubsub"} {
		assert.NoError(t, admin.ClientKillByFilter(ctx, "type", kind).Err())
	}
	return func() {
		assert.NoError(t, admin.ConfigSet(ctx, "maxclients", "1000").Err())
		assert.NoError(t, admin.Close())
	}
}
