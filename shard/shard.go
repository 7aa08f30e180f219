package shard

import (
	"sync"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
)

// Shard is a part of a [Table]. Its methods need its lock, which the caller may
// also use to guard state of its own for the same keys.
type Shard[K comparable, V any] struct {
	ID    int // from 0 to Table.Shards()-1
	table *Table[K, V]

	// What each eviction writes comes first, to share as few cache lines as it can.
	mu          sync.Mutex
	Evictions   uint64
	policy      policy[K, V]
	nextVictim  victim[K, V] // a guess: see prefetchVictims
	tagged      tagIndex
	bounds      Bounds // a copy of the table's, so that they cannot change during a Put
	bytes       int64
	removed     []removed[K, V] // empty while the shard is unlocked
	nextRelease second          // no entry is released before this
	nextDonor   int             // where the search for room in other shards goes on
	Expirations uint64
	departures  departures

	_ [cacheLine]byte
}

func (s *Shard[K, V]) reset() {
	s.policy, s.tagged, s.bytes, s.nextRelease = newPolicy[K, V](), nil, 0, neverSecond
	s.nextVictim.entry = nil
}

// Len returns the number of the shard's entries.
func (s *Shard[K, V]) Len() int { return s.policy.len() }

// Put stores e until release, in the place of old: the key's present entry, or
// nil. If e is larger than the whole table, Put only removes old and reports false.
func (s *Shard[K, V]) Put(hash uint64, old, e *entry.Entry[K, V], release clock.Instant) bool {
	t := s.table
	if e.Weight() > s.bounds.Bytes {
		s.Remove(old)
		return false
	}
	if old != nil {
		s.report(s, old, Replaced) // first, since e may need the room of a hold that ends with old
	}
	it := item[K, V]{entry: e, release: secondAfter(release)}
	switch {
	case old == nil:
		s.admit(s.policy.destination(hash), it)
	case t.bytes.take(e.Weight()-old.Weight(), s.bounds.Bytes, 0):
		s.takeOver(old, it)
		s.addBytes(e.Weight() - old.Weight())
	default:
		// old stays in the index meanwhile, so that readers never find the key absent.
		q := s.policy.queueOf(old)
		s.dequeue(old)
		s.admit(q, it)
	}
	s.publish(old, it)
	return true
}

// Amend gives the present entry old another time of release, and puts e in its
// place: old itself, or a copy of the same weight with other times. The value has not
// left the table, so the observer is not told.
func (s *Shard[K, V]) Amend(old, e *entry.Entry[K, V], release clock.Instant) {
	it := item[K, V]{entry: e, release: secondAfter(release)}
	s.takeOver(old, it)
	s.publish(old, it)
}

// takeOver gives a new entry the place and the hits of old in the eviction queues, and its place in the tag index.
func (s *Shard[K, V]) takeOver(old *entry.Entry[K, V], it item[K, V]) {
	it.entry.Queued.Store(old.Queued.Load())
	place := s.policy.queueOf(old).find(old)
	place.entry, place.release = it.entry, it.release
	s.dropGuess(old)
	if old.HasExtra() || it.entry.HasExtra() {
		s.tagged.replace(&old.Life, &it.entry.Life)
	}
}

// publish lets readers and the sweeper find a queued entry, in the place of old.
func (s *Shard[K, V]) publish(old *entry.Entry[K, V], it item[K, V]) {
	seeded := s.table.index.hasher.seeded(&it.entry.Key)
	if old == nil {
		s.departures.forget(seeded)
	}
	s.table.swap(seeded, old, it.entry)
	s.releaseBy(it.release)
}

// swap puts next in the place of old, where either may be nil, in the two indexes that
// are read without the shard's lock. A name comes first and goes last: while a key can be
// read, an invalidation from another node must find it.
func (t *Table[K, V]) swap(seeded uint64, old, next *entry.Entry[K, V]) {
	if next != nil && next.HasExtra() {
		t.names.add(next)
	}
	t.index.swap(seeded, old, next)
	if old != nil && old.HasExtra() {
		t.names.remove(old)
	}
}

func (s *Shard[K, V]) admit(q *queue[K, V], it item[K, V]) {
	evicted := s.makeRoom(it.entry.Weight())
	s.addBytes(it.entry.Weight())
	s.policy.add(q, it, 0)
	if it.entry.HasExtra() {
		s.tagged.add(&it.entry.Life)
	}
	if !evicted {
		s.policy.spill()
	}
}

// Remove drops e, which is its key's present entry or nil.
func (s *Shard[K, V]) Remove(e *entry.Entry[K, V]) {
	if e != nil {
		s.remove(e, Deleted)
	}
}

func (s *Shard[K, V]) remove(e *entry.Entry[K, V], why Removal) {
	seeded := s.table.index.hasher.seeded(&e.Key)
	s.noteDeparture(seeded, e, why)
	s.table.swap(seeded, e, nil)
	s.dequeue(e)
	s.report(s, e, why)
}

func (s *Shard[K, V]) dequeue(e *entry.Entry[K, V]) {
	q := s.policy.queueOf(e)
	q.take(q.find(e))
	s.forget(e)
	s.table.entries.give(1)
}

// forget gives back all that a dequeued entry held but its place in the count.
func (s *Shard[K, V]) forget(e *entry.Entry[K, V]) {
	s.dropGuess(e)
	if e.HasExtra() {
		s.tagged.remove(&e.Life)
	}
	s.addBytes(-e.Weight())
	s.table.bytes.give(e.Weight())
}

// dropGuess makes sure that nextVictim does not keep e alive.
func (s *Shard[K, V]) dropGuess(e *entry.Entry[K, V]) {
	if s.nextVictim.entry == e {
		s.nextVictim.entry = nil
	}
}

func (s *Shard[K, V]) addBytes(n int64) {
	if n != 0 { // a write would take the cache line from other cores
		s.bytes += n
	}
}

// AppendEntries appends the shard's entries to dst, the likeliest to be evicted first.
func (s *Shard[K, V]) AppendEntries(dst []*entry.Entry[K, V]) []*entry.Entry[K, V] {
	s.eachItem(func(it *item[K, V]) { dst = append(dst, it.entry) })
	return dst
}

func (s *Shard[K, V]) eachItem(visit func(*item[K, V])) {
	for _, q := range [...]*queue[K, V]{&s.policy.small, &s.policy.main} {
		for offset := range q.used {
			if it := q.at(offset); it.entry != nil {
				visit(it)
			}
		}
	}
}
