package core

import (
	"sync"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/own"
	"github.com/xfetch/xfetch/shard"
)

// This file follows a booking from its start to its end:
//
//  1. A read visits the refresh rule, which may ask it to book (applyRule).
//  2. The reader's loader is kept, and the entry is put in the calendar (Book).
//  3. The calendar's timer takes it out, and asks the rule again (startDue, confirm).
//  4. The driver runs the load: see internal/engine/book.go.
//  5. The booking ends, or passes once to the new value (storeLoaded, cancelBooking).

const (
	// minVisitRecords is how many keys' visits a cache may count, however few entries it
	// has. Above that it may count as many keys as it has entries, in 8 bytes each.
	minVisitRecords = 1 << 15
	// heldShare is the part of MaxBytes that booked loaders may take from values.
	heldShare = 8
	// started is the Booking number of an entry whose booking has left the calendar, and
	// is kept to be passed to the next value.
	started = entry.MaxBooking
)

// Booking is what a reader leaves behind for a refresh that starts later.
type Booking[K comparable, V any] struct {
	// Start is told of entries that are due, and should call BeginRefresh. Nil means
	// that of the core's Driver, and then the booking takes only a pointer's memory.
	Start func(due []*entry.Entry[K, V])
	Holds int64 // the bytes that Start keeps alive, which count against MaxBytes
	Batch Batch // zero for a loader that takes one key
	// Once keeps the booking from passing to the next value, which would run its loader again.
	Once bool
}

// Batch names bookings whose keys may be loaded by one call. Those with equal Batches
// that fall due together share the Start of one of them.
type Batch struct {
	ID   uint64
	Size int // the most keys in a call
}

// Driver runs booked refreshes. Its functions are called with no lock held.
type Driver[K comparable, V any] struct {
	Alarm            *clock.Stopwatch // sets the timer for the next booking
	HasRoom          func() bool      // for a refresh at the origin; bookings that are due wait for it
	Start, StartMany func(due []*entry.Entry[K, V])
}

// bookings is what a shard keeps for its keys' bookings. Their times are in the calendar.
//
// An entry is booked while its Booking number is not zero. That changes only under the
// shard's lock, and is cleared when the entry leaves the table or a load of its key begins.
type bookings[K comparable, V any] struct {
	visits entry.Visits
	own    map[*entry.Entry[K, V]]Booking[K, V] // those with a Start, or started
	peak   int                                  // of own
	shard  *shard.Shard[K, V]
}

// booker is what all shards share for bookings.
type booker[K comparable, V any] struct {
	calendar
	driver Driver[K, V]
	taking sync.Mutex // see takeDue; it is taken before a shard's lock
}

func (c *Core[K, V]) initBookings() {
	c.rule.Entries = c.table.Len
	c.table.Each(func(s *shard.Shard[K, V]) { c.sides[s.ID].bookings.shard = s })
	c.table.Observe(shard.Observer[K, V]{Locked: c.left})
}

// Drive lets reads book refreshes. Call it before the core is used.
func (c *Core[K, V]) Drive(d Driver[K, V]) {
	c.booker.driver = d
	c.booker.init(d.Alarm, c.startDue)
}

// applyRule says what a read of a live value that is not settled must do about its refresh.
func (c *Core[K, V]) applyRule(a *Answer[K, V], e *entry.Entry[K, V], now clock.Instant) {
	book := false
	if e.AwaitsVisit() {
		h := c.lock(e.Key, c.table.Hash(e.Key))
		if h.present == e && !e.Settled(now) {
			if e.Unread() {
				h.tally.count(RefreshesRead)
			}
			if e.Unread() || e.Booking() == started {
				c.cancelBooking(h.side, e) // it has an earlier reader's loader, and this reader's is newer
			}
			book = c.rule.Visit(&e.Life, c.ruleKey(h), now)
		}
		h.Unlock()
	}
	a.Refresh = c.rule.Due(&e.Life, now)
	a.Book = book && !a.Refresh && c.booker.driver.Alarm != nil
}

func (c *Core[K, V]) ruleKey(h held[K, V]) entry.Key {
	return entry.Key{Visits: &h.bookings.visits, Hash: h.hash, Limit: c.visitLimit(h.Shard)}
}

func (c *Core[K, V]) visitLimit(s *shard.Shard[K, V]) int {
	return max(s.Len(), minVisitRecords/len(c.sides))
}

// Book arranges for e to be refreshed shortly before it expires. It reports false if
// there is no room for what b holds.
func (c *Core[K, V]) Book(e *entry.Entry[K, V], b Booking[K, V], now clock.Instant) bool {
	h := c.lock(e.Key, c.table.Hash(e.Key))
	defer h.Unlock()
	if h.present != e || e.Booking() != 0 || h.flights[e.Key] != nil {
		return true // there is nothing left to book
	}
	defer h.TakeRemoved(c.removals.Deferred) // what was evicted for b.Holds
	return c.book(h, e, b, now)
}

func (c *Core[K, V]) book(h held[K, V], e *entry.Entry[K, V], b Booking[K, V], now clock.Instant) bool {
	if b.Holds > 0 {
		if b.Holds > c.table.Bounds().Bytes/heldShare-c.table.Held() || !h.Hold(b.Holds) {
			return false
		}
		if c.table.Get(e.Key) != e { // it was evicted to make the room
			c.table.Release(b.Holds)
			return true
		}
	}
	if b.Start != nil {
		h.bookings.keep(e, b)
	}
	e.SetBooking(c.booker.add(&e.Life, request{start: c.rule.Start(&e.Life), batch: b.Batch, entries: c.Len(), random: c.cfg.Random()}, now))
	return true
}

func (s *bookings[K, V]) keep(e *entry.Entry[K, V], b Booking[K, V]) {
	if s.own == nil {
		s.own = map[*entry.Entry[K, V]]Booking[K, V]{}
	}
	s.own[e] = b
}

// DeclineBooking is for a reader that was asked to book e, and could not. It reports
// whether the reader should refresh e at once.
func (c *Core[K, V]) DeclineBooking(e *entry.Entry[K, V], now clock.Instant) bool {
	h := c.lock(e.Key, c.table.Hash(e.Key))
	defer h.Unlock()
	if h.present != e || e.Booking() != 0 {
		return false
	}
	c.rule.Unbookable(&e.Life)
	return c.rule.Due(&e.Life, now)
}

// startDue hands the driver each booking whose time has come.
func (c *Core[K, V]) startDue() {
	for {
		// The clock is read each time, in case the process is frozen between two.
		now := c.watch.Now()
		if !c.booker.driver.HasRoom() {
			c.booker.postpone(now)
			return
		}
		start, due := c.takeDue(now)
		if start == nil {
			return
		}
		if len(due) > 0 {
			start(due)
		}
	}
}

// takeDue ends the next bookings that are due, and returns the entries that are worth a
// refresh, with the function that starts it. That is nil if no booking is due.
//
// An entry may be booked anew between leaving the calendar and being confirmed, and for
// another kind of loader:
//
//  1. A batch of three leaves the calendar.
//  2. A Fetch cancels the booking of one of them, and books its own loader.
//  3. That loader, which takes one key, would be given all three.
//
// So confirm skips an entry that is back in the calendar. The lock keeps a second timer from
// taking it out again before that check.
func (c *Core[K, V]) takeDue(now clock.Instant) (start func([]*entry.Entry[K, V]), due []*entry.Entry[K, V]) {
	c.booker.taking.Lock()
	defer c.booker.taking.Unlock()
	lives, batch := c.booker.takeNext(now)
	if len(lives) == 0 {
		return nil, nil
	}
	start = c.booker.driver.Start
	if batch.Size > 0 {
		start = c.booker.driver.StartMany
	}
	for _, life := range lives {
		e := entry.Of[K, V](life)
		if b, ok := c.confirm(e, batch, now); ok {
			due = append(due, e)
			if b.Start != nil {
				start = b.Start
			}
		}
	}
	return start, due
}

// confirm ends a booking that has left the calendar, and reports whether its refresh should
// start. A value that has expired, as it may while the process is frozen, is left to its next reader.
func (c *Core[K, V]) confirm(e *entry.Entry[K, V], batch Batch, now clock.Instant) (_ Booking[K, V], ok bool) {
	h := c.lock(e.Key, c.table.Hash(e.Key))
	defer h.Unlock()
	if e.Booking() == 0 || c.booker.has(&e.Life) {
		return Booking[K, V]{}, false
	}
	b, key := h.bookings.own[e], c.ruleKey(h)
	ok = e.Live(now) && c.rule.Confirm(&e.Life, key, now)
	if !ok || b.Once || !c.rule.Renewable(&e.Life, key, now) {
		c.cancelBooking(h.side, e)
		return b, ok
	}
	b.Batch = batch
	h.bookings.keep(e, b)
	e.SetBooking(started)
	return b, true
}

// storeLoaded is store for the result of a load. It counts the read that missed, or
// passes on the booking that set off the refresh.
func (c *Core[K, V]) storeLoaded(h held[K, V], e *entry.Entry[K, V], cause Cause, birth entry.Birth, now clock.Instant) {
	var renewed Booking[K, V]
	renews := cause == Early && !birth.Stalled && h.present != nil && h.present.Booking() == started
	if renews {
		renewed = c.cancelBooking(h.side, h.present)
	}
	switch stored := c.store(h, e, birth, now); {
	case !stored || e.NotFound():
	case cause == Miss || cause == Revalidate:
		c.rule.CountMiss(&e.Life, c.ruleKey(h), now)
	case renews && e.Unread() && e.Live(now):
		c.book(h, e, renewed, now)
	}
}

// cancelBooking ends e's booking, if it has one, and returns it. It needs e's shard locked.
func (c *Core[K, V]) cancelBooking(s *side[K, V], e *entry.Entry[K, V]) Booking[K, V] {
	if e.Booking() == 0 {
		return Booking[K, V]{}
	}
	if e.Booking() != started {
		c.booker.remove(&e.Life)
	}
	e.SetBooking(0)
	b, kept := s.bookings.own[e]
	if kept {
		s.bookings.own = own.DeleteAndShrink(s.bookings.own, e, &s.bookings.peak)
		c.table.Release(b.Holds)
	}
	return b
}

// amend is Shard.Amend for a copy of old with other times. Its next read books anew.
func (c *Core[K, V]) amend(s *shard.Shard[K, V], old, e *entry.Entry[K, V], release clock.Instant) {
	c.cancelBooking(&c.sides[s.ID], old)
	if old.Unread() && !e.Unread() {
		c.sides[s.ID].tally.count(RefreshesUnread)
	}
	s.Amend(old, e, release)
}

// left is told of each entry that leaves the table, under its shard's lock. It reports
// whether the RemovalObserver should hear of it too.
func (c *Core[K, V]) left(shardID int, e *entry.Entry[K, V], why shard.Removal) bool {
	s := &c.sides[shardID]
	c.cancelBooking(s, e)
	if e.Unread() {
		s.tally.count(RefreshesUnread)
	}
	s.bookings.visits.Shrink(c.visitLimit(s.bookings.shard))
	return c.removals.Deferred != nil && c.noteRemoval(e, why)
}
