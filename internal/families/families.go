// Package families lists the metrics of a cache, for each system that exports them.
package families

import (
	"strconv"
	"unicode/utf8"

	"github.com/xfetch/xfetch/xfetch"
)

// Family is one metric of every cache. No key reaches one.
type Family struct {
	Name, Help string   // the name is in Prometheus's style, without the prefix
	Labels     []string // besides the cache's name
	IsCounter  bool

	// Exactly one of these is set.
	Samples   func(*xfetch.Stats) []Sample
	Histogram func(*xfetch.Stats) xfetch.Histogram
}

// Sample is one series of a counter or a gauge.
type Sample struct {
	Value  int64
	Labels []string // a value for each of the family's
}

// All are the families.
var All = []Family{
	counter("hits_total", "Reads of a live value, or of a remembered not-found.",
		func(s *xfetch.Stats) uint64 { return s.Hits }),
	counter("misses_total", "Reads that found no live value.",
		func(s *xfetch.Stats) uint64 { return s.Misses }),
	{
		Name: "miss_causes_total", Help: "Misses, by why the key had no live value. An estimate for keys that left long ago.",
		Labels: []string{"cause"}, IsCounter: true, Samples: missesByCause,
	},
	counter("waits_total", "Misses that waited for a load.",
		func(s *xfetch.Stats) uint64 { return s.Waits }),
	counter("stale_answers_total", "Misses that were given an expired value.",
		func(s *xfetch.Stats) uint64 { return s.StaleAnswers }),
	counter("backoffs_total", "Misses that began no load, because the key was backing off.",
		func(s *xfetch.Stats) uint64 { return s.Backoffs }),
	counter("shed_reads_total", "Misses that the origin had no room for.",
		func(s *xfetch.Stats) uint64 { return s.Shed }),
	counter("loads_total", "Loads from the origin that have ended, for any cause.",
		func(s *xfetch.Stats) uint64 { return s.Loads }),
	counter("load_errors_total", "Loads that failed. Not-founds and private errors are not failures.",
		func(s *xfetch.Stats) uint64 { return s.LoadErrors }),
	counter("early_refreshes_total", "Refreshes begun while the value was still live.",
		func(s *xfetch.Stats) uint64 { return s.EarlyRefreshes }),
	counter("refreshes_read_total", "Early refreshes whose value was given to a read.",
		func(s *xfetch.Stats) uint64 { return s.RefreshesRead }),
	counter("refreshes_unread_total", "Early refreshes whose value left the cache without a read.",
		func(s *xfetch.Stats) uint64 { return s.RefreshesUnread }),
	counter("evictions_total", "Entries removed to make room.",
		func(s *xfetch.Stats) uint64 { return s.Evictions }),
	counter("expirations_total", "Entries released after their expiry and stale windows.",
		func(s *xfetch.Stats) uint64 { return s.Expirations }),
	counter("snapshot_skips_total", "Entries that Save or Restore left out, because they would not have come back equal.",
		func(s *xfetch.Stats) uint64 { return s.SnapshotSkips }),

	gauge("loads_in_flight", "Calls to the origin that are running.",
		func(s *xfetch.Stats) int64 { return int64(s.LoadsInFlight) }),
	gauge("loads_queued", "Loads that wait for a turn at the origin.",
		func(s *xfetch.Stats) int64 { return int64(s.LoadsQueued) }),
	gauge("load_limit", "The limit on calls to the origin at once, or 0 for none.",
		func(s *xfetch.Stats) int64 { return int64(s.LoadLimit) }),
	gauge("congested", "1 while any origin is congested.",
		func(s *xfetch.Stats) int64 { return oneIf(s.Congested) }),
	byCongestedOrigin("origin_load_limit", "The limit on calls at once to an origin that is congested.",
		func(c xfetch.Congestion) int { return c.Limit }),
	byCongestedOrigin("origin_loads_queued", "Loads that wait for a turn at an origin that is congested.",
		func(c xfetch.Congestion) int { return c.Queued }),
	gauge("entries", "Entries in memory.",
		func(s *xfetch.Stats) int64 { return int64(s.Entries) }),
	gauge("size_bytes", "The sum of Options.Size over all entries.",
		func(s *xfetch.Stats) int64 { return s.Bytes }),

	histogram("load_duration_seconds", "How long loads from the origin took.",
		func(s *xfetch.Stats) xfetch.Histogram { return s.LoadTime }),
	histogram("refresh_gap_seconds", "How long before expiry early refreshes began.",
		func(s *xfetch.Stats) xfetch.Histogram { return s.RefreshGap }),

	counter("remote_hits_total", "Loads that were spared, because another node had the value.",
		func(s *xfetch.Stats) uint64 { return s.Remote.Hits }),
	counter("remote_locks_total", "Loads that this node made for the fleet.",
		func(s *xfetch.Stats) uint64 { return s.Remote.Locks }),
	counter("remote_waits_total", "Loads that waited for another node's lock.",
		func(s *xfetch.Stats) uint64 { return s.Remote.Waits }),
	counter("remote_wait_timeouts_total", "Loads that gave up waiting for another node.",
		func(s *xfetch.Stats) uint64 { return s.Remote.WaitTimeouts }),
	counter("remote_bypasses_total", "Loads that did without the shared tier, because of a fault.",
		func(s *xfetch.Stats) uint64 { return s.Remote.Bypasses }),
	counter("remote_errors_total", "Round trips to the shared tier that failed or timed out.",
		func(s *xfetch.Stats) uint64 { return s.Remote.Errors }),
	counter("remote_bad_entries_total", "Entries that were corrupt, too large to share, or refused by a codec.",
		func(s *xfetch.Stats) uint64 { return s.Remote.BadEntries }),
	counter("remote_invalidations_total", "Invalidations received from other nodes.",
		func(s *xfetch.Stats) uint64 { return s.Remote.Invalidations }),
	counter("remote_resubscribes_total", "Times that the subscription was made again.",
		func(s *xfetch.Stats) uint64 { return s.Remote.Resubscribes }),
	gauge("remote_pending_invalidations", "Invalidations that have yet to reach the shared tier.",
		func(s *xfetch.Stats) int64 { return int64(s.Remote.Pending) }),
	gauge("remote_breaker_open", "1 while the shared tier is left alone after faults.",
		func(s *xfetch.Stats) int64 { return oneIf(s.Remote.BreakerOpen) }),
	gauge("remote_subscribed", "1 while other nodes' invalidations are arriving.",
		func(s *xfetch.Stats) int64 { return oneIf(s.Remote.Subscribed) }),
}

func missesByCause(s *xfetch.Stats) []Sample {
	return []Sample{
		{int64(s.ColdMisses), []string{"cold"}}, {int64(s.ExpiredMisses), []string{"expired"}},
		{int64(s.EvictedMisses), []string{"evicted"}}, {int64(s.InvalidatedMisses), []string{"invalidated"}},
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func counter(name, help string, field func(*xfetch.Stats) uint64) Family {
	f := gauge(name, help, func(s *xfetch.Stats) int64 { return int64(field(s)) })
	f.IsCounter = true
	return f
}

func gauge(name, help string, field func(*xfetch.Stats) int64) Family {
	return Family{Name: name, Help: help, Samples: func(s *xfetch.Stats) []Sample { return []Sample{{Value: field(s)}} }}
}

// byCongestedOrigin has a series only while an origin is congested. The scheduler bounds their number.
func byCongestedOrigin(name, help string, field func(xfetch.Congestion) int) Family {
	return Family{Name: name, Help: help, Labels: []string{"origin", "class"}, Samples: func(s *xfetch.Stats) (samples []Sample) {
		for _, c := range s.Congestion() {
			samples = append(samples, Sample{int64(field(c)), []string{asText(c.Origin), asText(c.Class)}})
		}
		return samples
	}}
}

// asText escapes a name that is not UTF-8, which would fail the whole scrape.
func asText(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

func histogram(name, help string, field func(*xfetch.Stats) xfetch.Histogram) Family {
	return Family{Name: name, Help: help, Histogram: field}
}
