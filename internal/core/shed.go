package core

import "github.com/xfetch/xfetch/clock"

// Offer is what memory has for a reader of a key.
type Offer uint8

const (
	// Nothing is a key that only a load can answer.
	Nothing Offer = iota
	// StandIn is an expired value that may be served if its load fails.
	StandIn
	// AtOnce is a live entry, or a value that is served while it is revalidated.
	AtOnce
)

// Offers looks at a key, and leaves no trace.
func (c *Core[K, V]) Offers(key K) Offer {
	e, now := c.table.Get(key), c.watch.Now()
	switch {
	case e != nil && now < e.Expiry.Add(c.windows(&e.Life).StaleWhileRevalidate):
		return AtOnce
	case c.standsIn(e, now):
		return StandIn
	}
	return Nothing
}

// ReadShed is ReadMemory for a reader whose load is shed before it begins. Any stale window will do.
func (c *Core[K, V]) ReadShed(a *Answer[K, V], key K, now clock.Instant, err error) {
	if c.ReadMemory(a, key, now, err); a.Err != err { //nolint:errorlint // ReadMemory returns it bare
		return
	}
	h := c.lock(key, c.table.Hash(key))
	defer h.Unlock()
	h.tally.count(Shed)
	if old := h.present; old != nil && !old.NotFound() && c.Offers(key) != Nothing {
		h.tally.count(StaleAnswers)
		*a = Answer[K, V]{Entry: old, Stale: !old.Live(now)}
	}
}
