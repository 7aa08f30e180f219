package bench

import (
	"testing"
	"time"
)

// BenchmarkMixed is 90% Get and 10% Set. The target is 1.5x otter.
func BenchmarkMixed(b *testing.B) {
	keys := makeKeys(small, stringKey)
	sequence := zipf(keys)
	s := setup[string, int]{roomFor(small), time.Hour, constant[string]}
	lanes := filled(b, stringMakers[int](), s, keys, func(c contender[string, int]) func(int) {
		return func(first int) {
			for i := first; i < first+stride; i++ {
				if key := sequence[i%sequenceLen]; i%10 == 0 {
					c.set(key, i)
				} else {
					c.get(key)
				}
			}
		}
	})
	eachGoroutines(b, func(b *testing.B, n int) { race(b, n, lanes) }, 1, 2)
}

// raceNewKeys passes over far more keys than fit, so that each operation evicts.
func raceNewKeys(b *testing.B, capacity int, use func(c contender[string, int], key string)) {
	keys := makeKeys(max(large, 8*capacity), stringKey)
	s := setup[string, int]{capacity, time.Hour, constant[string]}
	resident := makeKeys(capacity, func(i int) string { return stringKey(-1 - i) })
	lanes := filled(b, stringMakers[int](), s, resident, func(c contender[string, int]) func(int) {
		return func(first int) {
			for i := first; i < first+stride; i++ {
				use(c, keys[i%len(keys)])
			}
		}
	})
	eachGoroutines(b, func(b *testing.B, n int) { race(b, n, lanes) }, 1, 2)
}

// BenchmarkSetWithEviction has a target of 1x otter.
func BenchmarkSetWithEviction(b *testing.B) {
	set := func(c contender[string, int], key string) { c.set(key, 1) }
	b.Run("small", func(b *testing.B) { raceNewKeys(b, small, set) })
	b.Run("large", func(b *testing.B) { raceNewKeys(b, large, set) })
}

// BenchmarkMiss has an instant loader, and a target of 2 µs. Otter and theine load
// on the caller's goroutine, which is quicker, but ties the load to that caller.
func BenchmarkMiss(b *testing.B) {
	raceNewKeys(b, small, func(c contender[string, int], key string) { c.get(key) })
}
