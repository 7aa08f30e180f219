package core

import (
	"cmp"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/shard"
)

// Answer is what a reader is told: a value, an error, or a load to wait for.
// Exactly one of Entry, Err and Flight is set.
type Answer[K comparable, V any] struct {
	Entry  *entry.Entry[K, V]
	Err    error
	Flight *Flight[K, V] // once it is done, pass this answer to Collect

	Stale   bool // Entry has expired, and a stale window allows it
	Refresh bool // Entry is due: call BeginRefresh if there is a slot for a load
	Leader  bool // this reader began the load, and must see that it is finished
	Loaded  bool // Entry is the result of the load that the reader waited for
	Remote  bool // that load took it from the shared tier

	tagDrops uint64 // how many tags had been deleted when the reader joined
}

// Reloads reports whether the reader asked for the load that it waits for, and so
// has no use for an old value.
func (a Answer[K, V]) Reloads() bool { return a.Leader && a.Flight.Cause == Reload }

func answerWith[K comparable, V any](e *entry.Entry[K, V]) Answer[K, V] {
	if e.NotFound() {
		return Answer[K, V]{Err: ErrNotFound}
	}
	return Answer[K, V]{Entry: e}
}

// Hit is the fast path of Read, for a value that is live and far from a refresh.
// It takes no lock and seldom reads the clock. If it returns nil, call Read.
func (c *Core[K, V]) Hit(key K) *entry.Entry[K, V] { return c.table.Hit(key) }

// Peek returns the key's live entry or nil, and leaves no trace.
func (c *Core[K, V]) Peek(key K) *entry.Entry[K, V] {
	e := c.table.Get(key)
	if e == nil || e.NotFound() {
		return nil
	}
	if c.watch.HasCeiling() && e.Live(c.watch.Ceiling()) || e.Live(c.watch.Renew()) {
		return e
	}
	return nil
}

// Read answers one read. On a miss it joins the key's load, or begins one.
func (c *Core[K, V]) Read(key K, now clock.Instant) Answer[K, V] { return c.read(key, now, nil) }

// ReadMemory is Read for a reader that cannot load. A miss is answered with err.
func (c *Core[K, V]) ReadMemory(key K, now clock.Instant, err error) Answer[K, V] {
	return c.read(key, now, err)
}

func (c *Core[K, V]) read(key K, now clock.Instant, cannotLoad error) Answer[K, V] {
	e := c.table.Get(key)
	if e != nil {
		shard.Touch(&e.Life)
	}
	if e == nil || !e.Live(now) {
		h := c.lock(key, c.table.Hash(key))
		defer h.Unlock()
		if e = h.present; e == nil || !e.Live(now) {
			h.stats.Misses++
			if cannotLoad != nil {
				return Answer[K, V]{Err: cmp.Or(c.refusal(key), cannotLoad)}
			}
			a := c.miss(h, key, now)
			if a.Flight != nil {
				h.stats.Waits++
			}
			return a
		}
	}
	c.table.CountHit()
	a := answerWith(e)
	a.Refresh = !e.Settled(now) && c.rule.Due(&e.Life, now)
	return a
}

// miss answers for a key that has no live entry.
func (c *Core[K, V]) miss(h held[K, V], key K, now clock.Instant) Answer[K, V] {
	if err := c.refusal(key); err != nil {
		return Answer[K, V]{Err: err}
	}
	f := h.flights[key]
	if old := h.present; old != nil && now < old.Expiry.Add(c.windows(&old.Life).StaleWhileRevalidate) {
		h.stats.StaleAnswers++
		return Answer[K, V]{Entry: old, Stale: true, Refresh: f == nil}
	}
	if f != nil {
		return Answer[K, V]{Flight: f, tagDrops: c.tagDrops.Load().count}
	}
	if err := h.failures.backoff(key, now); err != nil {
		h.stats.Backoffs++
		return c.fallBack(h, err, now)
	}
	return c.lead(h, key, Miss, now)
}

// fallBack answers with the key's value if it may stand in for a failed load.
func (c *Core[K, V]) fallBack(h held[K, V], err error, now clock.Instant) Answer[K, V] {
	old := h.present
	if old == nil || old.NotFound() || now >= old.Expiry.Add(c.windows(&old.Life).StaleIfError) {
		return Answer[K, V]{Err: err}
	}
	if !old.Live(now) {
		h.stats.StaleAnswers++
	}
	return Answer[K, V]{Entry: old, Stale: !old.Live(now)}
}

// FallBack answers a reader whose load failed with err, or is taking too long.
// It looks in the table and not at the entry that the load set out to replace,
// which may have been invalidated since.
func (c *Core[K, V]) FallBack(f *Flight[K, V], err error, now clock.Instant) Answer[K, V] {
	h := c.lock(f.Key, f.hash)
	defer h.Unlock()
	return c.fallBack(h, err, now)
}

// Collect answers a reader whose load is done. If the result is not for this
// reader, the answer may be another load to wait for.
func (c *Core[K, V]) Collect(waited Answer[K, V]) Answer[K, V] {
	f := waited.Flight
	result := &f.result
	switch {
	case result.private && !waited.Leader, result.voidFrom != 0 && result.voidFrom <= waited.tagDrops:
		return c.readAgain(f, c.watch.Now())
	case result.err == nil:
		return Answer[K, V]{Entry: result.entry, Loaded: true, Leader: waited.Leader, Remote: result.remote}
	case result.failed && !waited.Reloads():
		return c.FallBack(f, result.err, c.watch.Now())
	}
	return Answer[K, V]{Err: result.err}
}

func (c *Core[K, V]) readAgain(f *Flight[K, V], now clock.Instant) Answer[K, V] {
	h := c.lock(f.Key, f.hash)
	defer h.Unlock()
	switch {
	case h.present != nil && h.present.Live(now):
		return answerWith(h.present)
	case f.result.private && !c.Closed():
		// Joining again would line the readers up, one private load after another.
		return c.lead(h, f.Key, Alone, now)
	}
	return c.miss(h, f.Key, now)
}
