package xfetch

import (
	"context"
	"errors"

	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
)

var errNoLoad = errors.New("xfetch: there is nothing to load with: Options.Load is not set, nor is Options.LoadMany or Options.LoadResult")

// ownLoaders returns the loaders of Get and of GetMany, or nil if the options have none.
// Each stands in for the other. Only LoadMany may be given several keys: see eachLoad.
func (c *Cache[K, V]) ownLoaders() (one, many engine.Loader[K, V]) {
	if c.opts.LoadMany != nil {
		many = (*manyLoader[K, V])(c)
	}
	switch {
	case c.opts.LoadResult != nil:
		one = c.adapt(c.opts.LoadResult)
	case c.opts.Load != nil && c.opts.MaxBatch == 0:
		one = (*keyLoader[K, V])(c)
	default:
		one = many
	}
	if many == nil {
		many = one
	}
	return one, many
}

// pickerOf returns nil under MaxBatch, which has the engine gather the loads of separate calls.
func (c *Cache[K, V]) pickerOf(load engine.Loader[K, V]) engine.Picker[K, V] {
	if c.opts.MaxBatch > 0 {
		return nil
	}
	return func(core.Cause) engine.Loader[K, V] { return load }
}

func (*Cache[K, V]) bookLoad() (engine.Booking[K, V], bool) { return engine.Booking[K, V]{}, true }

// keyLoader is Options.Load. It takes one flight.
type keyLoader[K comparable, V any] Cache[K, V]

func (l *keyLoader[K, V]) Load(j *engine.Job[K, V], flights []*core.Flight[K, V]) {
	c, f := (*Cache[K, V])(l), flights[0]
	f.Outcome.Value, f.Outcome.Err = c.opts.Load(j.Context(), f.Key)
	c.inheritTags(f)
}

// manyLoader is Options.LoadMany.
type manyLoader[K comparable, V any] Cache[K, V]

// Load keeps the values that come with an error, unless it names their keys.
func (l *manyLoader[K, V]) Load(j *engine.Job[K, V], flights []*core.Flight[K, V]) {
	c := (*Cache[K, V])(l)
	values, err := c.loadMany(j.Context(), flights)
	var errs batchError[K]
	errs.add(err)
	rest := errs.ofTheRest(err)
	for _, f := range flights {
		f.Outcome = core.Outcome[V]{Err: errs.of(f.Key), Private: errs.private}
		if f.Outcome.Err == nil {
			value, found := values[f.Key]
			if f.Outcome.Value = value; !found {
				f.Outcome.Err = rest
			}
		}
		c.inheritTags(f)
	}
}

func (c *Cache[K, V]) loadMany(ctx context.Context, flights []*core.Flight[K, V]) (map[K]V, error) {
	keys := make([]K, len(flights))
	for i, f := range flights {
		keys[i] = f.Key
	}
	return c.opts.LoadMany(ctx, keys)
}
