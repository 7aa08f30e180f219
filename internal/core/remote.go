package core

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/chunked"
)

var errFleetFailed = errors.New("the latest load failed on this or another node")

// ErrFleetBackoff is the error of an outcome that has a RetryAt. A loader's own
// error never crosses the shared tier.
var ErrFleetBackoff = fmt.Errorf("%w: %w", ErrBackoff, errFleetFailed)

// deletedNames has the latest deleted name in each of its places. A failing key has no
// entry to be found by, so its back-off asks here. If a later name takes the place first,
// the back-off just runs its course.
type deletedNames [1024]atomic.Uint64

func (d *deletedNames) place(name uint64) *atomic.Uint64 { return &d[name%uint64(len(d))] }

func (d *deletedNames) has(name uint64) bool { return name != 0 && d.place(name).Load() == name }

// NameFlight lets DeleteNamed end the back-off that follows if the load fails.
func (c *Core[K, V]) NameFlight(f *Flight[K, V], name uint64) {
	f.name.Store(name)
	c.deletedNames.place(name).CompareAndSwap(name, 0)
}

// DeleteNamed deletes the key that has the name, and locks only its shard.
func (c *Core[K, V]) DeleteNamed(name uint64) {
	c.deletedNames.place(name).Store(name)
	for e := c.table.Named(name); e != nil; e = c.table.Named(name) {
		c.Drop(e.Key)
	}
}

// FixExpiry draws an outcome's expiry ahead of Finish, unless it has one, so that it can be
// shortened, or told to other nodes.
func (c *Core[K, V]) FixExpiry(out *Outcome[V], now clock.Instant) {
	if !out.OwnExpiry && !out.FixedExpiry {
		out.Expiry, out.FixedExpiry = now.Add(c.jittered(c.TTL(out.Err != nil))), true
	}
}

// TTL returns the longest life of a value or not-found that has no expiry of its own.
func (c *Core[K, V]) TTL(notFound bool) time.Duration {
	if notFound {
		return c.cfg.NotFoundTTL
	}
	return c.ttl.load()
}

// Superseded reports whether a result with these tags would come too late to be stored.
func (c *Core[K, V]) Superseded(f *Flight[K, V], tags []string) bool {
	h := c.lock(f.Key, f.hash)
	defer h.Unlock()
	return h.flights[f.Key] != f || f.firstDropOf(tags) != 0
}

// InheritTags adds to the tags that a load keeps if its loader names none. Only the
// goroutine that will run the loader may call it.
func (c *Core[K, V]) InheritTags(f *Flight[K, V], tags []string) {
	h := c.lock(f.Key, f.hash)
	defer h.Unlock()
	f.Tags = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Tags, tags))))
}

// Revise lets the shared tier overrule the staged entries, some at a time. check
// is given their keys and outcomes, and changes each outcome or sets its NoStore.
func (r *Restore[K, V]) Revise(check func(keys []K, outs []Outcome[V])) {
	const atOnce = 256
	c, all := r.core, r.staged.Slice()
	r.staged = chunked.List[staged[K, V]]{}
	for part := range slices.Chunk(all, atOnce) {
		now := c.watch.Now()
		keys, outs := make([]K, len(part)), make([]Outcome[V], len(part))
		for i, s := range part {
			rec := s.entry.Record(now)
			keys[i], outs[i] = s.entry.Key, Outcome[V]{
				Value: rec.Value, Took: s.delta, Weight: s.entry.Weight(), Tags: rec.Tags, Windows: rec.Windows,
				Age: rec.Age, Expiry: s.entry.Expiry, OwnExpiry: true,
			}
			if rec.NotFound {
				outs[i].Err = ErrNotFound
			}
		}
		check(keys, outs)
		for i, s := range part {
			if out := &outs[i]; !out.NoStore {
				r.staged.Append(staged[K, V]{c.newEntry(keys[i], out, out.Err != nil, now), out.Took, s.hits})
			}
		}
	}
}
