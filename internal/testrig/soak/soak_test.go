//go:build unix

package soak_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
	"github.com/xfetch/xfetch/internal/testrig/soak"
)

var (
	length  = flag.Duration("soak", 0, "run the soak for this long, at least 150s")
	seed    = flag.Uint64("soak.seed", rand.Uint64(), "repeats the requests and faults, though not their interleaving")
	origins = flag.Int("soak.origins", 3, "the number of origins: behind xfetch proxy if it is 1, and otherwise behind Caddy")
	binary  = flag.String("soak.binary", "", "the xfetch or caddy to run, in place of one built from this tree")
)

const (
	// shortestSoak has a round for each fault.
	shortestSoak = 150 * time.Second
	// patience is the longest that a request may take, or a proxy to start.
	patience = 30 * time.Second
	// idleTimeout closes the connections that an outage leaves behind before the next begins.
	idleTimeout = time.Second
	// smallPools keeps go-redis's idle buffers, which a pause of Redis swells by
	// megabytes, from passing for a leak.
	smallPools = "?max_idle_conns=4&pipeline_read_buffer_size=8192&pipeline_write_buffer_size=8192"
)

type fleet struct {
	journal *journal
	origins []*origin
	redis   *redistest.Server
	proxies []*proxy
	client  *http.Client
}

func TestSoak(t *testing.T) {
	if *length == 0 {
		t.Skip("give -soak 10m -timeout 20m")
	}
	require.GreaterOrEqual(t, *length, shortestSoak, "-soak is too short for every fault")
	require.NotEmpty(t, redistest.Program(), "the soak needs redis-server or valkey-server on PATH")
	require.Positive(t, *origins, "-soak.origins")
	t.Logf("-soak.seed %d", *seed)

	f := startFleet(t)
	f.run(t)
	for n, p := range f.proxies {
		m, err := p.metrics(f.client)
		require.NoError(t, err, p.log())
		t.Logf("proxy %d: %.0f early refreshes, %.0f evictions, %.0f values from Redis, %.0f loads without it, %.0f resubscribes", n,
			m["xfetch_early_refreshes_total"], m["xfetch_evictions_total"], m["xfetch_remote_hits_total"],
			m["xfetch_remote_bypasses_total"], m["xfetch_remote_resubscribes_total"])
		assert.Positive(t, m["xfetch_remote_hits_total"], "proxy %d shared nothing", n)
		assert.EqualValues(t, 1, m["xfetch_remote_subscribed"], "proxy %d has not found Redis again", n)
		assert.NoError(t, p.stop(syscall.SIGTERM), "proxy %d did not shut down cleanly", n)
		assert.NotRegexp(t, "panic|DATA RACE", p.log())
	}
	f.journal.write(func(h *soak.History) { report(t, h) })
}

func startFleet(t *testing.T) *fleet {
	program := *binary
	if program == "" {
		program = filepath.Join(t.TempDir(), "proxy")
		module, command := "../../../caddy", "./cmd/caddy"
		if *origins == 1 {
			module, command = "../../..", "./cmd/xfetch"
		}
		output, err := exec.Command("go", "-C", module, "build", "-o", program, command).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	j := &journal{start: time.Now(), history: soak.History{Length: *length, Versions: map[int]soak.Version{}}}
	f := &fleet{
		journal: j, redis: redistest.Start(t),
		client: &http.Client{Timeout: patience, Transport: &http.Transport{
			MaxIdleConnsPerHost: 16, IdleConnTimeout: idleTimeout,
			DisableCompression: true, // each pooled compressor of /metrics would add 800 KiB to the heap
		}},
	}
	for n := range *origins {
		o := &origin{journal: j, number: n, edits: map[string]int{}}
		server := httptest.NewUnstartedServer(o)
		server.Config.IdleTimeout = idleTimeout
		server.Start()
		t.Cleanup(server.Close)
		o.url, f.origins = server.URL, append(f.origins, o)
	}
	for range 3 {
		p := newProxy(t, program, "redis://"+f.redis.Addr+smallPools, f.origins)
		t.Cleanup(func() { _ = p.stop(syscall.SIGKILL) }) // it has ended already, unless the test failed
		require.NoError(t, p.start())
		f.proxies = append(f.proxies, p)
	}
	return f
}

func (f *fleet) run(t *testing.T) {
	ctx, cancel := context.WithDeadline(t.Context(), f.journal.start.Add(*length))
	defer cancel()
	stream := func(n uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, n)) }
	requests, purges, polls := stream(1), stream(2), stream(4)
	var all sync.WaitGroup
	all.Go(func() {
		lag := pace(ctx, requestsPerSecond, func() func() { return f.nextRequest(requests) })
		t.Logf("the load ran at most %v late; past a second, a violation may be a starved machine's doing", lag.Round(time.Millisecond))
	})
	all.Go(func() { pace(ctx, purgesPerSecond, func() func() { return f.nextPurge(purges) }) })
	all.Go(func() { pace(ctx, pollsPerSecond, func() func() { return f.nextPoll(polls) }) })
	for n := range f.proxies {
		all.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Second / 2) {
				f.sample(n)
			}
		})
	}
	f.breakThings(t, stream(3), *length)
	all.Wait()
}
