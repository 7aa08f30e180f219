package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
)

// loadContext is the context of a job's loader. One from package context would cost
// each load a timer and several allocations, and would not follow Options.Clock.
//
// It lets go of its job at the end, because a value may keep it, as an
// *http.Response does. Through the job, each value would keep the one before.
type loadContext[K comparable, V any] struct {
	engine *Engine[K, V]
	due    clock.Instant   // set before the loader runs
	values context.Context // from Options.LoadContext, or nil

	mu       sync.Mutex
	job      *Job[K, V]    // nil once it has ended
	done     chan struct{} // made when first asked for
	err      error
	ended    atomic.Bool // err is set; asking takes no lock until then
	hadFirst bool
	first    func()    // to call when it ends; most loaders derive one context
	after    []*func() // and any others
}

func (lc *loadContext[K, V]) Done() <-chan struct{} {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	if lc.done == nil {
		lc.done = make(chan struct{})
		if lc.err != nil {
			close(lc.done)
		}
	}
	return lc.done
}

func (lc *loadContext[K, V]) Err() error {
	if !lc.ended.Load() {
		return nil
	}
	lc.mu.Lock() // cancel may have yet to close done
	defer lc.mu.Unlock()
	return lc.err
}

// cancel must be called once.
func (lc *loadContext[K, V]) cancel(err error) {
	lc.mu.Lock()
	first, after := lc.first, lc.after
	lc.job, lc.err, lc.first, lc.after = nil, err, nil, nil
	lc.ended.Store(true)
	if lc.done != nil {
		close(lc.done)
	}
	lc.mu.Unlock()
	if first != nil {
		first()
	}
	for _, f := range after {
		(*f)()
	}
}

// AfterFunc is what package context looks for in a parent. Without it, each context
// that a loader derives would need a goroutine to watch this one.
func (lc *loadContext[K, V]) AfterFunc(f func()) (stop func() bool) {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	if lc.err != nil {
		go f() // the caller holds a lock that f takes
		return func() bool { return false }
	}
	if !lc.hadFirst {
		lc.first, lc.hadFirst = f, true
		return lc.stopFirst
	}
	later := new(f)
	lc.after = append(lc.after, later)
	return func() bool {
		lc.mu.Lock()
		defer lc.mu.Unlock()
		i := slices.Index(lc.after, later)
		if i >= 0 {
			lc.after = slices.Delete(lc.after, i, i+1)
		}
		return i >= 0
	}
}

func (lc *loadContext[K, V]) stopFirst() (stopped bool) {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	stopped, lc.first = lc.first != nil, nil
	return stopped
}

// Deadline is in real time, because that is what package net compares it with.
// On any other clock there is none, though the context is still cancelled on time.
func (lc *loadContext[K, V]) Deadline() (time.Time, bool) { return lc.engine.Watch.RealTime(lc.due) }

// Value gives the job itself for the key of its engine's nesting.
func (lc *loadContext[K, V]) Value(key any) any {
	switch {
	case key == any(&lc.engine.nesting):
		lc.mu.Lock()
		defer lc.mu.Unlock()
		return lc.job
	case lc.values != nil:
		return lc.values.Value(key)
	}
	return nil
}

// CallingJob returns the unfinished job of this engine that ctx comes from, or nil.
func (e *Engine[K, V]) CallingJob(ctx context.Context) *Job[K, V] {
	j, _ := ctx.Value(&e.nesting).(*Job[K, V])
	return j
}
