package sim

import (
	"context"
	"slices"
)

const (
	boundsTried = 6
	// A bound that is too small makes many loads, which are slow to simulate. Its
	// effect is large, so made-up traffic shows it in a few lives.
	sizingLives = 3
	// A bound is enough if it adds less than this share to the waits and the loads.
	sizingTolerance = 0.02
)

// Sizing is the recommended policy under several values of MaxEntries, on one seed.
type Sizing struct {
	Bounds []Bound // by rising MaxEntries
	// Enough is the smallest of them that does about as well as the largest.
	Enough int
	// Recommended leaves room for twice the keys that Enough holds. It is zero if the
	// run is too short to tell.
	Recommended int
}

// Bound is the outcome under one MaxEntries.
type Bound struct {
	MaxEntries int
	HitRatio   float64 // the share of reads that did not wait
	LoadShare  float64 // origin loads for each read
}

func sizingWorkload(w Workload) *Workload {
	if w.Log == nil && w.Burst.To == w.Burst.From {
		w.Warmup, w.Duration, w.Outage = min(w.Warmup, sizingLives*w.TTL), min(w.Duration, sizingLives*w.TTL), Outage{}
	}
	return &w
}

// roundBounds returns 1, 2, 5, 10 and so on, up to the first that reaches least.
func roundBounds(least int) []int {
	bounds := []int{1, 2, 5}
	for bounds[len(bounds)-1] < least {
		bounds = append(bounds, 10*bounds[len(bounds)-3])
	}
	return bounds[:slices.IndexFunc(bounds, func(n int) bool { return n >= least })+1]
}

func (s *sweeper) tryBounds(ctx context.Context, t *Tuning) error {
	w, best := sizingWorkload(s.workload), t.Recommendation.Point
	// Shards fill unevenly, so a cache evicts a little before it is full.
	needed := best.PeakEntries + best.PeakEntries/2
	if w.MaxEntries > 0 { // the peak is then no guide, and a cache of every key may not fit the memory
		keys := w.Keys * w.sample()
		needed = min(4*min(w.MaxEntries, keys), 2*keys)
	}
	bounds := roundBounds(needed)
	bounds = bounds[max(0, len(bounds)-boundsTried):]
	if w.MaxEntries > 0 {
		bounds = slices.Compact(slices.Sorted(slices.Values(append(bounds, w.MaxEntries))))
	}
	policies := slices.Repeat([]Policy{best.Policy}, len(bounds))
	for i, bound := range bounds {
		policies[i].maxEntries = bound
	}
	trials, err := runTrials(ctx, w, s.keys, policies, s.seeds[:1], s.progress)
	if err != nil {
		return err
	}
	sizing, largest := &t.Sizing, trials[0].results[len(bounds)-1]
	near := func(n, to int64) bool {
		return float64(n-to) <= max(sizingTolerance*float64(to), negligibleWaits*float64(largest.Requests))
	}
	for i, r := range trials[0].results {
		sizing.Bounds = append(sizing.Bounds, Bound{bounds[i], 1 - r.WaitedShare(), float64(r.Loads) / float64(max(1, r.Requests))})
		if sizing.Enough == 0 && near(r.Waited, largest.Waited) && near(r.Loads, largest.Loads) {
			sizing.Enough = bounds[i]
		}
	}
	if !t.Recommendation.TooShort {
		// However few the keys seem to be, so small a cache would save no memory.
		const least = 1000
		sizing.Recommended = slices.Max(roundBounds(max(least, 2*sizing.Enough)))
	}
	return nil
}
