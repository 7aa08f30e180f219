package xfetch

import (
	"context"
	"time"

	"github.com/xfetch/xfetch/internal/core"
)

// ReloadIfOlder returns the key's value if it is live and was loaded or set at most age
// ago, and otherwise waits for a newer one. It is for a value that may have gone out of
// date, such as a key set that lacks a token's key ID: however many callers ask, the
// origin sees one load each age.
//
// Unlike Reload it shares the key's load, across a fleet too, and respects a back-off.
// Other callers keep the present value meanwhile. If the load fails, ReloadIfOlder returns
// the error, and the present value stays. A remembered not-found ages as a value does.
func (c *Cache[K, V]) ReloadIfOlder(ctx context.Context, key K, age time.Duration) (V, error) {
	now := c.watch.Now()
	oldest := now.Add(-max(age, 0))
	if c.engine.Load == nil {
		return c.valueOf(&core.Answer[K, V]{Err: errNoLoad})
	}
	if c.callbacks.Behind() && !c.core.HasNewer(key, oldest) {
		if err := c.engine.Pace(ctx, c.opts.LoadTimeout); err != nil {
			return c.valueOf(&core.Answer[K, V]{Err: err})
		}
	}
	if c.shared() && c.opts.Tags == nil && c.opts.LoadResult == nil && c.core.Peek(key) == nil {
		c.askTier(ctx, key) // the new value must inherit the tags of the tier's
	}
	for first := true; ; first = false {
		var a core.Answer[K, V]
		c.core.ReadNewer(&a, key, oldest, now, first)
		f := a.Flight
		if f == nil {
			return c.valueOf(&a)
		}
		c.resolve(ctx, &a, c.pickLoad)
		if a.NewEnough(f, oldest) {
			return c.valueOf(&a)
		}
		now = c.watch.Now()
	}
}
