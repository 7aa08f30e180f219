package sched_test

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/sched"
)

// job is a load that a test takes through each step.
type job struct {
	sched.Ticket
	left, started, stopped bool
}

func (j *job) Awaited() bool           { return !j.left && !j.Background }
func (j *job) Start()                  { j.started = true }
func (j *job) Stop(sched.Reason, bool) { j.stopped = true }

type desk struct {
	*sched.Scheduler
	watch *clock.Stopwatch
}

func newDesk(ceiling int) desk {
	watch := clock.Start(clock.NewFake(time.Unix(0, 0)))
	return desk{sched.New(sched.Config{Watch: watch, Timeout: timeout, Ceiling: ceiling}), watch}
}

func (d desk) ask(target sched.Target, background bool) *job {
	j := new(job)
	j.Work, j.Target, j.Background = j, target, background
	d.Open(&j.Ticket, d.watch.Now())
	j.started = d.StartOrQueue(&j.Ticket, d.watch.Now()) == sched.Started
	return j
}

func (d desk) answer(j *job) { d.Done(&j.Ticket, sched.Answered, d.watch.Now()) }

func TestAnOriginsCeiling(t *testing.T) {
	d, small := newDesk(0), sched.Target{Origin: "small", Ceiling: 2}
	first := d.ask(small, false)
	d.ask(small, false)
	small.Class = "another"
	third := d.ask(small, false)
	assert.False(t, third.started)
	assert.False(t, d.MayRefreshFor(small))
	assert.True(t, d.ask(sched.Target{Origin: "large"}, false).started)
	small.Exempt = true
	assert.True(t, d.ask(small, false).started)
	d.answer(first)
	assert.True(t, third.started, "an exempt call takes no turn")
}

func TestTheWholeCeilingIsSharedFairly(t *testing.T) {
	for _, light := range []sched.Target{{Origin: "light"}, {Class: "light"}} {
		d := newDesk(3)
		assert.True(t, d.ask(sched.Target{Exempt: true}, false).started)
		var flood []*job
		for i := range 10 {
			flood = append(flood, d.ask(sched.Target{Class: strings.Repeat(strconv.Itoa(i), len(light.Origin))}, false))
		}
		last := d.ask(light, false)
		require.True(t, flood[2].started)
		require.False(t, flood[3].started || last.started)
		assert.True(t, d.ask(sched.Target{Exempt: true}, false).started)
		d.answer(flood[0])
		assert.True(t, last.started)
		assert.False(t, flood[3].started)
	}
}

func TestNoClassTakesAllRefreshesOrAllAbandonedLoads(t *testing.T) {
	for name, c := range map[string]struct {
		alone int
		goes  func(desk, sched.Target) bool
	}{
		"refreshes": {256, func(d desk, to sched.Target) bool { return d.ask(to, true).started }},
		"abandoned": {2048, func(d desk, to sched.Target) bool {
			j := d.ask(to, false)
			j.left = true
			if d.Abandoned(&j.Ticket, 0, d.watch.Now()); j.stopped {
				d.Done(&j.Ticket, sched.Failed, d.watch.Now())
			}
			return !j.stopped
		}},
	} {
		t.Run(name, func(t *testing.T) {
			d, all := newDesk(0), 0
			fill := func(to sched.Target) (n int) {
				for n <= c.alone && c.goes(d, to) {
					n++
				}
				all += n
				return n
			}
			assert.Equal(t, c.alone, fill(class("first")))
			assert.Greater(t, fill(class("second")), c.alone/4)
			for i := range 300 {
				fill(class(strconv.Itoa(i)))
			}
			assert.Greater(t, fill(sched.Target{Origin: "second"}), c.alone/4)
			for i := range 300 {
				fill(sched.Target{Origin: strconv.Itoa(i)})
			}
			assert.LessOrEqual(t, all, 3*c.alone)
		})
	}
}

func TestMadeUpNamesTakeBoundedMemory(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	d, long, before := newDesk(0), strings.Repeat("x", 16<<10), heap()
	for i := range 20_000 {
		name := strconv.Itoa(i/2) + long // each comes twice
		d.answer(d.ask(sched.Target{Origin: name}, false))
		d.answer(d.ask(sched.Target{Class: name}, false))
	}
	assert.Less(t, heap()-before, int64(2<<20))
	runtime.KeepAlive(d)
}

// A class that first comes once made-up ones have filled the table still gets its share.
func TestARealClassFindsAPlaceAmongMadeUpOnes(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := burst(seed, func(s *stream) { s.classes = 1 << 30 })
		late := w.streams[0]
		late.Target, late.classes, late.rate, late.from = class("late"), 0, 10, burstFrom+5*second
		w.streams = append(w.streams, late)
		assert.Greater(t, w.play().byStream[3].answered(), 0.95)
	})
}

func BenchmarkAHealthyLoad(b *testing.B) {
	for name, classes := range map[string][]string{"one class": {""}, "routes": {"/products/*", "/search", "/users/*/orders"}} {
		b.Run(name, func(b *testing.B) {
			d, j, n := newDesk(0), new(job), 0
			for b.Loop() {
				n++
				now := clock.Instant(n) * clock.Instant(time.Microsecond)
				j.Ticket = sched.Ticket{Work: j, Target: class(classes[n%len(classes)])}
				d.Open(&j.Ticket, now)
				d.StartOrQueue(&j.Ticket, now)
				d.Done(&j.Ticket, sched.Answered, now+500)
			}
		})
	}
}
