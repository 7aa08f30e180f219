package shard

import (
	"unsafe"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
)

// Hit returns the key's entry if its value is live and far from a refresh, and
// counts the read. Otherwise it returns nil and counts nothing. With ignoreRule, any live
// entry will do, a not-found too. Hit takes no lock, seldom reads the clock, and for a hot
// key writes nothing that cores share.
//
// This is nearly all of a cache hit, and in a large table most of it is two waits for
// memory: the bucket, and the entry. The fewer instructions surround them, the more of
// the caller's next work the processor can do meanwhile. So it is one function, whose
// helpers are small enough to be inlined, and it takes a pointer to spare a struct a copy.
func (t *Table[K, V]) Hit(key *K, ignoreRule bool) *entry.Entry[K, V] {
	hasher := &t.index.hasher
	var hash uint64
	switch {
	case hasher.isString():
		hash = hasher.seededString(asString(key))
	case hasher.isNumber():
		hash = hasher.seededWord(numberAt(unsafe.Pointer(key), unsafe.Sizeof(*key)))
	default:
		hash = hasher.seeded(key)
	}
	b := t.index.home(hash)
	control := b.control.Load()

	// The time is taken here, while the bucket is on its way from memory.
	var ceiling clock.Instant
	if t.watch.HasCeiling() {
		ceiling = t.watch.Ceiling()
	} else {
		ceiling = t.watch.Renew()
	}

	// Nearly every key is the first match in its first bucket.
	var e *entry.Entry[K, V]
	if matches := matching(control, hash); matches != 0 {
		e = b.slots[firstSlot(matches)].Load()
	}
	switch {
	case e == nil:
	case hasher.isString() && len(asString(key)) >= sameBytesMin && keyIsBehind(e, len(asString(key))):
		// The stored bytes are found from the entry's address and not through its key, so
		// that the processor fetches both cache lines at once.
		want := asString(key)
		if !sameBytes(unsafe.Pointer(unsafe.StringData(want)), unsafe.Add(unsafe.Pointer(e), unsafe.Sizeof(*e)), len(want)) {
			e = nil
		}
	case e.Key != *key:
		e = nil
	}
	if e == nil {
		if e = t.index.search(hash, key); e == nil {
			return nil
		}
	}
	if !e.Settled(ceiling) && (!ignoreRule || !e.Live(ceiling) && !e.Live(t.watch.Now())) {
		return nil
	}

	Touch(&e.Life)
	count := t.hits.addPinned(procPin())
	procUnpin()
	if r := t.recorder.Load(); r != nil && !ignoreRule {
		if r.InFleet() {
			hash = t.Hash(e.Key)
		}
		if r.Takes(hash) {
			r.Read(hash, ceiling, count)
		}
	}
	return e
}

// FetchGroup is the most keys that Fetch takes: enough to overlap their waits for memory,
// and few enough that the first are still in the processor's cache when they are read.
const FetchGroup = 32

// Fetch brings the buckets and entries of keys into the processor's cache, for the calls of
// Hit that follow. One lookup waits for memory twice. Here no load depends on the one before
// it, so the processor waits for those of many keys at once. It changes no result.
func (t *Table[K, V]) Fetch(keys []K) {
	var hashes [FetchGroup]uint64
	var homes [FetchGroup]*bucket[K, V]
	for i := range keys {
		hashes[i] = t.index.hasher.seeded(&keys[i])
		homes[i] = t.index.home(hashes[i])
		prefetchToRead(addressOf(homes[i]), addressOf(homes[i]))
	}
	for i, b := range homes[:len(keys)] {
		if matches := matching(b.control.Load(), hashes[i]); matches != 0 {
			e := b.slots[firstSlot(matches)].Load()
			prefetchToRead(addressOf(e)+unsafe.Offsetof(e.Expiry), addressOf(e)+unsafe.Sizeof(*e)+cacheLine/4)
		}
	}
}

// CountHit counts a hit that did not go through Hit.
func (t *Table[K, V]) CountHit() {
	t.hits.addPinned(procPin())
	procUnpin()
}

// Hits returns the number of hits.
func (t *Table[K, V]) Hits() uint64 { return t.hits.sum() }
