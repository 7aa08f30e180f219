package xfetch

import (
	"context"

	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/engine"
)

// Lookup returns the key's live value from memory, or else from [Options.Remote], and
// never loads or refreshes it. Unlike Peek it counts as a read, in [Stats] and for
// eviction. It does not wait for a load in flight.
//
// A value from the tier is kept in memory. If the tier cannot be asked, or ctx ends
// first, Lookup reports false.
func (c *Cache[K, V]) Lookup(ctx context.Context, key K) (value V, ok bool) {
	e := c.core.Use(&key)
	if e == nil && c.shared() {
		e = c.askTier(ctx, key)
	}
	if e == nil || e.NotFound() {
		return value, false
	}
	return c.copyOf(e.Value), true
}

// askTier returns the tier's entry for a key, or nil. The request has a goroutine of its
// own, so that the caller can leave.
func (c *Cache[K, V]) askTier(ctx context.Context, key K) *entry.Entry[K, V] {
	if ctx.Err() != nil || c.engine.Pace(ctx, c.opts.LoadTimeout) != nil {
		return nil
	}
	values, owned := c.valuesOf(ctx), c.core.CopyKey(key)
	answer := make(chan *entry.Entry[K, V], 1)
	go func() {
		defer close(answer)
		defer engine.LogPanic(c.log, "Codec, KeyCodec or Size")
		answer <- c.fleet.Lookup(values, owned)
	}()
	select {
	case e := <-answer:
		return e
	case <-ctx.Done():
		return nil
	}
}
