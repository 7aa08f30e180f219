package shard

import (
	"math"
	"runtime"
	"sync/atomic"
)

// Bounds are the most that a table may hold.
type Bounds struct {
	Entries, Bytes int64 // math.MaxInt64 for no bound
}

// Stated returns the bounds as a [Config] has them.
func (b Bounds) Stated() (maxEntries int, maxBytes int64) {
	if b.Entries != math.MaxInt64 {
		maxEntries = int(b.Entries)
	}
	if b.Bytes != math.MaxInt64 {
		maxBytes = b.Bytes
	}
	return maxEntries, maxBytes
}

func newBounds(maxEntries int, maxBytes int64) *Bounds {
	b := &Bounds{Entries: int64(maxEntries), Bytes: maxBytes}
	if maxEntries == 0 {
		b.Entries = math.MaxInt64
	}
	if maxBytes == 0 {
		b.Bytes = math.MaxInt64
	}
	return b
}

// Bounds returns the table's present bounds.
func (t *Table[K, V]) Bounds() Bounds { return *t.bounds.Load() }

// Resize changes the bounds, where zero is none, and evicts until they hold.
// Meanwhile a writer evicts only as much as it adds. The number of shards stays.
func (t *Table[K, V]) Resize(maxEntries int, maxBytes int64) {
	t.bounds.Store(newBounds(maxEntries, maxBytes))
	t.Each(func(s *Shard[K, V]) { s.bounds = t.Bounds() })
	// No writer goes by the old bounds any longer, so the excess can only fall.
	for t.Len() > 0 && t.exceeds(t.Bounds()) {
		t.Each(func(s *Shard[K, V]) {
			for n := 0; n < lockedBatch && s.hasItsShare() && t.exceeds(t.Bounds()); n++ {
				s.evictFrom(s)
				t.entries.give(1)
			}
		})
	}
}

func (t *Table[K, V]) exceeds(b Bounds) bool {
	return int64(t.Len()) > b.Entries || t.Bytes() > b.Bytes
}

// total is a sum over all shards. A shard adds to it before it stores, so that a
// bound holds at every instant.
type total struct{ atomic.Int64 }

// take adds n, which may be negative, and reports whether the bound allowed it. A
// total is above its bound only during a Resize. Then the caller may take back
// as much as it has freed.
func (t *total) take(n, bound, freed int64) bool {
	for n != 0 {
		used := t.Load()
		if n > bound-used && (used <= bound || n > freed) {
			return false
		}
		if t.CompareAndSwap(used, used+n) {
			break
		}
	}
	return true
}

func (t *total) give(n int64) {
	if n != 0 {
		t.Add(-n)
	}
}

// makeRoom claims room for one entry, and reports whether that took an eviction.
func (s *Shard[K, V]) makeRoom(weight int64) (evicted bool) {
	t := s.table
	// The new entry takes over its victim's place in the count, so that the shards of
	// a full cache do not write to the shared total.
	var freed int64
	for !evicted && !t.entries.take(1, s.bounds.Entries, 0) {
		freed, evicted = s.evictAnywhere()
	}
	for !t.bytes.take(weight, s.bounds.Bytes, freed) {
		if bytes, ok := s.evictAnywhere(); ok {
			t.entries.give(1)
			freed, evicted = freed+bytes, true
		}
	}
	return evicted
}

// Hold counts n bytes that are no entry's against the bound, until Release. It evicts
// as Put would, perhaps the very entry that the bytes are for, and reports false if it
// finds no room. Each hold must end with some entry, or a large Put would wait for it.
func (s *Shard[K, V]) Hold(n int64) bool {
	t := s.table
	if n > s.bounds.Bytes {
		return false
	}
	for !t.bytes.take(n, s.bounds.Bytes, 0) {
		if _, ok := s.evictAnywhere(); !ok {
			return false
		}
		t.entries.give(1)
	}
	t.held.Add(n)
	return true
}

// Release ends a Hold. It needs no lock, so [Observer.Locked] may call it.
func (t *Table[K, V]) Release(n int64) {
	t.held.give(n)
	t.bytes.give(n)
}

// Held returns the bytes of all holds.
func (t *Table[K, V]) Held() int64 { return t.held.Load() }

// evictAnywhere evicts from this shard, or from another if this one has less
// than its share. It never waits for another shard's lock, so it can fail, but only
// when this shard is empty. Trying again cannot deadlock: whoever holds the room
// needs nothing from an empty shard.
func (s *Shard[K, V]) evictAnywhere() (freed int64, ok bool) {
	if !s.hasItsShare() {
		for range s.table.shards {
			s.nextDonor = (s.nextDonor + 1) % len(s.table.shards)
			donor := &s.table.shards[s.nextDonor]
			if donor == s || !donor.mu.TryLock() {
				continue
			}
			gives := donor.hasItsShare() || s.policy.len() == 0 && donor.policy.len() > 0
			if gives {
				freed = s.evictFrom(donor)
			}
			donor.mu.Unlock()
			if gives {
				return freed, true
			}
		}
	}
	if s.policy.len() == 0 {
		runtime.Gosched()
		return 0, false
	}
	return s.evictFrom(s), true
}

// hasItsShare allows an eighth below the mean, which chance alone rarely reaches.
func (s *Shard[K, V]) hasItsShare() bool {
	mean := s.table.Len() / len(s.table.shards)
	return s.policy.len() >= max(1, mean-mean/8)
}

// evictFrom evicts one entry of donor, which is s or another locked shard, and
// returns its weight. The entry's place in the count is left to the caller.
func (s *Shard[K, V]) evictFrom(donor *Shard[K, V]) (freed int64) {
	e, g := donor.policy.evict()
	v := donor.nextVictim
	if v.entry != e {
		v = s.table.newVictim(e)
	}
	donor.forget(e)
	donor.prefetchVictims()
	donor.policy.ghosts.add(v.stable, g)
	s.table.swap(v.seeded, e, nil)
	donor.Evictions++
	s.report(donor, e, Evicted)
	return e.Weight()
}
