package xfetch

import (
	"context"

	"github.com/xfetch/xfetch/internal/core"
)

// loader is one of a user's loaders, in the one shape that a job runs. It makes
// one call to the origin, and fills in an outcome for each flight.
type loader[K comparable, V any] interface {
	load(ctx context.Context, c *Cache[K, V], flights []*core.Flight[K, V], outs []core.Outcome[V])
}

// keyLoader is Options.Load. It takes one flight.
type keyLoader[K comparable, V any] func(context.Context, K) (V, error)

func (fn keyLoader[K, V]) load(ctx context.Context, _ *Cache[K, V], flights []*core.Flight[K, V], outs []core.Outcome[V]) {
	outs[0].Value, outs[0].Err = fn(ctx, flights[0].Key)
}

// plainLoader returns Options.Load, or nil.
func (c *Cache[K, V]) plainLoader() loader[K, V] {
	if c.opts.Load == nil {
		return nil
	}
	return keyLoader[K, V](c.opts.Load)
}

// callOrigin runs a loader, and completes its outcomes.
func (c *Cache[K, V]) callOrigin(ctx context.Context, l loader[K, V], flights []*core.Flight[K, V], outs []core.Outcome[V]) {
	began := c.watch.Now()
	l.load(ctx, c, flights, outs)
	took := c.watch.Now().Sub(began)
	for i := range outs {
		out := &outs[i]
		out.Took = max(out.Took, took)
		if out.Err != nil && isPrivate(out.Err) {
			out.Private = true
		}
		if !out.Private && !out.NoStore {
			c.weigh(flights[i].Key, out)
		}
	}
}

// notFoundWeight is what a remembered not-found counts for besides its key: about
// the memory of its entry. There is no value to ask Size about.
const notFoundWeight = 192

// weigh sets an outcome's share of MaxBytes. Each counts for something, so that
// their number has a bound too.
func (c *Cache[K, V]) weigh(key K, out *core.Outcome[V]) {
	switch {
	case c.opts.MaxBytes == 0:
	case out.Err == nil:
		out.Weight = max(1, c.opts.Size(key, out.Value))
	case c.opts.NotFoundTTL > 0 || out.OwnExpiry:
		out.Weight = notFoundWeight + c.core.KeySize(key)
	}
}
