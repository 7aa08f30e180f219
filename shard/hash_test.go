package shard

import (
	"math"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
)

func hashes[K comparable](keys ...K) (all []uint64) {
	h := newStableHasher[K]()
	for _, key := range keys {
		all = append(all, h.hash(key))
	}
	return all
}

func TestAStringsHashIsItsXXHash(t *testing.T) {
	assert.Equal(t, []uint64{xxhash.Sum64String("user:1")}, hashes("user:1"))
}

func TestEveryPartOfAKeyCounts(t *testing.T) {
	type key struct {
		flag  bool
		id    int32
		names [2]string
		inner struct{ a, b uint8 }
	}
	base := key{names: [2]string{"a", "b"}}
	keys := []key{base, base, base, base, base}
	keys[1].flag, keys[2].id, keys[3].names, keys[4].inner.b = true, 1, [2]string{"b", "a"}, 1
	seen := map[uint64]bool{}
	for _, hash := range hashes(keys...) {
		seen[hash] = true
	}
	assert.Len(t, seen, len(keys))
	assert.Equal(t, hashes(base), hashes(key{names: [2]string{strings.Clone("a"), "b"}}))
}

func TestEqualKeysWithUnequalBytesHashAlike(t *testing.T) {
	zeros := hashes(0, math.Copysign(0, -1))
	assert.Equal(t, zeros[0], zeros[1])
	boxed := hashes[any]("key", strings.Clone("key"))
	assert.Equal(t, boxed[0], boxed[1])
}
