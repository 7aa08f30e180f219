package core

import (
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
)

// StaleFor returns how long past its expiry an outcome's value may be served.
func (c *Core[K, V]) StaleFor(out *Outcome[V]) time.Duration {
	if out.Err != nil {
		return 0
	}
	return max(override(c.cfg.StaleWhileRevalidate, out.StaleWhileRevalidate), override(c.cfg.StaleIfError, out.StaleIfError))
}

// LacksStale reports whether f is a miss that should ask the tier for a value to serve if its load fails.
func (c *Core[K, V]) LacksStale(f *Flight[K, V], now clock.Instant) bool {
	return f.Cause == Miss && !f.hadStale && !c.standsIn(f.Old, now)
}

// KeepStale stores an expired value that the shared tier had for f, and reports whether it
// did. It then gives f an outcome that has its readers read again, so that they go on just as
// on a node that had held the value all along.
func (c *Core[K, V]) KeepStale(f *Flight[K, V], out *Outcome[V], now clock.Instant) bool {
	if now >= out.Expiry.Add(c.StaleFor(out)) {
		return false
	}
	e := c.newEntry(f.Key, out, false, now)
	h := c.lock(f.Key, f.hash)
	defer h.Unlock()
	if c.Closed() || h.flights[f.Key] != f || f.firstDropOf(out.Tags) != 0 || h.present != nil && h.present.Born >= e.Born {
		return false
	}
	if !c.store(h, e, entry.Birth{Loaded: out.Took > 0, Took: out.Took}, now) {
		return false
	}
	f.Outcome, f.hadStale = Outcome[V]{Err: ErrUnwanted, Skipped: true}, true
	return true
}
