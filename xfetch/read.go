package xfetch

import (
	"context"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
)

// read is the slow path of one key. It returns an entry or an error.
func (c *Cache[K, V]) read(ctx context.Context, key K, load loader[K, V]) core.Answer[K, V] {
	now := c.watch.Now()
	if load == nil {
		return c.core.ReadMemory(key, now, errNoLoad)
	}
	a := c.core.Read(key, now)
	if a.Refresh {
		c.refresh(ctx, load, now, a.Entry)
	}
	return c.resolve(ctx, a, load)
}

// refresh replaces entries with one background load, if there is a slot for it.
func (c *Cache[K, V]) refresh(ctx context.Context, load loader[K, V], now clock.Instant, due ...*entry.Entry[K, V]) {
	if !c.slots.tryTake() {
		return
	}
	var flights []*core.Flight[K, V]
	for _, e := range due {
		if f := c.core.BeginRefresh(e, now); f != nil {
			flights = append(flights, f)
		}
	}
	if len(flights) == 0 {
		c.slots.give()
		return
	}
	j := c.newJob(load, flights...)
	j.background, j.holdsSlot = true, true
	j.start(ctx)
}

// resolve runs and waits for loads until the answer is an entry or an error.
func (c *Cache[K, V]) resolve(ctx context.Context, a core.Answer[K, V], load loader[K, V]) core.Answer[K, V] {
	return c.resolveWith(ctx, a, func(*core.Flight[K, V]) loader[K, V] { return load })
}

// resolveWith asks for a loader each time that the caller leads a load.
func (c *Cache[K, V]) resolveWith(ctx context.Context, a core.Answer[K, V], loaderOf func(*core.Flight[K, V]) loader[K, V]) core.Answer[K, V] {
	if a.Flight == nil {
		return a
	}
	w := c.newWaiter(ctx)
	defer w.stop()
	for a.Flight != nil {
		if a.Leader {
			c.newJob(loaderOf(a.Flight), a.Flight).start(ctx)
		}
		if a = w.waitUntilDone(a); a.Flight != nil {
			a = c.core.Collect(a)
		}
	}
	return a
}
