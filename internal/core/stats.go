package core

import (
	"slices"
	"time"

	"github.com/xfetch/xfetch/shard"
)

// Counter names a count. Package xfetch documents each, as a field of its Stats.
type Counter uint8

// The counters.
const (
	ColdMisses Counter = iota
	ExpiredMisses
	EvictedMisses
	InvalidatedMisses
	Hits
	Misses
	Waits
	StaleAnswers
	Backoffs
	Shed
	Loads
	LoadErrors
	EarlyRefreshes
	RefreshesRead
	RefreshesUnread
	Evictions
	Expirations
	counters
)

// missCauses is how many of the first counters add up to Misses.
const missCauses = InvalidatedMisses + 1

// Tally is what one shard, or the whole core, has counted.
type Tally struct {
	Counts               [counters]uint64
	LoadTime, RefreshGap Durations
}

func (t *Tally) count(c Counter) { t.Counts[c]++ }

func (t *Tally) countLoad(took time.Duration, failed bool) {
	t.count(Loads)
	t.LoadTime.observe(took)
	if failed {
		t.count(LoadErrors)
	}
}

// Tally adds up the shards, one after another.
func (c *Core[K, V]) Tally() Tally {
	var total Tally
	total.Counts[Hits] = c.table.Hits()
	c.table.Each(func(s *shard.Shard[K, V]) {
		part := &c.sides[s.ID].tally
		for counter, n := range part.Counts {
			total.Counts[counter] += n
		}
		total.Counts[Evictions] += s.Evictions
		total.Counts[Expirations] += s.Expirations
		total.LoadTime.merge(&part.LoadTime)
		total.RefreshGap.merge(&part.RefreshGap)
	})
	for cause := range missCauses {
		total.Counts[cause] += c.lookupMisses.byCause[cause].Load()
		total.Counts[Misses] += total.Counts[cause]
	}
	return total
}

// Bounds run from a load on the same host to the refresh gap of a long TTL.
var Bounds = [...]time.Duration{
	250 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond,
	250 * time.Millisecond, 500 * time.Millisecond, time.Second, 2500 * time.Millisecond,
	5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute, 5 * time.Minute, 30 * time.Minute,
}

// Durations counts durations by the first of Bounds that holds them. The last bucket has the rest.
type Durations struct {
	Buckets [len(Bounds) + 1]uint64
	Seconds float64 // the sum
}

func (d *Durations) observe(took time.Duration) {
	bucket, _ := slices.BinarySearch(Bounds[:], took)
	d.Buckets[bucket]++
	d.Seconds += took.Seconds()
}

func (d *Durations) merge(other *Durations) {
	d.Seconds += other.Seconds
	for bucket, n := range other.Buckets {
		d.Buckets[bucket] += n
	}
}
