package core

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/recording"
	"github.com/xfetch/xfetch/shard"
)

// Set stores a value that was not loaded. If it does not fit or has expired, the key is deleted.
func (c *Core[K, V]) Set(key K, out *Outcome[V], now clock.Instant) error {
	hash := c.table.Hash(key)
	c.table.Prefetch(key, hash)
	e := c.newEntry(key, out, false, now)
	c.values.Own(&e.Value)
	h := c.lock(key, hash)
	defer h.Unlock()
	if err := c.refusal(key); err != nil {
		return err
	}
	c.supersede(h.side, key)
	c.recordSet(e)
	if !worthStoring(e, out, now) {
		h.Remove(h.present)
		return nil
	}
	c.obeyTTL(e, out)
	if !c.store(h, e, entry.Birth{Loaded: out.Took > 0, Took: out.Took}, now) {
		return fmt.Errorf("xfetch: a value of %d bytes is larger than MaxBytes (%d)", out.Weight, c.table.Bounds().Bytes)
	}
	return nil
}

// Delete removes a key.
func (c *Core[K, V]) Delete(key K) { c.delete(key, recording.Deleted) }

// Drop is Delete on another node's word.
func (c *Core[K, V]) Drop(key K) { c.delete(key, recording.Dropped) }

func (c *Core[K, V]) delete(key K, kind recording.Kind) {
	h := c.lock(key, c.table.Hash(key))
	defer h.Unlock()
	c.recordInvalidation(key, kind)
	c.supersede(h.side, key)
	h.Remove(h.present)
}

// supersede disowns the key's load in flight, its back-off, and its restoring.
func (c *Core[K, V]) supersede(s *side[K, V], key K) {
	if len(s.flights) > 0 {
		s.unlist(key)
	}
	s.failures.forget(key)
	if len(s.restores) > 0 {
		s.restores.exclude(c.CopyKey(key))
	}
}

// Clear removes every key.
func (c *Core[K, V]) Clear() {
	if r := c.table.Recorder(); r != nil {
		r.NoteCleared()
	}
	c.table.Clear(func(s *shard.Shard[K, V]) {
		c.sides[s.ID].flights, c.sides[s.ID].failures = nil, failures[K]{}
		c.sides[s.ID].restores.excludeAll()
	})
}

// Close empties the core for good, so that the hit path need not ask whether it
// is closed. The driver must still finish the flights that it leads.
func (c *Core[K, V]) Close() {
	c.closed.Store(true)
	c.Clear()
	c.table.Each(func(s *shard.Shard[K, V]) {
		c.sides[s.ID].bookings.visits = entry.Visits{}
		s.ForgetDepartures()
	})
	c.failureSweeper.stop()
}

// tagDrop is one call of DeleteTag. A load's tags are known only when it ends,
// so each flight holds the latest drop at its start, and follows next to learn
// of later ones. Drops older than every flight are garbage.
type tagDrop struct {
	tag   string
	count uint64 // drops so far, this one included
	next  atomic.Pointer[tagDrop]
}

// DeleteTag removes every entry with the tag, and supersedes loads in flight that
// turn out to have it. A load that ends meanwhile holds its shard's lock either
// before the visit below, which then removes its entry, or after, and sees the drop.
func (c *Core[K, V]) DeleteTag(tag string) { c.dropTag(tag, (*shard.Shard[K, V]).Remove) }

// ExpireTag is DeleteTag, but each value stays as one that has expired by now, and
// that is never served while it is revalidated.
func (c *Core[K, V]) ExpireTag(tag string, now clock.Instant) {
	c.dropTag(tag, func(s *shard.Shard[K, V], old *entry.Entry[K, V]) {
		terms := old.Terms()
		terms.StaleWhileRevalidate = -1
		extra := old.Extra().With(terms)
		extra.Invalidated = true
		e := c.table.NewEntry(old.Key, extra)
		e.Value, e.Born, e.Expiry = old.Value, old.Born, min(old.Expiry, now)
		if release := c.release(&e.Life); release > now {
			c.rule.Begin(&e.Life, entry.Birth{Previous: &old.Life}, now)
			c.amend(s, old, e, release)
		} else {
			s.Remove(old)
		}
	})
}

func (c *Core[K, V]) dropTag(tag string, drop func(*shard.Shard[K, V], *entry.Entry[K, V])) {
	for appended := false; !appended; {
		last := c.tagDrops.Load()
		appended = last.next.CompareAndSwap(nil, &tagDrop{tag: strings.Clone(tag), count: last.count + 1})
		c.tagDrops.CompareAndSwap(last, last.next.Load()) // for whichever call won
	}
	c.table.Each(func(s *shard.Shard[K, V]) {
		for _, e := range s.Tagged(tag) {
			c.supersede(&c.sides[s.ID], e.Key)
			c.recordInvalidation(e.Key, recording.Deleted)
			drop(s, e)
		}
	})
}

// firstDropOf returns the count of the first drop since the load began that
// names one of tags, or 0. The old entry's tags count too, because the loader
// may have been shown its value.
func (f *Flight[K, V]) firstDropOf(tags []string) uint64 {
	if len(tags)+len(f.Tags) == 0 {
		return 0
	}
	for drop := f.tagDrops.next.Load(); drop != nil; drop = drop.next.Load() {
		if slices.Contains(tags, drop.tag) || slices.Contains(f.Tags, drop.tag) {
			return drop.count
		}
	}
	return 0
}
