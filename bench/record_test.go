package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// BenchmarkRecordedHit sets a cache that is being recorded beside one that is not. The target is 1.5 times.
func BenchmarkRecordedHit(b *testing.B) {
	for _, n := range []int{1, small, large} {
		recordedHits(b, uuids, n)
		recordedHits(b, integers, n)
	}
}

func recordedHits[K comparable](b *testing.B, kind keyKind[K], n int) {
	b.Run(fmt.Sprintf("%s/keys=%d", kind.name, n), func(b *testing.B) {
		keys := makeKeys(n, kind.key)
		sequence := make([]K, sequenceLen)
		for i := range sequence {
			sequence[i] = kind.key(rand.IntN(n))
		}
		var lanes [2]lane
		for i := range lanes {
			c, err := xfetch.New(xfetch.Options[K, int]{TTL: time.Hour, MaxEntries: roomFor(n)})
			require.NoError(b, err)
			b.Cleanup(func() { _ = c.Close() })
			for _, key := range keys {
				require.NoError(b, c.Set(b.Context(), key, 1))
			}
			if i == 1 {
				go func() { _ = c.Record(b.Context(), io.Discard) }() // it ends with the benchmark
			}
			lanes[i] = lane{settle: func() {}, run: func(first int) {
				for _, key := range sequence[first%(sequenceLen-stride):][:stride] {
					_, _ = c.Get(context.Background(), key)
				}
			}}
		}
		// The recorder keeps more at first, until it has found the sample that fits its budget.
		for start := time.Now(); time.Since(start) < time.Second; {
			warm(lanes[1])
		}
		for _, goroutines := range []int{1, 2} {
			var next [2]int
			var ratios []float64
			for range *rounds {
				plain := takeTurn(lanes[0], goroutines, &next[0])
				ratios = append(ratios, takeTurn(lanes[1], goroutines, &next[1])/plain)
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], fmt.Sprintf("x-plain-on-%d", goroutines))
		}
		b.ReportMetric(0, "ns/op")
	})
}
