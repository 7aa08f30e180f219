package xfetch

import (
	"iter"
	"time"

	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
)

// Stats are counts since the cache was made, and its present size. Reads and loads
// are counted by key, so a batch of ten keys counts ten.
type Stats struct {
	Hits         uint64 // reads of a live value, or of a remembered not-found
	Misses       uint64 // all other reads
	Waits        uint64 // misses that waited for a load
	StaleAnswers uint64 // misses that were given an expired value
	Backoffs     uint64 // misses that began no load, because the key was backing off
	Shed         uint64 // misses, and calls of Admit, that the origin had no room for

	// Misses by cause, which add up to Misses. The cache remembers why keys left for about as
	// many keys as it holds, or 8,192 if that is more, and why it evicted twice as many as it
	// holds. A miss of a key that it has forgotten is cold. Those of Lookup are a sample.
	ColdMisses        uint64 // the key had not been held
	ExpiredMisses     uint64 // its value had expired, or was too old for ReloadIfOlder
	EvictedMisses     uint64 // its value had made room for another
	InvalidatedMisses uint64 // its value had been deleted, cleared, or expired by a tag

	Loads          uint64 // loads from the origin that have ended, for any cause
	LoadErrors     uint64 // those that failed; not-founds and private errors are not failures
	EarlyRefreshes uint64 // refreshes begun while the value was still live

	// What became of the values that early refreshes brought. One that is held and has yet to be
	// read is in neither count, nor is a refresh that failed or did not extend the expiry.
	RefreshesRead   uint64 // a read was given it; Lookup and Peek do not count
	RefreshesUnread uint64 // it left the cache first, so its load was wasted

	Evictions   uint64 // entries removed to make room
	Expirations uint64 // entries released after their expiry and stale windows

	SnapshotSkips uint64 // entries that Save or Restore left out, because they would not have come back equal

	LoadsInFlight int // loaders, and calls under Admit, that are running now
	LoadsQueued   int
	LoadLimit     int // MaxConcurrentLoads, or the sum of the limits in Congestion if that is less; 0 for none
	Congested     bool

	congestion *[]sched.Congestion // a pointer keeps Stats comparable

	Entries int
	Bytes   int64 // the sum of Options.Size

	LoadTime   Histogram // of all loads
	RefreshGap Histogram // how long before expiry early refreshes began

	Remote RemoteStats // zero without Options.Remote
}

// Congestion is an origin whose loads are being limited.
type Congestion struct {
	Origin string // a host or upstream of an HTTP cache, and otherwise empty
	Class  string // the busiest of its limited classes, when the congestion began
	Limit  int    // on the running loads of those classes
	Queued int
}

// Congestion returns the origins that are congested, by name.
func (s Stats) Congestion() []Congestion {
	var all []Congestion
	if s.congestion != nil {
		for _, c := range *s.congestion {
			all = append(all, Congestion(c))
		}
	}
	return all
}

// Histogram counts durations in fixed buckets.
type Histogram struct {
	Count   uint64  // the number of durations
	Seconds float64 // their sum

	upTo [len(core.Bounds)]uint64
}

func newHistogram(d *core.Durations) Histogram {
	h := Histogram{Seconds: d.Seconds}
	for bucket, n := range d.Buckets {
		h.Count += n
		if bucket < len(h.upTo) {
			h.upTo[bucket] = h.Count
		}
	}
	return h
}

// Buckets yields rising upper bounds, each with the number of durations up to it.
func (h Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		for bucket, bound := range core.Bounds {
			if !yield(bound, h.upTo[bucket]) {
				return
			}
		}
	}
}

// Stats returns the cache's counts. They are exact, but while the cache is in use
// they are not all from the same instant.
func (c *Cache[K, V]) Stats() Stats {
	tally := c.core.Tally()
	n, origin := &tally.Counts, c.engine.Sched.State()
	stats := Stats{
		Hits: n[core.Hits], Misses: n[core.Misses], Waits: n[core.Waits], StaleAnswers: n[core.StaleAnswers], Backoffs: n[core.Backoffs],
		ColdMisses: n[core.ColdMisses], ExpiredMisses: n[core.ExpiredMisses], EvictedMisses: n[core.EvictedMisses], InvalidatedMisses: n[core.InvalidatedMisses],
		RefreshesRead: n[core.RefreshesRead], RefreshesUnread: n[core.RefreshesUnread],
		Loads: n[core.Loads], LoadErrors: n[core.LoadErrors], EarlyRefreshes: n[core.EarlyRefreshes],
		Shed:          n[core.Shed] + c.engine.ShedCalls(),
		LoadsInFlight: origin.Running, LoadsQueued: origin.Queued, LoadLimit: origin.Limit, Congested: len(origin.Congested) > 0,
		Evictions: n[core.Evictions], Expirations: n[core.Expirations],
		SnapshotSkips: c.snapshotSkips.Load(),
		Entries:       c.core.Len(), Bytes: c.core.Bytes(),
		LoadTime: newHistogram(&tally.LoadTime), RefreshGap: newHistogram(&tally.RefreshGap),
	}
	if stats.Congested {
		stats.congestion = &origin.Congested
	}
	if c.fleet != nil {
		stats.Remote = c.remoteStats()
	}
	return stats
}
