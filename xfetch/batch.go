package xfetch

import (
	"context"
	"errors"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
)

var errNoLoadMany = errors.New("xfetch: there is nothing to load with: neither Options.LoadMany nor Options.Load is set")

// GetMany is Get for several keys. It makes one call of [Options.LoadMany] for
// the keys that are missing and not being loaded, and one in the background for
// those that are due. Keys that are not found are left out. If a load fails or ctx
// ends, it returns the values that it has, with the first error.
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	b := batch[K, V]{cache: c, ctx: ctx, values: make(map[K]V, len(keys)), err: c.errIfClosed()}
	var rest []K
	for _, key := range keys {
		if e := c.core.Hit(key); e != nil {
			b.values[key] = c.copyOf(e.Value)
		} else {
			rest = append(rest, key)
		}
	}
	if len(rest) > 0 {
		b.resolve(b.read(rest))
	}
	return b.values, b.err
}

// batch is one call of GetMany.
type batch[K comparable, V any] struct {
	cache  *Cache[K, V]
	ctx    context.Context
	values map[K]V
	err    error
}

func (b *batch[K, V]) read(keys []K) []core.Answer[K, V] {
	c := b.cache
	now := c.watch.Now()
	answers := make([]core.Answer[K, V], len(keys))
	var due []*entry.Entry[K, V]
	for i, key := range keys {
		if c.opts.LoadMany == nil && c.opts.Load == nil {
			answers[i] = c.core.ReadMemory(key, now, errNoLoadMany)
		} else if answers[i] = c.core.Read(key, now); answers[i].Refresh {
			due = append(due, answers[i].Entry)
		}
	}
	b.startLoads(answers)
	b.refresh(due, now)
	return answers
}

func (b *batch[K, V]) refresh(due []*entry.Entry[K, V], now clock.Instant) {
	c := b.cache
	if c.opts.LoadMany == nil {
		for _, e := range due {
			c.refresh(b.ctx, c.plainLoader(), now, e)
		}
	} else if len(due) > 0 {
		c.refresh(b.ctx, manyLoader[K, V](c.opts.LoadMany), now, due...)
	}
}

// startLoads runs the loads that the batch leads.
func (b *batch[K, V]) startLoads(answers []core.Answer[K, V]) {
	c := b.cache
	var led []*core.Flight[K, V]
	for _, a := range answers {
		if a.Flight != nil && a.Leader {
			led = append(led, a.Flight)
		}
	}
	if c.opts.LoadMany == nil {
		for _, f := range led {
			c.newJob(c.plainLoader(), f).start(b.ctx)
		}
	} else if len(led) > 0 {
		c.newJob(manyLoader[K, V](c.opts.LoadMany), led...).start(b.ctx)
	}
}

// resolve waits until every answer is a value or an error. A load that was
// joined may turn out private or void, and those keys then make a further batch.
func (b *batch[K, V]) resolve(answers []core.Answer[K, V]) {
	w := b.cache.newWaiter(b.ctx)
	defer w.stop()
	for len(answers) > 0 {
		// All are waited for before any is collected. Collecting may begin a load,
		// which must not lie unstarted while this call waits for another.
		for i, a := range answers {
			if a.Flight != nil {
				answers[i] = w.waitUntilDone(a)
			}
		}
		var again []core.Answer[K, V]
		final := answers[:0]
		for _, a := range answers {
			if a.Flight != nil {
				a = b.cache.core.Collect(a)
			}
			if a.Flight != nil {
				again = append(again, a)
			} else {
				final = append(final, a)
			}
		}
		b.startLoads(again)
		for _, a := range final {
			b.record(a)
		}
		answers = again
	}
}

func (b *batch[K, V]) record(a core.Answer[K, V]) {
	if a.Err == nil {
		b.values[a.Entry.Key] = b.cache.copyOf(a.Entry.Value)
	} else if b.err == nil && !errors.Is(a.Err, ErrNotFound) {
		b.err = a.Err
	}
}

// manyLoader is Options.LoadMany.
type manyLoader[K comparable, V any] func(context.Context, []K) (map[K]V, error)

// load keeps the values that come with an error, which then stands for the rest.
func (fn manyLoader[K, V]) load(ctx context.Context, _ *Cache[K, V], flights []*core.Flight[K, V], outs []core.Outcome[V]) {
	keys := make([]K, len(flights))
	for i, f := range flights {
		keys[i] = f.Key
	}
	values, err := fn(ctx, keys)
	private := err != nil && isPrivate(err)
	if err == nil {
		err = ErrNotFound
	}
	for i, f := range flights {
		value, found := values[f.Key]
		outs[i] = core.Outcome[V]{Value: value, Private: private}
		if !found {
			outs[i].Err = err
		}
	}
}
