package core

import (
	"iter"
	"slices"
	"time"

	"github.com/xfetch/xfetch/internal/tier"
	"github.com/xfetch/xfetch/shard"
)

// Stats is documented where package xfetch exports it.
type Stats struct {
	Hits, Misses, Waits, StaleAnswers, Backoffs uint64
	Loads, LoadErrors, EarlyRefreshes           uint64
	Evictions, Expirations                      uint64
	Entries                                     int
	Bytes                                       int64
	LoadTime, RefreshGap                        Histogram
	Remote                                      tier.Stats // left to the driver
}

func (s *Stats) countLoad(took time.Duration, failed bool) {
	s.Loads++
	s.LoadTime.observe(took)
	if failed {
		s.LoadErrors++
	}
}

// Stats adds up the shards, one after another.
func (c *Core[K, V]) Stats() Stats {
	total := Stats{Hits: c.table.Hits(), Entries: c.table.Len(), Bytes: c.table.Bytes()}
	c.table.Each(func(s *shard.Shard[K, V]) {
		part := &c.sides[s.ID].stats
		total.Misses += part.Misses
		total.Waits += part.Waits
		total.StaleAnswers += part.StaleAnswers
		total.Backoffs += part.Backoffs
		total.Loads += part.Loads
		total.LoadErrors += part.LoadErrors
		total.EarlyRefreshes += part.EarlyRefreshes
		total.Evictions += s.Evictions
		total.Expirations += s.Expirations
		total.LoadTime.merge(&part.LoadTime)
		total.RefreshGap.merge(&part.RefreshGap)
	})
	return total
}

// bounds run from a load on the same host to the refresh gap of a long TTL.
var bounds = [...]time.Duration{
	250 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond,
	250 * time.Millisecond, 500 * time.Millisecond, time.Second, 2500 * time.Millisecond,
	5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute, 5 * time.Minute, 30 * time.Minute,
}

// Histogram counts durations in fixed buckets.
type Histogram struct {
	Count   uint64
	Seconds float64 // the sum of all durations
	buckets [len(bounds)]uint64
}

// Buckets yields rising upper bounds, each with the number of durations up to it.
func (h Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		var upTo uint64
		for i, bound := range bounds {
			if upTo += h.buckets[i]; !yield(bound, upTo) {
				return
			}
		}
	}
}

func (h *Histogram) observe(d time.Duration) {
	h.Count++
	h.Seconds += d.Seconds()
	if i, _ := slices.BinarySearch(bounds[:], d); i < len(bounds) {
		h.buckets[i]++
	}
}

func (h *Histogram) merge(other *Histogram) {
	h.Count += other.Count
	h.Seconds += other.Seconds
	for i, n := range other.buckets {
		h.buckets[i] += n
	}
}
