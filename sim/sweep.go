package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	defaultSeeds = 3
	keysListed   = 10
)

// SweepConfig describes a search for settings. A nil list means a default range.
type SweepConfig struct {
	Workload      Workload
	ClassicBetas  []float64
	AdaptiveBetas []float64
	Windows       []float64 // of RefreshAhead, as shares of the TTL
	Idles         []float64 // of KeepWarm, in TTLs

	// MaxStale, if positive, also tries a StaleWhileRevalidate of that length.
	MaxStale time.Duration
	// OtherTTLs are compared with the workload's, for which the settings are chosen.
	// Nil means none.
	OtherTTLs []time.Duration

	Seed     uint64 // the first of consecutive seeds
	Seeds    int    // zero means 3
	Goal     Goal
	Progress Progress // may be nil
}

// Tuning is the outcome of [Sweep].
type Tuning struct {
	Workload Workload // as simulated: Duration and Warmup are filled in
	Seed     uint64
	Seeds    int
	Input    Input // of the first seed

	Baseline Point // Singleflight, which extra load is measured against
	// Points are Classic, Adaptive, then SWR and Adaptive with MaxStale, then
	// RefreshAhead and KeepWarm, each by rising setting.
	Points []Point

	Recommendation Recommendation
	Matches        []Match    // of the other ways of refreshing early
	TTLs           []TTLPoint // by rising TTL, the workload's included; nil if it is the only one
	Sizing         Sizing
	Routes         []Route   // of a log, the busiest first
	AtRisk         []KeyRisk // the ten keys with the largest pile-up, the largest first
}

// DefaultPolicy is what a cache does if its options say nothing.
func DefaultPolicy() Policy { return Policy{Strategy: Adaptive, Beta: 1} }

// Curve returns the points of one strategy, without stale answers.
func (t *Tuning) Curve(s Strategy) []Point { return t.StaleCurve(s, 0) }

// StaleCurve returns the points of one strategy with one StaleWhileRevalidate.
func (t *Tuning) StaleCurve(s Strategy, stale time.Duration) []Point {
	return slices.DeleteFunc(slices.Clone(t.Points), func(p Point) bool { return p.Strategy != s || p.Stale != stale })
}

// Point returns the point of a policy, if that was run.
func (t *Tuning) Point(policy Policy) (Point, bool) {
	for _, p := range t.Offered() {
		if p.Policy == policy {
			return p, true
		}
	}
	return Point{}, false
}

// Offered returns the points that the cache has options for, the baseline first.
func (t *Tuning) Offered() []Point {
	return slices.DeleteFunc(append([]Point{t.Baseline}, t.Points...), func(p Point) bool { return slices.Contains(rivals, p.Strategy) })
}

// Check returns the error that [Sweep] would refuse the configuration with. It
// names each bad field, or the limit that is passed.
func (cfg SweepConfig) Check() error {
	_, err := cfg.plan()
	return err
}

// sweeper runs the stages of one sweep. Each after the first depends on the recommendation.
type sweeper struct {
	workload  Workload
	otherTTLs []Workload
	policies  []Policy // the baseline first
	seeds     []uint64

	keys     *population
	progress *meter
	trials   []trial // of policies
}

func (cfg SweepConfig) plan() (*sweeper, error) {
	w, err := cfg.Workload.resolve()
	s, seeds := &sweeper{workload: w, policies: cfg.policies()}, cmp.Or(cfg.Seeds, defaultSeeds)
	if cfg.MaxStale < 0 || cfg.MaxStale > MaxDuration {
		err = errors.Join(err, fmt.Errorf("sim: MaxStale must be between 0 and 10 years, not %v", cfg.MaxStale))
	}
	if err := errors.Join(err, checkPolicies(s.policies), cfg.Goal.check()); err != nil {
		return nil, err
	}
	settings := len(s.policies) + len(rivals) + policiesPerTTL*len(cfg.OtherTTLs)
	if seeds < 0 || seeds > maxRuns/settings {
		return nil, fmt.Errorf("sim: Seeds must be between 1 and %d, not %d: the limit is %d runs, and there are %d settings",
			maxRuns/settings, seeds, maxRuns, settings)
	}
	if s.otherTTLs, err = cfg.otherWorkloads(w); err != nil {
		return nil, err
	}
	reads := w.expectedReads() * int64(len(s.policies)+len(rivals))
	for _, other := range s.otherTTLs {
		reads += other.expectedReads() * policiesPerTTL
	}
	reads *= int64(seeds)
	if reads > maxSweepReads {
		return nil, fmt.Errorf("sim: %d settings on %d seeds are %.3g reads, and the limit is %d: lower the seeds, the rate or the duration",
			settings, seeds, float64(reads), maxSweepReads)
	}
	for i := range seeds {
		s.seeds = append(s.seeds, cfg.Seed+uint64(i))
	}
	s.progress = &meter{report: cfg.Progress, total: max(1, reads+sizingWorkload(w).expectedReads()*boundsTried)}
	return s, nil
}

// policies lists what to run first, beginning with the baseline.
func (cfg SweepConfig) policies() []Policy {
	policies := []Policy{{Strategy: Singleflight}}
	add := func(like Policy, settings []float64, defaults ...float64) {
		if settings == nil {
			settings = defaults
		}
		if own := cfg.Workload.ownPolicy(); like == (Policy{Strategy: own.Strategy}) {
			settings = append(slices.Clip(settings), own.Beta)
		}
		for _, setting := range slices.Compact(slices.Sorted(slices.Values(settings))) {
			policies = append(policies, like.with(setting))
		}
	}
	betas := []float64{0.25, 0.5, 0.75, 1, 1.5, 2, 3}
	add(Policy{Strategy: Classic}, cfg.ClassicBetas, 1, 4, 16)
	add(Policy{Strategy: Adaptive}, cfg.AdaptiveBetas, betas...)
	if cfg.MaxStale > 0 {
		policies = append(policies, Policy{Strategy: SWR, Stale: cfg.MaxStale})
		add(Policy{Strategy: Adaptive, Stale: cfg.MaxStale}, cfg.AdaptiveBetas, betas...)
	}
	add(Policy{Strategy: RefreshAhead}, cfg.Windows, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8)
	add(Policy{Strategy: KeepWarm}, cfg.Idles, 0.03, 0.15, 0.5, 0.95, 2) // at 1, even a key that is read once is refreshed
	return policies
}

// Sweep simulates a range of settings over several seeds, and recommends one. It
// refuses a bad or absurd configuration before it starts, and stops soon after
// ctx ends.
func Sweep(ctx context.Context, cfg SweepConfig) (*Tuning, error) {
	s, err := cfg.plan()
	if err != nil {
		return nil, err
	}
	w := &s.workload
	s.keys = newPopulation(w)
	if w.Log != nil {
		s.keys.routes, s.keys.routeOf = findRoutes(w)
	}
	timeKeepWarm(s.policies, w, s.keys)
	if s.trials, err = runTrials(ctx, w, s.keys, s.policies, s.seeds, s.progress); err != nil {
		return nil, err
	}
	t := &Tuning{Workload: *w, Seed: cfg.Seed, Seeds: len(s.seeds), Input: w.input(s.trials[0].reads), Baseline: newPoint(w, s.trials, 0)}
	for i := 1; i < len(s.policies); i++ {
		t.Points = append(t.Points, newPoint(w, s.trials, i))
	}
	t.Recommendation = t.Recommend(cfg.Goal)
	for _, stage := range []func(context.Context, *Tuning) error{s.matchRivals, s.compareTTLs, s.tryBounds} {
		if err := stage(ctx, t); err != nil {
			return nil, err
		}
	}
	s.progress.add(s.progress.total)
	t.Recommendation.Options = t.Options(t.Recommendation.Point) // now with the bound
	t.Routes, t.AtRisk = s.routes(t), keysAtRisk(w, s.keys, keysListed)
	return t, nil
}
