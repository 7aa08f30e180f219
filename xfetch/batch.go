package xfetch

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
	"github.com/xfetch/xfetch/internal/sched"
	"github.com/xfetch/xfetch/shard"
)

// GetMany is Get for several keys. It makes one call of [Options.LoadMany] for
// the keys that are missing and not being loaded, or one for each [Options.Class], and
// refreshes those that fall due together in the same way. Keys that are not found are left
// out. If a load fails or ctx ends, it returns the values that it has, with the first error.
func (c *Cache[K, V]) GetMany(ctx context.Context, keys []K) (map[K]V, error) {
	b := batch[K, V]{cache: c, ctx: ctx, keys: keys, values: make(map[K]V, len(keys)), err: c.errIfClosed(), firstExpiry: clock.Never}
	var rest []K
	for group := range slices.Chunk(keys, shard.FetchGroup) {
		c.core.Fetch(group)
		for i := range group {
			if e := c.core.Hit(&group[i]); e != nil {
				b.recordHit(group[i], e)
			} else {
				rest = append(rest, group[i])
			}
		}
	}
	for len(rest) > 0 && b.resolve(b.read(rest)) {
		if rest = b.dropLapsed(); len(rest) > 0 && ctx.Err() != nil {
			// To begin loads and leave them would blame their class for another's delay.
			return b.values, cmp.Or(b.err, ctx.Err())
		}
	}
	return b.values, b.err
}

// batch is one call of GetMany.
type batch[K comparable, V any] struct {
	cache  *Cache[K, V]
	ctx    context.Context
	keys   []K // all that the call asked for
	values map[K]V
	err    error

	keysHash uint64 // whatever their order; zero until it is needed

	firstExpiry clock.Instant // among the hits
	notHits     []K           // keys whose values were loaded or stale
}

// keyedAnswer has the caller's own key, for the result. An entry's key would keep that
// entry's value alive for as long as the caller kept the key.
type keyedAnswer[K comparable, V any] struct {
	core.Answer[K, V]
	key K
}

func (b *batch[K, V]) recordHit(key K, e *entry.Entry[K, V]) {
	b.values[key] = b.cache.copyOf(e.Value)
	b.firstExpiry = min(b.firstExpiry, e.Expiry)
}

// dropLapsed takes back the hits that expired while the call waited for other keys,
// and returns those that have no newer value.
func (b *batch[K, V]) dropLapsed() (lapsed []K) {
	if b.cache.watch.Now() < b.firstExpiry {
		return nil
	}
	hits := maps.Clone(b.values)
	for _, key := range b.notHits {
		delete(hits, key)
	}
	b.firstExpiry = clock.Never
	for key := range hits {
		if e := b.cache.core.Peek(key); e != nil {
			b.recordHit(key, e)
		} else {
			delete(b.values, key)
			lapsed = append(lapsed, key)
		}
	}
	return lapsed
}

func (b *batch[K, V]) read(keys []K) []keyedAnswer[K, V] {
	c := b.cache
	var unpaced error
	if c.callbacks.Behind() {
		unpaced = c.pace(b.ctx, keys...)
	}
	now := c.watch.Now()
	answers := make([]keyedAnswer[K, V], len(keys))
	var due, toBook []*entry.Entry[K, V]
	for i, key := range keys {
		answers[i].key = key
		a := &answers[i].Answer
		switch {
		case c.engine.LoadMany == nil:
			c.core.ReadMemory(a, key, now, errNoLoad)
		case unpaced != nil:
			c.readUnpaced(a, key, unpaced)
		default:
			if c.core.Read(a, key, now); a.Refresh {
				due = append(due, a.Entry)
			} else if a.Book {
				toBook = append(toBook, a.Entry)
			}
		}
	}
	b.startLoads(answers)
	b.refresh(append(due, b.book(toBook)...))
	return answers
}

// book returns the entries that could not be booked, and are due.
func (b *batch[K, V]) book(entries []*entry.Entry[K, V]) (due []*entry.Entry[K, V]) {
	c := b.cache
	eachClass(c, entries, keyOfEntry, func(target sched.Target, entries []*entry.Entry[K, V]) {
		booking := engine.Booking[K, V]{Batch: b.bookedBatch(target)}
		due = append(due, c.engine.Book(b.ctx, target, func() (engine.Booking[K, V], bool) { return booking, true }, entries...)...)
	})
	return due
}

// batchSeed is secret, so that no client can choose keys that join another's batch.
var batchSeed = maphash.MakeSeed()

// bookedBatch keeps a refresh to the keys of one call and one class. Calls for the same keys
// count as one: each key books at a read of its own, and they would never come together.
func (b *batch[K, V]) bookedBatch(target sched.Target) core.Batch {
	if opts := &b.cache.opts; opts.LoadMany == nil || opts.MaxBatch > 0 { // the engine then has its own
		return core.Batch{}
	}
	if b.keysHash == 0 {
		for _, key := range b.keys {
			b.keysHash += maphash.Comparable(batchSeed, key)
		}
	}
	return core.Batch{ID: b.keysHash ^ maphash.Comparable(batchSeed, target), Size: len(b.keys)}
}

func (b *batch[K, V]) refresh(due []*entry.Entry[K, V]) {
	c := b.cache
	eachLoad(c, due, keyOfEntry, func(target sched.Target, due []*entry.Entry[K, V]) {
		c.engine.Refresh(b.ctx, target, c.pickLoadMany, due...)
	})
}

// startLoads runs the loads that the batch leads.
func (b *batch[K, V]) startLoads(answers []keyedAnswer[K, V]) {
	c := b.cache
	var led []*core.Flight[K, V]
	for _, a := range answers {
		if a.Flight != nil && a.Leader {
			led = append(led, a.Flight)
		}
	}
	eachLoad(c, led, keyOfFlight, func(target sched.Target, led []*core.Flight[K, V]) {
		c.engine.Start(b.ctx, target, c.pickLoadMany, led...)
	})
}

// resolve waits until every answer is a value or an error, and reports whether it had
// to. A load that was joined may turn out private or to have a deleted tag, and those keys then make a
// further batch.
func (b *batch[K, V]) resolve(answers []keyedAnswer[K, V]) (waited bool) {
	soft := b.cache.startSoftTimeout()
	defer soft.stop()
	for len(answers) > 0 {
		// All are waited for before any is collected. Collecting may begin a load,
		// which must not lie unstarted while this call waits for another.
		for i, a := range answers {
			if a.Flight != nil {
				b.cache.engine.Wait(b.ctx, &answers[i].Answer, soft.over)
				waited = true
			}
		}
		var again []keyedAnswer[K, V]
		var due []*entry.Entry[K, V]
		final := answers[:0]
		for _, a := range answers {
			if a.Flight != nil {
				if b.cache.core.Collect(&a.Answer); a.Refresh {
					due = append(due, a.Entry)
				}
			} else {
				b.cache.engine.Untangle(b.ctx, &a.Answer, a.key)
			}
			if a.Flight != nil {
				again = append(again, a)
			} else {
				final = append(final, a)
			}
		}
		b.startLoads(again)
		b.refresh(due)
		for _, a := range final {
			b.record(a)
		}
		answers = again
	}
	return waited
}

func (b *batch[K, V]) record(a keyedAnswer[K, V]) {
	switch {
	case a.Err != nil:
		if b.err == nil && !errors.Is(a.Err, ErrNotFound) {
			b.err = a.Err
		}
	// A live value from the shared tier is a hit too: it may expire during the wait.
	case a.Stale || a.Loaded && (!a.Remote || a.Entry.Expiry <= a.Entry.Born):
		b.values[a.key] = b.cache.copyOf(a.Entry.Value)
		b.notHits = append(b.notHits, a.key)
	default:
		b.recordHit(a.key, a.Entry)
	}
}
