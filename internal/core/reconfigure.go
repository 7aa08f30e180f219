package core

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/shard"
)

// lifetime is the TTL, which may change while the core is in use.
type lifetime struct {
	changing sync.Mutex // is taken before a shard's lock
	nanos    atomic.Int64
}

func (l *lifetime) load() time.Duration { return time.Duration(l.nanos.Load()) }

// Resize changes the bounds, where zero is none, and evicts until they hold.
func (c *Core[K, V]) Resize(maxEntries int, maxBytes int64) { c.table.Resize(maxEntries, maxBytes) }

// SetTTL changes the TTL, and shortens the lives that the old one gave. A value that is
// stored meanwhile holds its shard's lock either before the walk reaches that shard, and is
// found there, or after the TTL has changed, and obeyTTL shortens it.
func (c *Core[K, V]) SetTTL(ttl time.Duration) {
	c.ttl.changing.Lock()
	defer c.ttl.changing.Unlock()
	old := time.Duration(c.ttl.nanos.Swap(int64(ttl)))
	if ttl >= old {
		return
	}
	now := c.watch.Now()
	c.table.Each(func(s *shard.Shard[K, V]) { c.sides[s.ID].bookings.visits.Shorten(float64(old), float64(ttl), now) })
	c.table.Walk(func(s *shard.Shard[K, V], e *entry.Entry[K, V]) {
		if outlives(&e.Life, old, ttl) {
			c.shorten(s, e, ttl, now)
		}
	})
}

// outlives reports whether a life that the old TTL allowed is too long for the new one. An
// entry does not say who set its expiry, but a life beyond the old TTL was its loader's.
func outlives(l *entry.Life, old, ttl time.Duration) bool {
	return !l.NotFound() && l.Expiry > l.Born.Add(ttl) && l.Expiry <= l.Born.Add(old)
}

// shorten replaces e with a copy that expires sooner, since readers hold entries without a lock.
func (c *Core[K, V]) shorten(s *shard.Shard[K, V], e *entry.Entry[K, V], ttl time.Duration, now clock.Instant) {
	short := c.table.NewEntry(e.Key, *e.Extra())
	short.Value, short.Born, short.Expiry = e.Value, e.Born, e.Born.Add(c.jittered(ttl))
	c.rule.Shorten(&short.Life, &e.Life, now)
	side := &c.sides[s.ID]
	if side.flights[e.Key] != nil {
		short.Suspend()
	}
	for i, r := range side.reloads {
		if r.toReplace == e {
			side.reloads[i].toReplace = short
		}
	}
	booking, waiting := c.waitingBooking(side, e)
	c.amend(s, e, short, c.release(&short.Life))
	if waiting && short.Live(now) {
		c.book(held[K, V]{Shard: s, side: side, present: short}, short, booking, now)
		s.TakeRemoved(c.removals.Deferred) // what it evicted must not be reported under the lock of the TTL
	}
}

// waitingBooking returns e's booking, if it is still in the calendar.
func (c *Core[K, V]) waitingBooking(s *side[K, V], e *entry.Entry[K, V]) (b Booking[K, V], ok bool) {
	if e.Booking() == 0 || e.Booking() == started {
		return b, false
	}
	c.booker.mu.Lock()
	defer c.booker.mu.Unlock()
	p, i := c.booker.find(&e.Life)
	if p == nil {
		return b, false
	}
	b = s.bookings.own[e]
	b.Batch = p.batchAt(i)
	return b, true
}

// obeyTTL shortens a life that was drawn before a call of SetTTL. It needs the key's lock,
// and e must not be published yet.
func (c *Core[K, V]) obeyTTL(e *entry.Entry[K, V], out *Outcome[V]) {
	if !out.OwnExpiry && out.Err == nil {
		e.Expiry = min(e.Expiry, e.Born.Add(c.ttl.load()))
	}
}
