package xfetch

import (
	"context"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
)

// waiter is one call that waits for loads, of one key or of many.
type waiter[K comparable, V any] struct {
	cache *Cache[K, V]
	ctx   context.Context

	impatient chan struct{} // closed after SoftTimeout; nil without one
	timer     clock.Timer
}

func (c *Cache[K, V]) newWaiter(ctx context.Context) waiter[K, V] {
	w := waiter[K, V]{cache: c, ctx: ctx}
	if c.opts.SoftTimeout > 0 {
		impatient := make(chan struct{})
		w.impatient, w.timer = impatient, c.opts.Clock.AfterFunc(c.opts.SoftTimeout, func() { close(impatient) })
	}
	return w
}

func (w *waiter[K, V]) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// waitUntilDone returns a once its load is done, or else the answer of a caller
// that stops waiting: an old value or an error.
func (w *waiter[K, V]) waitUntilDone(a core.Answer[K, V]) core.Answer[K, V] {
	c, f := w.cache, a.Flight
	if parent := c.callingJob(w.ctx); parent != nil {
		if !c.nesting.enter(parent, f) {
			return core.Answer[K, V]{Err: errCycle}
		}
		defer c.nesting.leave(parent, f)
	}
	impatient, cancelled := w.impatient, w.ctx.Done()
	if a.Reloads() {
		impatient = nil
	}
	if impatient == nil && cancelled == nil {
		<-f.Done // much cheaper than a select
	}
	// The loop prefers a load that is done to a context that has ended too.
	for !isClosed(f.Done) {
		select {
		case <-f.Done:
		case <-impatient:
			impatient = nil
			if isClosed(f.Done) {
				break
			}
			if old := c.core.FallBack(f, nil, c.watch.Now()); old.Entry != nil {
				return old
			}
		case <-cancelled:
			if !isClosed(f.Done) {
				return core.Answer[K, V]{Err: w.ctx.Err()}
			}
		}
	}
	return a
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
