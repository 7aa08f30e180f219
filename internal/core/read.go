package core

import (
	"cmp"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/shard"
)

// Answer is what a reader is told: a value, an error, or a load to wait for.
// Exactly one of Entry, Err and Flight is set.
//
// It is filled in through a pointer. Copies in each frame would make every new
// goroutine that joins a load grow its stack, which trebles the cost of joining.
type Answer[K comparable, V any] struct {
	Entry  *entry.Entry[K, V]
	Err    error
	Flight *Flight[K, V] // once it is done, pass this answer to Collect

	Stale   bool // Entry has expired, and a stale window allows it
	Refresh bool // Entry is due: call BeginRefresh if there is a slot for a load
	Book    bool // Entry is worth a refresh later: call Book, or else DeclineBooking
	Leader  bool // this reader began the load, and must see that it is finished
	Loaded  bool // Entry is the result of the load that the reader waited for
	Remote  bool // that load took it from the shared tier

	Since clock.Instant // when the reader began to wait for Flight

	wantsNewer bool   // see ReadNewer
	tagDrops   uint64 // how many tags had been deleted when the reader joined
}

// Reloads reports whether the reader asked for the load that it waits for, and so
// has no use for an old value.
func (a *Answer[K, V]) Reloads() bool { return a.wantsNewer || a.Leader && a.Flight.Cause == Reload }

func (a *Answer[K, V]) setLive(e *entry.Entry[K, V]) {
	if e.NotFound() {
		a.Err = e.Terms().Err
	} else {
		a.Entry = e
	}
}

// Hit is the fast path of Read, for a value that is live and far from a refresh.
// It takes no lock and seldom reads the clock. If it returns nil, call Read.
func (c *Core[K, V]) Hit(key *K) *entry.Entry[K, V] { return c.table.Hit(key, false) }

// Fetch readies the calls of Hit for up to shard.FetchGroup keys.
func (c *Core[K, V]) Fetch(keys []K) { c.table.Fetch(keys) }

// Peek returns the key's live entry or nil, and leaves no trace.
func (c *Core[K, V]) Peek(key K) *entry.Entry[K, V] {
	e := c.table.Get(key)
	if e == nil || e.NotFound() || !c.Live(e) {
		return nil
	}
	return e
}

// Read fills in a, which must be zero. On a miss it joins the key's load, or
// begins one.
func (c *Core[K, V]) Read(a *Answer[K, V], key K, now clock.Instant) { c.read(a, key, now, nil) }

// ReadMemory is Read for a reader that cannot load. A miss is answered with err.
func (c *Core[K, V]) ReadMemory(a *Answer[K, V], key K, now clock.Instant, err error) {
	c.read(a, key, now, err)
}

func (c *Core[K, V]) read(a *Answer[K, V], key K, now clock.Instant, cannotLoad error) {
	c.recordRead(key, now)
	e := c.table.Get(key)
	if e != nil {
		shard.Touch(&e.Life)
	}
	if e == nil || !e.Live(now) {
		h := c.lock(key, c.table.Hash(key))
		if e = h.present; e == nil || !e.Live(now) {
			h.countMiss(key)
			if cannotLoad != nil {
				a.Err = cmp.Or(c.refusal(key), cannotLoad)
			} else {
				c.miss(a, &h, key, now)
			}
			if a.Flight != nil {
				h.tally.count(Waits)
			}
			h.Unlock()
			return
		}
		h.Unlock()
	}
	c.table.CountHit()
	a.setLive(e)
	if !e.Settled(now) {
		c.applyRule(a, e, now)
	}
}

// miss answers for a key that has no live entry.
func (c *Core[K, V]) miss(a *Answer[K, V], h *held[K, V], key K, now clock.Instant) {
	if a.Err = c.refusal(key); a.Err != nil {
		return
	}
	f := h.flights[key]
	a.Since = now
	if old := h.present; old != nil && now < old.Expiry.Add(c.windows(&old.Life).StaleWhileRevalidate) {
		h.tally.count(StaleAnswers)
		a.Entry, a.Stale, a.Refresh = old, true, f == nil
	} else if f != nil {
		f.waiters.Add(1)
		a.Flight, a.tagDrops = f, c.tagDrops.Load().count
	} else if err := c.backoff(h, key, now); err == nil {
		a.Flight, a.Leader = c.lead(*h, key, Miss, now), true
	} else {
		h.tally.count(Backoffs)
		a.Err = err
		c.fallBack(a, *h, now)
	}
}

// standsIn reports whether e may be served in the place of a failed load.
func (c *Core[K, V]) standsIn(e *entry.Entry[K, V], now clock.Instant) bool {
	return e != nil && !e.NotFound() && now < e.Expiry.Add(c.windows(&e.Life).StaleIfError)
}

// fallBack answers with the key's value if it may stand in for a failed load.
func (c *Core[K, V]) fallBack(a *Answer[K, V], h held[K, V], now clock.Instant) bool {
	old := h.present
	if !c.standsIn(old, now) {
		return false
	}
	*a = Answer[K, V]{Entry: old, Stale: !old.Live(now)}
	if a.Stale {
		h.tally.count(StaleAnswers)
	}
	return true
}

// FallBack gives an old value, if one may be served, to a reader whose load has
// failed or is taking too long. It looks in the table and not at the entry that the
// load set out to replace, which may have been invalidated since.
func (c *Core[K, V]) FallBack(a *Answer[K, V]) bool {
	now := c.watch.Now()
	h := c.lock(a.Flight.Key, a.Flight.hash)
	defer h.Unlock()
	return c.fallBack(a, h, now)
}

// Leave takes a reader off a load that is not done. If the load has ended after
// all, it reports false, and the reader must wait for Done and call Collect.
func (c *Core[K, V]) Leave(f *Flight[K, V]) bool {
	h := c.lock(f.Key, f.hash)
	defer h.Unlock()
	if f.finished() {
		return false
	}
	f.waiters.Add(-1)
	return true
}

// Collect updates the answer of a reader whose load is done. If the result is not
// for this reader, the answer may be another load to wait for.
func (c *Core[K, V]) Collect(a *Answer[K, V]) {
	result := &a.Flight.result
	if result.shed {
		h := c.lock(a.Flight.Key, a.Flight.hash)
		h.tally.count(Shed)
		h.Unlock()
	}
	switch {
	case result.unwanted, result.private && (!a.Leader || a.Flight.Guest), result.firstDrop != 0 && result.firstDrop <= a.tagDrops:
		c.readAgain(a)
	case result.err == nil:
		a.Flight, a.Entry, a.Loaded, a.Remote = nil, result.entry, true, result.remote
	case !result.failed && !result.shed || a.Reloads() || !c.FallBack(a):
		*a = Answer[K, V]{Err: result.err}
	}
}

// ReadAlone makes a the leader of a load that nobody joins, and that is not stored.
func (c *Core[K, V]) ReadAlone(a *Answer[K, V], key K, now clock.Instant) {
	h := c.lock(key, c.table.Hash(key))
	defer h.Unlock()
	if a.Err = c.refusal(key); a.Err == nil {
		a.Flight, a.Leader, a.Since = c.lead(h, key, Alone, now), true, now
	}
}

func (c *Core[K, V]) readAgain(a *Answer[K, V]) {
	f, now := a.Flight, c.watch.Now()
	*a = Answer[K, V]{}
	h := c.lock(f.Key, f.hash)
	defer h.Unlock()
	switch {
	case h.present != nil && h.present.Live(now):
		a.setLive(h.present)
	case f.result.private && !c.Closed():
		// Joining again would line the readers up, one private load after another.
		a.Flight, a.Leader, a.Since = c.lead(h, f.Key, Alone, now), true, now
	default:
		if c.miss(a, &h, f.Key, now); a.Leader {
			a.Flight.hadStale = f.hadStale
		}
	}
}
