package shard

import (
	"github.com/xfetch/xfetch/internal/recording"
)

// SwapRecorder has hits told to next, which may be nil, if they are now told to old.
func (t *Table[K, V]) SwapRecorder(old, next *recording.Recorder) bool {
	return t.recorder.CompareAndSwap(old, next)
}

// Recorder returns nil unless something records.
func (t *Table[K, V]) Recorder() *recording.Recorder { return t.recorder.Load() }

// RecordedHash returns the hash by which r knows a key. Outside a fleet it is the index's,
// which a hit has already.
func (t *Table[K, V]) RecordedHash(r *recording.Recorder, key K) uint64 {
	if r.InFleet() {
		return t.Hash(key)
	}
	return t.index.hasher.seeded(&key)
}

// HashesAlike reports whether Hash is the same in every process.
func (t *Table[K, V]) HashesAlike() bool { return t.index.hasher.shape != opaque }
