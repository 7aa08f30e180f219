package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// Close empties the cache, stops every load, and waits for callbacks.
func (e *Engine[K, V]) Close() error {
	_, err := e.close(context.Background())
	return err
}

// Shutdown refuses new loads, waits for those that have begun and for their loaders, and
// then closes. Once ctx ends it waits for nothing more.
func (e *Engine[K, V]) Shutdown(ctx context.Context) error {
	lateLoads := await(ctx, e.busy.drain())
	lateCallbacks, err := e.close(ctx)
	late := cmp.Or(lateLoads, lateCallbacks)
	if late != nil && err != nil {
		return errors.Join(late, err)
	}
	return cmp.Or(late, err)
}

func (e *Engine[K, V]) close(ctx context.Context) (late, err error) {
	e.Core.Close()
	e.Sched.Close()
	if e.Callbacks != nil {
		e.Callbacks.close()
	}
	if e.Fleet != nil {
		err = e.Fleet.Close()
	}
	if e.Callbacks != nil {
		late = e.Callbacks.wait(ctx)
	}
	return late, err
}

// activity counts what Shutdown waits for: each job until it ends, and each job's goroutine,
// whose loader may outlast the job. A job adds itself before it asks whether it may run, so
// either it is refused or Shutdown sees it.
type activity struct {
	count    atomic.Int64
	draining atomic.Pointer[drain] // nil until Shutdown
}

type drain struct {
	once sync.Once
	done chan struct{}
}

func (a *activity) add()          { a.count.Add(1) }
func (a *activity) refuses() bool { return a.draining.Load() != nil }

func (a *activity) done() {
	if a.count.Add(-1) > 0 {
		return
	}
	if d := a.draining.Load(); d != nil {
		d.once.Do(func() { close(d.done) })
	}
}

// drain returns a channel that is closed once nothing is counted.
func (a *activity) drain() <-chan struct{} {
	a.add()
	defer a.done()
	a.draining.CompareAndSwap(nil, &drain{done: make(chan struct{})})
	return a.draining.Load().done
}
