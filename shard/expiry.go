package shard

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
)

// second is a stopwatch reading in whole seconds. It decides only when memory is
// released; whether a value may be served is decided to the nanosecond.
type second uint32

const neverSecond second = math.MaxUint32

func secondAfter(t clock.Instant) second {
	return second(min((max(t, 1)-1)/clock.Instant(time.Second)+1, clock.Instant(neverSecond)))
}

func (s second) instant() clock.Instant { return clock.Instant(s) * clock.Instant(time.Second) }

// sweeper keeps one timer, for the next second in which an entry is released.
// A cache that is idle or empty has no timer running, and never a goroutine.
//
// A sweep scans the queues of each shard that has something due. That reads 16
// bytes an entry in order, at most once a second; a timer wheel would instead
// cost two more pointers in every entry, and work on every store.
type sweeper struct {
	watch *clock.Stopwatch
	sweep func()
	next  atomic.Uint32 // the timer's second; written under mu

	mu    sync.Mutex
	timer clock.Timer
}

func (w *sweeper) init(watch *clock.Stopwatch, sweep func()) {
	w.watch, w.sweep = watch, sweep
	w.stop()
}

func (w *sweeper) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.set(neverSecond)
}

func (w *sweeper) wakeBy(s second) {
	if s >= second(w.next.Load()) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if s < second(w.next.Load()) {
		w.set(s)
	}
}

func (w *sweeper) set(s second) {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	w.next.Store(uint32(s))
	if s != neverSecond {
		w.timer = w.watch.At(s.instant(), w.sweep)
	}
}

func (s *Shard[K, V]) releaseBy(release second) {
	if release < s.nextRelease {
		s.nextRelease = release
		s.table.sweeper.wakeBy(release)
	}
}

func (t *Table[K, V]) sweep() {
	t.sweeper.stop()
	now := t.watch.Now()
	var due []*entry.Entry[K, V]
	t.Each(func(s *Shard[K, V]) {
		if s.nextRelease.instant() <= now {
			due, s.nextRelease = due[:0], neverSecond
			s.eachItem(func(it *item[K, V]) {
				if it.release.instant() <= now {
					due = append(due, it.entry)
				} else {
					s.nextRelease = min(s.nextRelease, it.release)
				}
			})
			for i, e := range due {
				if i > 0 && i%lockedBatch == 0 { // lets writers in
					s.Unlock()
					runtime.Gosched()
					s.mu.Lock()
				}
				if t.Get(e.Key) == e && s.policy.queueOf(e).find(e).release.instant() <= now {
					s.remove(e, Expired)
					s.Expirations++
				}
			}
		}
		t.sweeper.wakeBy(s.nextRelease)
	})
}
