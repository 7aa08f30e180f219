// Package shard is the cache's table: lookups that take no lock, eviction under
// a strict bound, and the release of expired entries.
//
// It is a building block of package xfetch, and may change in any release.
package shard

import (
	"math/bits"
	"sync/atomic"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/own"
	"github.com/xfetch/xfetch/internal/recording"
)

const (
	cacheLine = 64
	maxShards = 64
	// minShardEntries keeps shards large enough for eviction to choose well.
	minShardEntries = 2048
	// guessedWeight turns a bound on bytes into a number of shards.
	guessedWeight = 4096
	// lockedBatch bounds how long a writer waits while a million entries expire or are evicted.
	lockedBatch = 128
)

// Config sets up a [Table]. A bound of zero is no bound.
type Config[K comparable] struct {
	MaxEntries int
	MaxBytes   int64
	Watch      *clock.Stopwatch
	// Hash replaces xxhash, so that tests can make keys collide.
	Hash func(K) uint64
}

// Table holds entries. Get takes no lock; every change goes through the key's
// locked [Shard].
//
// Lock order: a shard, then one of a segment of the index, a stripe of the names and
// the sweeper. The holder of a shard never waits for another, except in Clear.
type Table[K comparable, V any] struct {
	index    index[K, V]
	watch    *clock.Stopwatch
	hits     stripedCounter
	recorder atomic.Pointer[recording.Recorder]
	shards   []Shard[K, V]
	keys     own.Copier[K]
	hashBy   func(K) uint64

	observer Observer[K, V]
	bounds   atomic.Pointer[Bounds]

	// The bounds are shared, so that nothing is evicted until the whole cache is
	// full, and one value may be larger than a shard's share.
	_              [cacheLine]byte
	entries, bytes total
	held           total // the part of bytes that Hold took
	_              [cacheLine]byte

	sweeper sweeper
	names   nameIndex[K, V]
}

// New returns an empty table.
func New[K comparable, V any](cfg Config[K]) *Table[K, V] {
	t := &Table[K, V]{watch: cfg.Watch, hits: newStripedCounter(), keys: own.NewCopier[K](), hashBy: cfg.Hash}
	t.index.hasher = newHasher[K]()
	t.index.reset()
	bounds := newBounds(cfg.MaxEntries, cfg.MaxBytes)
	t.bounds.Store(bounds)
	t.sweeper.init(cfg.Watch, t.sweep)

	fits := min(bounds.Entries, bounds.Bytes/guessedWeight) / minShardEntries
	t.shards = make([]Shard[K, V], 1<<(bits.Len64(uint64(min(max(fits, 1), maxShards)))-1))
	for i := range t.shards {
		t.shards[i].table, t.shards[i].ID, t.shards[i].bounds = t, i, *bounds
		t.shards[i].reset()
	}
	return t
}

// Get returns the key's entry, expired or not, or nil.
func (t *Table[K, V]) Get(key K) *entry.Entry[K, V] {
	return t.index.search(t.index.hasher.seeded(&key), &key)
}

// Reserve readies the table for n more entries, so that it need not grow by steps.
func (t *Table[K, V]) Reserve(n int) { t.index.reserve(t.Len() + n) }

// Len returns the number of entries. It never exceeds the bound.
func (t *Table[K, V]) Len() int { return int(t.entries.Load()) }

// Bytes returns the weight of all entries and holds. It never exceeds the bound.
func (t *Table[K, V]) Bytes() int64 { return t.bytes.Load() }

// Shards returns the number of shards.
func (t *Table[K, V]) Shards() int { return len(t.shards) }

// Hash returns the hash that Lock and Put take.
func (t *Table[K, V]) Hash(key K) uint64 {
	if t.hashBy != nil {
		return t.hashBy(key)
	}
	return t.index.hasher.stable(&key)
}

// Lock locks the shard of a key's hash. Numbers below Shards name each shard.
func (t *Table[K, V]) Lock(hash uint64) *Shard[K, V] {
	s := t.shardOf(hash)
	s.mu.Lock()
	return s
}

func (t *Table[K, V]) shardOf(hash uint64) *Shard[K, V] {
	return &t.shards[hash&uint64(len(t.shards)-1)]
}

// Each calls visit with each shard in turn, locked.
func (t *Table[K, V]) Each(visit func(*Shard[K, V])) {
	for i := range t.shards {
		s := t.Lock(uint64(i))
		visit(s)
		s.Unlock()
	}
}

// Clear removes every entry. It calls alongside for each shard, so that the
// caller can clear what it guards with the shard's lock in the same step.
func (t *Table[K, V]) Clear(alongside func(*Shard[K, V])) {
	var list []removed[K, V]
	for i := range t.shards {
		// Emptied at once: the holder of a later shard may be waiting for this room.
		s := t.Lock(uint64(i))
		t.entries.give(int64(s.policy.len()))
		t.bytes.give(s.bytes)
		s.eachItem(func(it *item[K, V]) {
			s.noteDeparture(t.index.hasher.seeded(&it.entry.Key), it.entry, Cleared)
			s.report(s, it.entry, Cleared)
		})
		list = s.takeRemoved(list)
		s.reset()
		alongside(s)
	}
	t.index.reset()
	t.names.reset()
	t.sweeper.stop()
	for i := range t.shards {
		t.shards[i].mu.Unlock()
	}
	t.notify(list)
}
