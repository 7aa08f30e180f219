package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	small = 16 << 10
	large = 1 << 20
)

// roomFor leaves a quarter spare, so that a peer whose shards fill unevenly still
// holds every key.
func roomFor(keys int) int { return keys + keys/4 + 64 }

func reading[K comparable, V any](sequence []K) func(contender[K, V]) func(int) {
	return func(c contender[K, V]) func(int) {
		return func(first int) {
			for i := first; i < first+stride; i++ {
				c.get(sequence[i%sequenceLen])
			}
		}
	}
}

func raceHits[K comparable, V any](b *testing.B, makers []maker[K, V], ttl time.Duration, keys, sequence []K, goroutines ...int) {
	s := setup[K, V]{roomFor(len(keys)), ttl, func(K) (v V) { return v }}
	lanes := filled(b, makers, s, keys, reading[K, V](sequence))
	for _, l := range lanes { // until every policy has seen every key a few times
		for first := 0; first < 3*sequenceLen; first += stride {
			l.run(first)
		}
	}
	eachGoroutines(b, func(b *testing.B, n int) { race(b, n, lanes) }, goroutines...)
}

// BenchmarkHit has these targets against otter: 2.5x with 16 Ki string keys, 2x
// with integer keys and on one hot key, and 1.8x with 1 Mi keys.
func BenchmarkHit(b *testing.B) {
	for _, n := range []int{small, large, 1} {
		b.Run(fmt.Sprintf("string/keys=%d", n), func(b *testing.B) {
			keys := makeKeys(n, stringKey)
			raceHits(b, stringMakers[int](), time.Hour, keys, zipf(keys), 1, 2)
		})
	}
	b.Run(fmt.Sprintf("int/keys=%d", small), func(b *testing.B) {
		keys := makeKeys(small, intKey)
		raceHits(b, intMakers(), time.Hour, keys, zipf(keys), 1, 2)
	})
}

// BenchmarkHitAllocations has a target of none.
func BenchmarkHitAllocations(b *testing.B) {
	c := newXFetch(b, setup[string, int]{small, time.Hour, constant[string]})
	defer c.close()
	require.Equal(b, 1, c.get("hot"))
	b.ReportAllocs()
	for b.Loop() {
		c.get("hot")
	}
}

// BenchmarkUnusualHit has inputs that the hit path was not tuned to.
func BenchmarkUnusualHit(b *testing.B) {
	keys := makeKeys(small, stringKey)
	b.Run("copied-keys", func(b *testing.B) { // as from a request: equal to the stored key, but not the same memory
		raceHits(b, stringMakers[int](), time.Hour, keys, zipf(makeKeys(small, stringKey)), 1)
	})
	b.Run("200-byte-keys", func(b *testing.B) {
		long := func(i int) string { return strings.Repeat("/", 177) + stringKey(i) }
		raceHits(b, stringMakers[int](), time.Hour, makeKeys(small, long), zipf(makeKeys(small, long)), 1)
	})
	b.Run("struct-keys", func(b *testing.B) {
		type grant struct {
			Tenant, User string
			Action       uint8
		}
		grants := makeKeys(small, func(i int) grant { return grant{fmt.Sprint("tenant-", i%50), stringKey(i), uint8(i)} })
		raceHits(b, anyKeyMakers[grant, int](), time.Hour, grants, zipf(grants), 1)
	})
	b.Run("1-KiB-values", func(b *testing.B) {
		raceHits(b, stringMakers[[1024]byte](), time.Hour, keys, zipf(keys), 1)
	})
	b.Run("many-goroutines", func(b *testing.B) {
		raceHits(b, stringMakers[int](), time.Hour, keys, zipf(keys), 256)
	})
}
