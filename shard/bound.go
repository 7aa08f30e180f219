package shard

import (
	"runtime"
	"sync/atomic"
)

// budget is a quantity that shards take from before they store, so that its
// limit holds at every instant.
type budget struct {
	limit int64
	used  atomic.Int64
}

// take claims n, which may be negative, and reports whether there was room.
func (b *budget) take(n int64) bool {
	for n != 0 {
		used := b.used.Load()
		if n > b.limit-used {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			break
		}
	}
	return true
}

func (b *budget) give(n int64) {
	if n != 0 {
		b.used.Add(-n)
	}
}

// reserve claims room for one entry, and reports whether that took an eviction.
func (s *Shard[K, V]) reserve(weight int64) (evicted bool) {
	t := s.table
	// A victim hands its place in the count straight on, so that the shards of a
	// full cache do not write to the shared counter.
	for !evicted && !t.entries.take(1) {
		evicted = s.evictAnywhere()
	}
	for !t.bytes.take(weight) {
		if s.evictAnywhere() {
			t.entries.give(1)
			evicted = true
		}
	}
	return evicted
}

// evictAnywhere evicts from this shard, or from another if this one has less
// than its share. It only tries other locks, so it can fail, but only when this
// shard is empty. Whoever holds the room then needs none of ours to finish.
func (s *Shard[K, V]) evictAnywhere() bool {
	if !s.hasItsShare() {
		for range s.table.shards {
			s.nextDonor = (s.nextDonor + 1) % len(s.table.shards)
			donor := &s.table.shards[s.nextDonor]
			if donor == s || !donor.mu.TryLock() {
				continue
			}
			gives := donor.hasItsShare() || s.policy.len() == 0 && donor.policy.len() > 0
			if gives {
				donor.evict()
			}
			donor.mu.Unlock()
			if gives {
				return true
			}
		}
	}
	if s.policy.len() == 0 {
		runtime.Gosched()
		return false
	}
	s.evict()
	return true
}

// hasItsShare allows an eighth below the mean, which chance alone rarely reaches.
func (s *Shard[K, V]) hasItsShare() bool {
	mean := s.table.Len() / len(s.table.shards)
	return s.policy.len() >= max(1, mean-mean/8)
}

func (s *Shard[K, V]) evict() {
	victim, g := s.policy.evict()
	// In a large table each of these is a trip to memory. They are started together,
	// because no load passes the lock in swap.
	s.policy.small.prefetchFront()
	hash := s.table.Hash(victim.Key)
	s.table.index.prefetch(victim.Key)
	s.policy.ghosts.add(hash, g)
	s.table.index.swap(victim.Key, victim, nil)
	s.forget(victim)
	s.Evictions++
}
