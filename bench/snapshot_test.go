package bench

import (
	"bytes"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// snapshotProfile is a value of about 300 bytes.
type snapshotProfile struct {
	ID      int64
	Name    string
	Email   string
	Created time.Time
	Roles   []string
	Limits  map[string]int
	Avatar  []byte
}

func snapshotProfileOf(i int) snapshotProfile {
	return snapshotProfile{
		ID: int64(i), Name: fmt.Sprint("User ", i), Email: fmt.Sprintf("user%d@example.com", i),
		Created: time.Unix(1.7e9+int64(i), 0).UTC(), Roles: []string{"reader", "billing"},
		Limits: map[string]int{"rps": 100, "burst": i}, Avatar: make([]byte, 200),
	}
}

// BenchmarkSnapshot saves to memory and restores from it. An operation is a whole
// cache. The target for a million small entries is 1 s each way, and no slower than otter.
func BenchmarkSnapshot(b *testing.B) {
	small := func(i int) int64 { return int64(i) }
	b.Run("small/100k", func(b *testing.B) { snapshotCompare(b, 100_000, small) })
	b.Run("small/1M", func(b *testing.B) { snapshotCompare(b, 1_000_000, small) })
	b.Run("struct/20k", func(b *testing.B) { snapshotCompare(b, 20_000, snapshotProfileOf) })
	b.Run("struct/200k", func(b *testing.B) { snapshotCompare(b, 200_000, snapshotProfileOf) })
}

// snapshotCache is what the benchmark needs of either cache.
type snapshotCache[V any] struct {
	set           func(string, V)
	save, restore func(*bytes.Buffer) error
	size          func() int
	close         func()
}

func snapshotXFetch[V any](b *testing.B, n int) snapshotCache[V] {
	c, err := xfetch.New(xfetch.Options[string, V]{TTL: time.Hour, MaxEntries: n})
	require.NoError(b, err)
	return snapshotCache[V]{
		set:     func(key string, v V) { require.NoError(b, c.Set(b.Context(), key, v)) },
		save:    func(buf *bytes.Buffer) error { return c.Save(buf) },
		restore: func(buf *bytes.Buffer) error { return c.Restore(buf) },
		size:    c.Len,
		close:   func() { c.Close() },
	}
}

func snapshotOtter[V any](_ *testing.B, n int) snapshotCache[V] {
	c := otter.Must(&otter.Options[string, V]{MaximumSize: n, ExpiryCalculator: otter.ExpiryWriting[string, V](time.Hour)})
	return snapshotCache[V]{
		set:     func(key string, v V) { c.Set(key, v) },
		save:    func(buf *bytes.Buffer) error { return otter.SaveCacheTo(c, buf) },
		restore: func(buf *bytes.Buffer) error { return otter.LoadCacheFrom(c, buf) },
		size:    c.EstimatedSize,
		close:   func() { c.StopAllGoroutines() },
	}
}

func snapshotCompare[V any](b *testing.B, n int, valueOf func(int) V) {
	b.Run("xfetch", func(b *testing.B) { snapshotMeasure(b, n, valueOf, snapshotXFetch[V]) })
	b.Run("otter", func(b *testing.B) { snapshotMeasure(b, n, valueOf, snapshotOtter[V]) })
}

func snapshotMeasure[V any](b *testing.B, n int, valueOf func(int) V, newCache func(*testing.B, int) snapshotCache[V]) {
	full := newCache(b, n)
	for i := range n {
		full.set(fmt.Sprintf("tenant:%04d:user:%06d", i%1000, i), valueOf(i))
	}
	var saved bytes.Buffer
	require.NoError(b, full.save(&saved))

	b.Run("save", func(b *testing.B) {
		for b.Loop() {
			saved.Reset()
			require.NoError(b, full.save(&saved))
		}
		b.ReportMetric(float64(saved.Len())/float64(n), "bytes/entry")
	})
	full.close()
	full = snapshotCache[V]{} // a process that restores starts with an empty heap

	b.Run("restore", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			runtime.GC()
			empty := newCache(b, n)
			b.StartTimer()
			require.NoError(b, empty.restore(bytes.NewBuffer(saved.Bytes())))
			b.StopTimer()
			require.Equal(b, n, empty.size())
			empty.close()
			b.StartTimer()
		}
	})
}
