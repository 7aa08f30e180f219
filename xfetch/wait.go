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

// waitUntilDone returns once a's load is done. If the caller stops waiting first, a
// becomes an old value or an error.
func (w *waiter[K, V]) waitUntilDone(a *core.Answer[K, V]) {
	c, f := w.cache, a.Flight
	parent := c.callingJob(w.ctx)
	if parent != nil && !c.nesting.enter(parent, f) {
		a.Flight, a.Err = nil, errCycle
		return
	}
	if cancelled := w.ctx.Done(); cancelled == nil && w.impatient == nil {
		<-f.Done // much cheaper than a select
	} else {
		w.waitOrLeave(a, cancelled)
	}
	if parent != nil {
		c.nesting.leave(parent, f)
	}
}

// waitOrLeave prefers a load that is done to a context that has ended too.
func (w *waiter[K, V]) waitOrLeave(a *core.Answer[K, V], cancelled <-chan struct{}) {
	impatient, done := w.impatient, a.Flight.Done
	for a.Flight != nil && !isClosed(done) {
		select {
		case <-done:
		case <-impatient:
			if impatient = nil; !isClosed(done) && !a.Reloads() {
				w.cache.core.FallBack(a)
			}
		case <-cancelled:
			if !isClosed(done) {
				a.Flight, a.Err = nil, w.ctx.Err()
			}
		}
	}
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
