package shard

import (
	"unsafe"

	"github.com/xfetch/xfetch/entry"
)

// Much of what a write touches is in main memory, or in another core's cache. To wait for
// each cache line in turn would be slow, so some are asked for as soon as their address is
// known. Nothing in this file changes a result.

// Prefetch asks for the key's bucket, and the two locks that a Put takes. It takes no lock
// itself. Call it before making the entry.
func (t *Table[K, V]) Prefetch(key K, hash uint64) {
	seeded := t.index.hasher.seeded(&key)
	prefetch(addressOf(t.index.home(seeded)), addressOf(&t.index.writers[segmentOf(seeded)].mu), addressOf(&t.shardOf(hash).mu))
}

func (g *ghosts) setAddress(hash uint64) uintptr {
	set, _ := g.locate(hash)
	return addressOf(set)
}

func addressOf[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// victim is an entry to evict, with its hashes.
type victim[K comparable, V any] struct {
	entry          *entry.Entry[K, V]
	stable, seeded uint64
}

func (t *Table[K, V]) newVictim(e *entry.Entry[K, V]) victim[K, V] {
	return victim[K, V]{e, t.Hash(e.Key), t.index.hasher.seeded(&e.Key)}
}

// prefetchVictims readies the next two evictions, which mostly take the front of the small
// queue. For the second it fetches the entry and its key. The last call did so for the first,
// so this one can hash that key, and fetch its bucket and its set of ghosts.
func (s *Shard[K, V]) prefetchVictims() {
	small := &s.policy.small
	if small.len < 2 {
		return
	}
	s.nextVictim = s.table.newVictim(small.front().entry)
	bucket, ghosts := addressOf(s.table.index.home(s.nextVictim.seeded)), s.policy.ghosts.setAddress(s.nextVictim.stable)
	prefetch(bucket, ghosts, ghosts)
	if second := small.at(1).entry; second != nil {
		key := addressOf(second) + unsafe.Sizeof(*second)
		prefetch(addressOf(second), key, key+cacheLine-1)
	}
}
