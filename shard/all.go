package shard

import (
	"iter"
	"slices"
	"unsafe"

	"github.com/xfetch/xfetch/entry"
)

const (
	// lookAhead is how many entries' work covers a trip to memory.
	lookAhead = 8
	// keyBlock is the size of the allocations that All's copies of keys share.
	keyBlock = 512
)

// listed yields each shard's ID with the entries that it had at one moment, which may have
// left since. It holds no lock while it yields, and yields no key twice.
func (t *Table[K, V]) listed(yield func(shardID uint64, was *entry.Entry[K, V]) bool) {
	var list []*entry.Entry[K, V]
	for id := range uint64(len(t.shards)) {
		s := t.Lock(id)
		list = s.AppendEntries(slices.Grow(list[:0], s.Len()))
		s.Unlock()
		for i, was := range list {
			if i+2*lookAhead < len(list) {
				// The nearer entry's key has arrived by now, so its bucket can be asked for.
				far, near := list[i+2*lookAhead], list[i+lookAhead]
				prefetch(addressOf(far), addressOf(far)+unsafe.Sizeof(*far)+cacheLine/4, addressOf(t.index.home(t.index.hasher.seeded(&near.Key))))
			}
			if !yield(id, was) {
				return
			}
		}
	}
}

// Walk calls visit with each entry and its locked shard, where visit may amend or
// remove it. It may miss a key that is added meanwhile.
func (t *Table[K, V]) Walk(visit func(*Shard[K, V], *entry.Entry[K, V])) {
	for id, was := range t.listed {
		s := t.Lock(id)
		if e := t.Get(was.Key); e != nil {
			visit(s, e)
		}
		s.Unlock()
	}
}

// All yields each key's entry as it is at that moment, with a copy of the key, under no
// lock. It may miss a key that is added meanwhile.
func (t *Table[K, V]) All() iter.Seq2[K, *entry.Entry[K, V]] {
	return func(yield func(K, *entry.Entry[K, V]) bool) {
		var key K
		var room []byte
		for _, was := range t.listed {
			e := t.Get(was.Key)
			if e == nil {
				continue
			}
			key = e.Key
			need := t.keys.StringBytes(&key)
			if need > len(room) {
				room = make([]byte, max(need, keyBlock))
			}
			t.keys.OwnIn(&key, room[:need])
			room = room[need:]
			if !yield(key, e) {
				return
			}
		}
	}
}
