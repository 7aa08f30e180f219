package xfetch

import (
	"context"
	"sync"
	"time"
)

// loadContext is the cancellation of a job, which is its loader's context. One
// from package context would cost each load a timer and several allocations, and
// would not follow Options.Clock.
type loadContext struct {
	values context.Context // from Options.LoadContext, or nil

	mu   sync.Mutex
	done chan struct{} // made when first asked for
	err  error
}

func (lc *loadContext) Done() <-chan struct{} {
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

func (lc *loadContext) Err() error {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	return lc.err
}

// cancel must be called once.
func (lc *loadContext) cancel(err error) {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	lc.err = err
	if lc.done != nil {
		close(lc.done)
	}
}

// Deadline is in real time, because that is what package net compares it with.
// On any other clock there is none, though the context is still cancelled on time.
func (j *job[K, V]) Deadline() (time.Time, bool) { return j.cache.watch.RealTime(j.due) }

// Value gives the job itself for the key of its cache's nesting.
func (j *job[K, V]) Value(key any) any {
	switch {
	case key == any(&j.cache.nesting):
		return j
	case j.values != nil:
		return j.values.Value(key)
	}
	return nil
}

// callingJob returns the unfinished job of this cache that ctx comes from, or nil.
func (c *Cache[K, V]) callingJob(ctx context.Context) *job[K, V] {
	if j, ok := ctx.Value(&c.nesting).(*job[K, V]); ok && j.Err() == nil {
		return j
	}
	return nil
}
