package xfetch

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/xfetch/xfetch/internal/core"
)

// pace holds back a read of keys that need a load, while callbacks are behind. After an
// error the read must not load, and is answered by readUnpaced.
func (c *Cache[K, V]) pace(ctx context.Context, keys ...K) error {
	var limit time.Duration
	for _, key := range keys {
		switch c.core.Offers(key) {
		case core.Nothing:
			limit = max(limit, c.opts.LoadTimeout)
		case core.StandIn:
			limit = max(limit, cmp.Or(c.opts.SoftTimeout, c.opts.LoadTimeout))
		case core.AtOnce:
		}
	}
	if limit == 0 {
		return nil
	}
	return c.engine.Pace(ctx, limit)
}

func (c *Cache[K, V]) readUnpaced(a *core.Answer[K, V], key K, err error) {
	if errors.Is(err, ErrOverloaded) {
		c.core.ReadShed(a, key, c.watch.Now(), err)
	} else {
		c.core.ReadMemory(a, key, c.watch.Now(), err)
	}
}
