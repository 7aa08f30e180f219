package bench

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func liveHeap() float64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func gcSeconds() float64 {
	sample := []metrics.Sample{{Name: "/cpu/classes/gc/total:cpu-seconds"}}
	metrics.Read(sample)
	return sample[0].Value.Float64()
}

// BenchmarkHeap is bytes an entry, without the keys' own bytes, in a full cache of
// 1 Mi that has been evicting. The target is no more than otter's. It also reports
// the processor time of one garbage collection.
func BenchmarkHeap(b *testing.B) {
	keys := makeKeys(2*large, stringKey)
	bytes := map[string]float64{}
	for _, m := range stringMakers[int]() {
		if !selected(m.name) {
			continue
		}
		before := liveHeap()
		c := m.make(b, setup[string, int]{large, time.Hour, constant[string]})
		fill(c, keys, constant[string])
		bytes[m.name] = (liveHeap() - before) / large
		spent := gcSeconds()
		runtime.GC()
		b.ReportMetric((gcSeconds()-spent)*1000, m.name+"-gc-ms")
		c.close()
		runtime.KeepAlive(c)
		time.Sleep(1100 * time.Millisecond) // until its goroutines have let go of it
	}
	runtime.KeepAlive(keys)
	reportCosts(b, "B/entry", bytes)
}
