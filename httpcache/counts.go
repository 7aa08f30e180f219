package httpcache

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/xfetch/xfetch/xfetch"
)

const (
	hitStripes = 32
	// maxLabels bounds the sites and rules that are counted apart. They come from
	// configuration, but reloads can add to them without end.
	maxLabels = 256
)

// label says whose a request is. The zero one is for no site and no rule.
type label struct{ site, rule string }

var otherLabel = label{"(other)", "(other)"}

// counts are of requests, where the engine's are of lookups and loads.
type counts struct {
	unlabelled tally
	labelled   atomic.Pointer[map[label]*tally] // never changed, but replaced under adding
	adding     sync.Mutex
	stripes    atomic.Uint32

	passes   atomic.Uint64 // requests to the origin that were not loads
	failures atomic.Uint64 // failures of the origin that the engine was not told of
}

// tally counts the requests of one label.
type tally struct {
	// Hits are striped, so that cores do not share a cache line.
	hits [hitStripes]struct {
		atomic.Uint64
		_ [120]byte
	}
	others [len(outcomeNames)][len(reasons)]atomic.Uint64
}

func (c *counts) nextStripe() uint32 { return c.stripes.Add(1) % hitStripes }

// count notes how the request was answered.
func (q *pooledLookup) count() {
	t, r := q.cache.counts.of(label{q.route.Site, q.rule.name}), &q.answer.Report
	if r.Outcome == OutcomeHit {
		t.hits[q.stripe].Add(1)
	} else {
		t.others[r.Outcome][r.Reason.number()].Add(1)
	}
}

func (c *counts) byLabel() map[label]*tally {
	if m := c.labelled.Load(); m != nil {
		return *m
	}
	return nil
}

func (c *counts) of(l label) *tally {
	if l == (label{}) {
		return &c.unlabelled
	}
	if t := find(c.byLabel(), l); t != nil {
		return t
	}
	c.adding.Lock()
	defer c.adding.Unlock()
	old := c.byLabel()
	if t := find(old, l); t != nil {
		return t
	}
	if len(old) == maxLabels {
		l = otherLabel
	}
	grown := map[label]*tally{l: new(tally)}
	maps.Copy(grown, old)
	c.labelled.Store(&grown)
	return grown[l]
}

func find(tallies map[label]*tally, l label) *tally {
	if t := tallies[l]; t != nil {
		return t
	}
	return tallies[otherLabel] // which is there only once they are full
}

// each leaves out what has not occurred, apart from hits.
func (t *tally) each(yield func(outcome, reason string, n uint64)) {
	var hits uint64
	for i := range t.hits {
		hits += t.hits[i].Load()
	}
	yield(OutcomeHit.String(), "", hits)
	for o, outcome := range outcomeNames {
		for r, reason := range reasons {
			if n := t.others[o][r].Load(); n > 0 {
				yield(outcome, reason.String(), n)
			}
		}
	}
}

// RequestCountsByLabel is [Cache.RequestCounts] for each [Route.Site] and rule. A rule is named by
// its Host and Path, as in "*.example.com/static/*", and is empty for a request that matched none.
// Past 256 pairs of site and rule, both are "(other)".
func (c *Cache) RequestCountsByLabel(yield func(site, rule, outcome, reason string, n uint64)) {
	c.counts.unlabelled.each(func(outcome, reason string, n uint64) { yield("", "", outcome, reason, n) })
	for l, t := range c.counts.byLabel() {
		t.each(func(outcome, reason string, n uint64) { yield(l.site, l.rule, outcome, reason, n) })
	}
}

// RequestCounts yields the number of requests so far with each outcome and reason.
// Apart from hits, it leaves out those that have not occurred. It has only plain
// types, so that package metrics need not import this one.
func (c *Cache) RequestCounts(yield func(outcome, reason string, n uint64)) {
	var (
		order [][2]string
		sums  = map[[2]string]uint64{}
	)
	c.RequestCountsByLabel(func(_, _, outcome, reason string, n uint64) {
		kind := [2]string{outcome, reason}
		if _, seen := sums[kind]; !seen {
			order = append(order, kind)
		}
		sums[kind] += n
	})
	for _, kind := range order {
		yield(kind[0], kind[1], sums[kind])
	}
}

// Stats returns the cache's counts. Hits, Misses and StaleAnswers count requests.
// Loads and LoadErrors include the requests that were passed to the origin. An error
// is no response, a body that breaks off, or status 500, 502, 503 or 504. The four causes of
// misses count lookups in the store, so they do not add up to Misses.
func (c *Cache) Stats() xfetch.Stats {
	stats := c.engine.Stats()
	stats.Loads += c.counts.passes.Load()
	stats.LoadErrors += c.counts.failures.Load()
	stats.Hits, stats.Misses, stats.StaleAnswers = 0, 0, 0
	c.RequestCounts(func(outcome, _ string, n uint64) {
		switch outcome {
		case OutcomeHit.String():
			stats.Hits += n
		case OutcomeStale.String():
			stats.StaleAnswers += n
			stats.Misses += n
		default:
			stats.Misses += n
		}
	})
	return stats
}
