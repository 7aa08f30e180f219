package core

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/own"
	"github.com/xfetch/xfetch/internal/sched"
)

// Cause is why a load began.
type Cause uint8

const (
	// Miss is a read with no value to return.
	Miss Cause = iota
	// Early is a read of a live value for which the rule fired.
	Early
	// Revalidate is a read that was given a stale value.
	Revalidate
	// Reload is a request to load now.
	Reload
	// Alone is a read that waited for a result private to another reader.
	// Nobody joins its load, and the result is not stored.
	Alone
	// Outdated is a read for which the value was too old: see ReadNewer.
	Outdated
)

// InBackground reports whether the reader that begins such a load goes on without it.
func (c Cause) InBackground() bool { return c == Early || c == Revalidate }

// Flight is one load of one key.
//
// A flight is current while its shard lists it under its key. Only a current
// flight can be joined, and only its outcome is stored. An invalidation takes it
// off the list; it then runs on for the readers that it already has, whose reads
// began before the invalidation. Comparing flights, and not keys, settles this:
//
//  1. Load A begins.
//  2. Delete unlists A.
//  3. A reader begins load B.
//  4. A ends. It is not current, so it neither stores its value nor unlists B.
//
// The one exception is a reload that only a later reload superseded: see Finish.
type Flight[K comparable, V any] struct {
	Key   K // a copy, since a loader may keep it in its value
	Cause Cause
	// Guest is set by the driver if the load runs with the context of another flight's leader.
	// What is private is then not for this one's either.
	Guest bool
	// hadStale is set, under the shard's lock, if the tier gave an expired value to this flight
	// or to the one before. The next then loads even if that value has been evicted again.
	hadStale bool
	waiters  atomic.Int32 // written under the shard's lock

	Began  clock.Instant
	Oldest clock.Instant      // with Outdated: the birth of the oldest value that will do
	Old    *entry.Entry[K, V] // the value to be replaced, if there is one
	Tags   []string           // of the key's entry when the load began
	Done   chan struct{}      // closed by Finish

	// Outcome is where the driver's goroutine builds the load's result, for Finish.
	Outcome Outcome[V]
	// Ticket is set by the driver soon after the load begins, and cleared by Finish.
	Ticket atomic.Pointer[sched.Ticket]

	hash     uint64
	name     atomic.Uint64 // in a fleet, or 0
	tagDrops *tagDrop      // the latest when the load began; nil once it is finished

	preview atomic.Pointer[preview[V]] // made when first needed

	result result[K, V] // written once under the shard's lock, and read after Done
}

type result[K comparable, V any] struct {
	entry     *entry.Entry[K, V]
	err       error
	took      time.Duration
	loaded    bool // it counts in Loads
	failed    bool // err is a failure of the origin, and not an answer
	shed      bool // the origin had no room for the load
	unwanted  bool
	private   bool
	remote    bool
	why       uint8
	firstDrop uint64 // the count of the first tagDrop that names one of its tags, or 0
}

// Awaited reports whether a reader is waiting for the load.
func (f *Flight[K, V]) Awaited() bool { return f.waiters.Load() > 0 }

// IsDone reports whether Done is closed.
func (f *Flight[K, V]) IsDone() bool {
	select {
	case <-f.Done:
		return true
	default:
		return false
	}
}

// finished needs the shard's lock.
func (f *Flight[K, V]) finished() bool { return f.tagDrops == nil }

// lead begins a load.
func (c *Core[K, V]) lead(h held[K, V], key K, cause Cause, now clock.Instant) *Flight[K, V] {
	f := &Flight[K, V]{
		Key: c.CopyKey(key), Cause: cause, Began: now, Done: make(chan struct{}),
		hash: h.hash, tagDrops: c.tagDrops.Load(),
	}
	if old := h.present; old != nil {
		f.Tags = old.Tags()
		if !old.NotFound() && now < c.release(&old.Life) {
			f.Old = old
		}
	}
	if !cause.InBackground() {
		f.waiters.Store(1)
	}
	if cause != Alone {
		h.list(f)
		if f.Old != nil {
			if f.Old.Booking() != started {
				c.cancelBooking(h.side, f.Old)
			}
			f.Old.Suspend()
		}
	}
	return f
}

// list makes f its key's current flight.
func (s *side[K, V]) list(f *Flight[K, V]) {
	if s.flights == nil {
		s.flights = map[K]*Flight[K, V]{}
	}
	s.flights[f.Key] = f
}

// unlist makes the key's flight, if any, no longer current.
func (s *side[K, V]) unlist(key K) { s.flights = own.DeleteAndShrink(s.flights, key, &s.peak) }

// BeginRefresh begins a background load to replace e. It returns nil if e has
// been replaced, or its key is loading or backing off.
func (c *Core[K, V]) BeginRefresh(e *entry.Entry[K, V], now clock.Instant) *Flight[K, V] {
	h := c.lock(e.Key, c.table.Hash(e.Key))
	defer h.Unlock()
	if h.present != e || c.Closed() || h.flights[e.Key] != nil || c.backoff(&h, e.Key, now) != nil {
		return nil
	}
	if !e.Live(now) {
		return c.lead(h, e.Key, Revalidate, now)
	}
	return c.lead(h, e.Key, Early, now)
}

// CountRefresh counts the flight, if it is an early refresh. The driver calls it once
// the load is sure to run.
func (c *Core[K, V]) CountRefresh(f *Flight[K, V]) {
	if f.Cause == Early && f.Old != nil {
		h := c.lock(f.Key, f.hash)
		defer h.Unlock()
		h.tally.count(EarlyRefreshes)
		h.tally.RefreshGap.observe(f.Old.Expiry.Sub(f.Began))
	}
}

// BeginReload begins a load that supersedes any in flight, and ignores back-off.
func (c *Core[K, V]) BeginReload(key K, now clock.Instant) Answer[K, V] {
	h := c.lock(key, c.table.Hash(key))
	defer h.Unlock()
	return c.beginReload(h, key, now)
}

func (c *Core[K, V]) beginReload(h held[K, V], key K, now clock.Instant) Answer[K, V] {
	if err := c.refusal(key); err != nil {
		return Answer[K, V]{Err: err}
	}
	f := c.lead(h, key, Reload, now)
	if f.Old != nil {
		h.reloads = append(h.reloads, reload[K, V]{f, f.Old})
	}
	return Answer[K, V]{Flight: f, Leader: true, Since: now}
}

// JoinOrReload is for a reader that must try the origin despite a back-off. It joins the
// key's flight, or else begins one that the fleet's back-off does not stop either.
func (c *Core[K, V]) JoinOrReload(key K, now clock.Instant) Answer[K, V] {
	h := c.lock(key, c.table.Hash(key))
	defer h.Unlock()
	if f := h.flights[key]; f != nil {
		f.waiters.Add(1)
		return Answer[K, V]{Flight: f, Since: now, tagDrops: c.tagDrops.Load().count}
	}
	return c.beginReload(h, key, now)
}

// reload is an unfinished Reload, with the entry of the value that it set out to
// replace. That is its flight's Old, until SetTTL moves the value to another entry or
// an earlier Reload replaces it.
type reload[K comparable, V any] struct {
	flight    *Flight[K, V]
	toReplace *entry.Entry[K, V]
}

// endReload returns the entry that f set out to replace, or nil if f is no Reload or had none.
// It also returns the shard's unfinished reloads that began after f.
func (s *side[K, V]) endReload(f *Flight[K, V]) (toReplace *entry.Entry[K, V], later []reload[K, V]) {
	if f.Cause != Reload || f.Old == nil {
		return nil, nil
	}
	i := slices.IndexFunc(s.reloads, func(r reload[K, V]) bool { return r.flight == f })
	toReplace = s.reloads[i].toReplace
	s.reloads = slices.Delete(s.reloads, i, i+1)
	return toReplace, s.reloads[i:]
}
