package xfetch

import (
	"context"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
)

// read is the slow path of one key. It fills in a with an entry or an error.
func (c *Cache[K, V]) read(ctx context.Context, a *core.Answer[K, V], key K, pick engine.Picker[K, V], book engine.Booker[K, V]) {
	if c.callbacks.Behind() {
		if err := c.pace(ctx, key); err != nil {
			c.readUnpaced(a, key, err)
			return
		}
	}
	if c.core.Read(a, key, c.watch.Now()); a.Flight != nil {
		c.resolve(ctx, a, pick)
	}
	if a.Book || a.Refresh { // also after a wait for a superseded load, which may end in a stale value
		c.keepFresh(ctx, a, pick, book)
	}
}

// keepFresh and start keep a target out of their callers' frames. A new goroutine that
// joins a load would otherwise outgrow its first stack: see BenchmarkBurst.
//
//go:noinline
func (c *Cache[K, V]) keepFresh(ctx context.Context, a *core.Answer[K, V], pick engine.Picker[K, V], book engine.Booker[K, V]) {
	c.engine.KeepFresh(ctx, c.engine.TargetOf(a.Entry.Key), a, pick, book)
}

//go:noinline
func (c *Cache[K, V]) start(ctx context.Context, f *core.Flight[K, V], pick engine.Picker[K, V]) {
	c.engine.Start(ctx, c.engine.TargetOf(f.Key), pick, f)
}

// reload loads a key now. It returns an entry or an error.
func (c *Cache[K, V]) reload(ctx context.Context, key K, pick engine.Picker[K, V]) core.Answer[K, V] {
	if err := c.engine.Pace(ctx, c.opts.LoadTimeout); err != nil {
		return core.Answer[K, V]{Err: err}
	}
	a := c.engine.Reload(ctx, key)
	c.resolve(ctx, &a, pick)
	return a
}

// resolve runs and waits for loads until the answer is an entry or an error.
func (c *Cache[K, V]) resolve(ctx context.Context, a *core.Answer[K, V], pick engine.Picker[K, V]) {
	soft := c.startSoftTimeout()
	for a.Flight != nil {
		f := a.Flight
		if a.Leader {
			c.start(ctx, f, pick)
		}
		if c.engine.Wait(ctx, a, soft.over); a.Flight != nil {
			c.core.Collect(a)
		} else {
			c.engine.Untangle(ctx, a, f.Key)
		}
	}
	soft.stop()
}

// softTimeout is that of one call, over all its loads. It is zero without the option.
type softTimeout struct {
	over  chan struct{}
	timer clock.Timer
}

func (c *Cache[K, V]) startSoftTimeout() softTimeout {
	if c.opts.SoftTimeout == 0 {
		return softTimeout{}
	}
	over := make(chan struct{})
	return softTimeout{over, c.opts.Clock.AfterFunc(c.opts.SoftTimeout, func() { close(over) })}
}

func (s softTimeout) stop() {
	if s.timer != nil {
		s.timer.Stop()
	}
}
