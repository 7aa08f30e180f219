package sim

import (
	"math"
	"time"
)

// waitShift keeps a float32's exponent and six bits of its fraction, so that the
// middle of a bucket is within 0.8% of all that it holds.
const waitShift = 23 - 6

// waitHistogram counts waits in buckets that widen with the wait.
type waitHistogram struct {
	buckets           []int64
	count             int64
	sum               float64
	shortest, longest time.Duration
}

func (h *waitHistogram) add(wait time.Duration, reads int64) {
	i := int((math.Float32bits(float32(max(1, wait))) - math.Float32bits(1)) >> waitShift)
	if i >= len(h.buckets) {
		h.buckets = append(h.buckets, make([]int64, i+1-len(h.buckets))...)
	}
	h.buckets[i] += reads
	if h.count += reads; h.count == reads {
		h.shortest = wait
	}
	h.sum += float64(wait) * float64(reads)
	h.shortest, h.longest = min(h.shortest, wait), max(h.longest, wait)
}

// percentiles describes a number of reads, of which those not added took no time.
func (h *waitHistogram) percentiles(reads int64) Percentiles {
	if h.count == 0 {
		return Percentiles{}
	}
	at := func(perMille int64) time.Duration {
		return h.ranked(ceilDiv(reads*perMille, 1000) - (reads - h.count))
	}
	return Percentiles{
		Mean: time.Duration(h.sum / float64(reads)),
		P50:  at(500), P90: at(900), P99: at(990), P999: at(999), Max: h.longest,
	}
}

// ranked returns the wait of that rank, where the shortest has rank 1.
func (h *waitHistogram) ranked(rank int64) time.Duration {
	if rank < 1 {
		return 0
	}
	i := 0
	for ; rank > h.buckets[i]; i++ {
		rank -= h.buckets[i]
	}
	middle := math.Float32frombits(math.Float32bits(1) + uint32(i)<<waitShift + 1<<(waitShift-1))
	return min(max(time.Duration(middle), h.shortest), h.longest)
}
