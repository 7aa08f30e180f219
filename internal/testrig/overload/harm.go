package overload

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const ms = time.Millisecond

// Flow is a steady stream of reads of new keys.
type Flow struct {
	Origin, Class string
	Write         bool // over HTTP, a POST
	Call          func(ctx context.Context) error

	perSecond           int
	from, to, patience  time.Duration
	countFrom           time.Duration // reads before this are not judged
	answered            float64       // the least share of its reads
	counted, gotAnswers atomic.Int64
}

// Case is traffic that a limit could harm, or fail to help.
type Case struct {
	Name string
	// NeedsClasses is set where nothing else tells its flows apart.
	NeedsClasses bool
	// Flows must be called inside the bubble.
	Flows func() []*Flow
}

// Send sends each flow's reads, numbered from 1, and waits for them.
func Send(flows []*Flow, read func(ctx context.Context, f *Flow, n int64) error) {
	var n atomic.Int64
	var all sync.WaitGroup
	start := time.Now()
	for _, f := range flows {
		all.Go(func() {
			time.Sleep(f.from)
			Steadily(f.perSecond, f.to-f.from, func() {
				counts := time.Since(start) >= f.countFrom
				all.Go(func() {
					ctx, cancel := context.WithTimeout(context.Background(), f.patience)
					defer cancel()
					if err := read(ctx, f, n.Add(1)); counts && err == nil && ctx.Err() == nil {
						f.gotAnswers.Add(1)
					}
				})
				if counts {
					f.counted.Add(1)
				}
			})
		})
	}
	all.Wait()
}

// Answered returns the share of the reads that were answered in time.
func (f *Flow) Answered() float64 { return float64(f.gotAnswers.Load()) / float64(f.counted.Load()) }

// AssertAnswered asserts that each flow has met its target.
func AssertAnswered(t *testing.T, flows []*Flow) {
	t.Helper()
	for _, f := range flows {
		assert.GreaterOrEqual(t, f.Answered(), f.answered, "%s %s", f.Origin, f.Class)
	}
}

// taking is a call to an origin with room for all.
func taking(took func() time.Duration) func(context.Context) error {
	o := NewOrigin(1 << 20)
	return func(ctx context.Context) error { return o.Call(ctx, took) }
}

func always(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

// stalling holds the calls that come from 5 s on, until 25 s.
func stalling(before, after time.Duration) func(context.Context) error {
	from, to := time.Now().Add(5*time.Second), time.Now().Add(25*time.Second)
	return taking(func() time.Duration {
		took := before
		if !time.Now().Before(from) {
			took = after
		}
		took += rand.N(took / 5)
		if time.Now().After(from) {
			took += max(0, time.Until(to))
		}
		return took
	})
}

// database answers 100 calls a second.
func database() func(context.Context) error {
	o := NewOrigin(4)
	return func(ctx context.Context) error { return o.Call(ctx, always(40*ms)) }
}

func healthy(origin, class string, perSecond int, to time.Duration) *Flow {
	return &Flow{Origin: origin, Class: class, Call: taking(always(20 * ms)), perSecond: perSecond, to: to, patience: time.Second, answered: 1}
}

func hanging(origin, class string, perSecond int) *Flow {
	return &Flow{Origin: origin, Class: class, Call: stalling(20*ms, 20*ms), perSecond: perSecond, to: 31 * time.Second, patience: time.Second, countFrom: 25 * time.Second, answered: 1}
}

func afterAStall(name string, before, after, patience time.Duration) Case {
	return Case{Name: name, Flows: func() []*Flow {
		return []*Flow{{Class: "pages", Call: stalling(before, after), perSecond: 50, to: 45 * time.Second, patience: patience, countFrom: 25 * time.Second, answered: 1}}
	}}
}

// flood asks for three times what call can answer, of which 90% must reach a caller.
func flood(call func(context.Context) error, left float64) *Flow {
	return &Flow{Class: "search", Call: call, perSecond: 300, from: 2 * time.Second, to: 17 * time.Second, patience: 800 * ms, answered: 0.9 * left / 300}
}

// Cases are played through each of the cache's interfaces.
var Cases = []Case{
	{Name: "beside an origin that hangs", Flows: func() []*Flow {
		writes := healthy("well", "orders", 10, 31*time.Second)
		writes.Write = true
		return []*Flow{healthy("well", "pages", 20, 31*time.Second), writes, hanging("ill", "pages", 150)}
	}},
	{Name: "beside a class that hangs", Flows: func() []*Flow {
		return []*Flow{healthy("", "well", 50, 31*time.Second), hanging("", "ill", 150)}
	}},
	{Name: "beside long polls", Flows: func() []*Flow {
		return []*Flow{healthy("", "pages", 5, time.Minute), {Class: "polls", Call: taking(always(time.Minute)), perSecond: 30, to: time.Minute, patience: 25 * time.Second}}
	}},
	{Name: "beside a crawler that cannot wait", Flows: func() []*Flow {
		return []*Flow{healthy("", "pages", 20, 20*time.Second), {Class: "reports", Call: taking(always(2 * time.Second)), perSecond: 100, from: 5 * time.Second, to: 20 * time.Second, patience: time.Second}}
	}},
	afterAStall("after a stall", time.Second, time.Second, 3*time.Second),
	afterAStall("after a stall, with slow loads", 5*time.Second, 5*time.Second, 10*time.Second),
	afterAStall("after a stall that leaves the origin slower", 200*ms, 700*ms, 3*time.Second),
	{Name: "health checks during an overload", NeedsClasses: true, Flows: func() []*Flow {
		return []*Flow{flood(database(), 100), healthy("", "healthz", 2, 17*time.Second)}
	}},
	{Name: "an overload beside cheap requests", NeedsClasses: true, Flows: func() []*Flow {
		cheap := healthy("", "static", 300, 17*time.Second)
		cheap.Call = taking(always(ms))
		return []*Flow{flood(database(), 100), cheap}
	}},
	{Name: "a flood beside a light class on its pool", NeedsClasses: true, Flows: func() []*Flow {
		db := database()
		return []*Flow{flood(db, 90), {Class: "products", Call: db, perSecond: 10, to: 17 * time.Second, patience: 800 * ms, countFrom: 5 * time.Second, answered: 0.95}}
	}},
}
