package core

import (
	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/shard"
)

// ReadNewer is Read for a reader that has no use for an entry born before oldest, or for a
// stale one. It begins no refresh. A reader that reads again is counted only the first time.
func (c *Core[K, V]) ReadNewer(a *Answer[K, V], key K, oldest, now clock.Instant, first bool) {
	newEnough := func(e *entry.Entry[K, V]) bool { return e != nil && e.Live(now) && e.Born >= oldest }
	e := c.table.Get(key)
	if !newEnough(e) {
		h := c.lock(key, c.table.Hash(key))
		defer h.Unlock()
		e = h.present
		if !newEnough(e) {
			c.missNewer(a, &h, key, oldest, now)
			if first {
				h.countMiss(key)
			}
			if first && a.Flight != nil {
				h.tally.count(Waits)
			}
			return
		}
	}
	if first {
		shard.Touch(&e.Life)
		c.table.CountHit()
	}
	a.setLive(e)
}

// HasNewer reports whether ReadNewer would answer at once, and leaves no trace.
func (c *Core[K, V]) HasNewer(key K, oldest clock.Instant) bool {
	e := c.table.Get(key)
	return e != nil && c.Live(e) && e.Born >= oldest
}

func (c *Core[K, V]) missNewer(a *Answer[K, V], h *held[K, V], key K, oldest, now clock.Instant) {
	if a.Err = c.refusal(key); a.Err != nil {
		return
	}
	a.Since, a.wantsNewer = now, true
	if f := h.flights[key]; f != nil {
		f.waiters.Add(1)
		a.Flight, a.tagDrops = f, c.tagDrops.Load().count
	} else if a.Err = c.backoff(h, key, now); a.Err == nil {
		a.Flight, a.Leader = c.lead(*h, key, Outdated, now), true
		a.Flight.Oldest = oldest
	} else {
		h.tally.count(Backoffs)
	}
}

// NewEnough reports whether the final answer of a reader that ReadNewer gave f will do. It
// may not: a load that the reader joined may have taken an older value from the shared tier,
// or have been private to another reader.
func (a *Answer[K, V]) NewEnough(f *Flight[K, V], oldest clock.Instant) bool {
	switch {
	case a.Err != nil:
		return true
	case a.Loaded && a.Entry == f.result.entry && f.Cause == Outdated && f.Oldest >= oldest:
		return true // the tier judged its age, on a coarser clock
	}
	return !a.Stale && a.Entry.Born >= oldest
}
