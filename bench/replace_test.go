package bench

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/maypok86/otter/v2"
)

// BenchmarkReplace is a Set of a key that is held. The targets are otter's throughput, and
// with a tag 1.5 times the time without. "retag" gives the key another tag every other time.
func BenchmarkReplace(b *testing.B) {
	eachOperated(b, func(b *testing.B, o operated) {
		ctx, keys := b.Context(), zipf(o.keys[:o.size])
		ours := func(tags func(string, int) []string) func(int) {
			c := o.xfetch(b, ourOptions{Tags: tags})
			return func(i int) { _ = c.Set(ctx, keys[i%sequenceLen], i) }
		}
		b.Run("plain", func(b *testing.B) {
			theirs := o.otter(b, otterOptions{})
			raceEach(b, map[string]func(int){"xfetch": ours(nil), "otter": func(i int) { theirs.Set(keys[i%sequenceLen], i) }})
		})
		b.Run("tags", func(b *testing.B) {
			raceEach(b, map[string]func(int){
				"xfetch": ours(nil),
				"tag":    ours(func(key string, _ int) []string { return []string{key[:13]} }), // 100 keys a tag
				"retag":  ours(func(key string, i int) []string { return []string{key[:12+i%2]} }),
			})
		})
	})
}

// BenchmarkGetManyHits times a batch of 100 keys that are all held, drawn evenly or by
// popularity. The target at 1 Mi entries is four times otter.
func BenchmarkGetManyHits(b *testing.B) {
	const size = 100
	eachOperated(b, func(b *testing.B, o operated) {
		ctx, held := b.Context(), o.keys[:o.size]
		ours := o.xfetch(b, ourOptions{LoadMany: loadAll})
		theirs := o.otter(b, otterOptions{})
		shuffled := slices.Clone(held)
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(held), reflect.Swapper(shuffled))
		copies := func(keys []string) []string { // as a request brings
			var inOrder arena
			return makeKeys(len(keys), func(i int) string { return inOrder.copy(keys[i]) })
		}
		for _, order := range []struct {
			name string
			keys []string
		}{{"even", copies(shuffled)}, {"zipf", copies(zipf(held))}} {
			batch := func(i int) []string { return order.keys[i%(len(order.keys)/size)*size:][:size] }
			b.Run(order.name, func(b *testing.B) {
				raceEach(b, map[string]func(int){
					"xfetch": func(i int) { _, _ = ours.GetMany(ctx, batch(i)) },
					"otter":  func(i int) { _, _ = theirs.BulkGet(ctx, batch(i), otter.BulkLoaderFunc[string, int](loadAll)) },
				})
			})
		}
	})
}
