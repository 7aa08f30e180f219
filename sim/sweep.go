package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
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
	Seed          uint64    // the first of consecutive seeds
	Seeds         int       // zero means 3
	Goal          Goal
	Progress      Progress // may be nil
}

// Tuning is the outcome of [Sweep].
type Tuning struct {
	Workload Workload // as simulated: Duration and Warmup are filled in
	Seed     uint64
	Seeds    int
	Input    Input // of the first seed

	Baseline Point   // Singleflight, which extra load is measured against
	Points   []Point // Classic, Adaptive and RefreshAhead, each by rising setting

	Recommendation Recommendation
	AtRisk         []KeyRisk // the ten keys with the largest pile-up, the largest first
}

// Point is one policy, over all seeds.
type Point struct {
	Policy
	Waited Estimate // the share of reads that waited, from 0 to 1
	// ExtraLoad is origin loads over the baseline's on the same seed, less 1. With
	// made-up traffic, a load at either end of the run counts for the part of its
	// life that falls inside: over a few lives, whole loads would hide the cost.
	ExtraLoad   Estimate
	Loads       Estimate
	PeakLoads   Estimate // per PeakWindow
	GapSeconds  Estimate // how long before expiry refreshes began, on average
	PeakEntries int
}

// Estimate is a mean over seeds, with its 95% confidence interval. From one seed,
// all three are the same.
type Estimate struct{ Mean, Low, High float64 }

// Curve returns the points of one strategy.
func (t *Tuning) Curve(s Strategy) []Point {
	return slices.DeleteFunc(slices.Clone(t.Points), func(p Point) bool { return p.Strategy != s })
}

// Check returns the error that [Sweep] would refuse the configuration with. It
// names each bad field, or the limit that is passed.
func (cfg SweepConfig) Check() error {
	_, _, err := cfg.resolve()
	return err
}

func (cfg SweepConfig) seeds() int { return cmp.Or(cfg.Seeds, defaultSeeds) }

func (cfg SweepConfig) resolve() (Workload, []Policy, error) {
	policies, count := cfg.policies(), cfg.seeds()
	w, err := cfg.Workload.resolve()
	if err := errors.Join(err, checkPolicies(policies), cfg.Goal.check()); err != nil {
		return w, nil, err
	}
	if count < 0 || count > maxRuns/len(policies) {
		return w, nil, fmt.Errorf("sim: Seeds must be between 1 and %d, not %d: the limit is %d runs, and there are %d settings",
			maxRuns/len(policies), count, maxRuns, len(policies))
	}
	if reads := w.expectedReads() * int64(count*len(policies)); reads > maxSweepReads {
		return w, nil, fmt.Errorf("sim: %d settings on %d seeds are %.3g reads, and the limit is %d: lower the seeds, the rate or the duration",
			len(policies), count, float64(reads), maxSweepReads)
	}
	return w, policies, nil
}

// Sweep simulates a range of settings over several seeds, and recommends one. It
// refuses a bad or absurd configuration before it starts, and stops soon after
// ctx ends.
func Sweep(ctx context.Context, cfg SweepConfig) (*Tuning, error) {
	w, policies, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	seeds := make([]uint64, cfg.seeds())
	for i := range seeds {
		seeds[i] = cfg.Seed + uint64(i)
	}
	keys := newPopulation(&w)
	trials, err := runTrials(ctx, &w, keys, policies, seeds, cfg.Progress)
	if err != nil {
		return nil, err
	}

	t := &Tuning{Workload: w, Seed: cfg.Seed, Seeds: len(seeds), Input: w.input(trials[0].reads), Baseline: newPoint(&w, trials, 0)}
	for i := 1; i < len(policies); i++ {
		t.Points = append(t.Points, newPoint(&w, trials, i))
	}
	t.Recommendation, t.AtRisk = t.Recommend(cfg.Goal), keysAtRisk(&w, keys, keysListed)
	return t, nil
}

// policies lists what to run, with the baseline first.
func (cfg SweepConfig) policies() []Policy {
	policies := []Policy{{Strategy: Singleflight}}
	add := func(s Strategy, settings []float64, defaults ...float64) {
		if settings == nil {
			settings = defaults
		}
		for _, setting := range slices.Compact(slices.Sorted(slices.Values(settings))) {
			policies = append(policies, newPolicy(s, setting, setting))
		}
	}
	add(Classic, cfg.ClassicBetas, 0.5, 1, 2, 4, 8, 16)
	add(Adaptive, cfg.AdaptiveBetas, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3)
	add(RefreshAhead, cfg.Windows, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3)
	return policies
}

func newPoint(w *Workload, trials []trial, policy int) Point {
	extraLoad := func(r, baseline *Result) float64 {
		if w.Log != nil {
			return float64(r.Loads-baseline.Loads) / float64(max(1, baseline.Loads))
		}
		return (r.spent - baseline.spent) / max(1, baseline.spent)
	}
	over := func(floor float64, measure func(r, baseline *Result) float64) Estimate {
		samples := make([]float64, len(trials))
		for i, t := range trials {
			samples[i] = measure(&t.results[policy], &t.results[0])
		}
		return estimate(samples, floor)
	}
	p := Point{
		Policy:     trials[0].results[policy].Policy,
		Waited:     over(0, func(r, _ *Result) float64 { return r.WaitedShare() }),
		ExtraLoad:  over(-1, extraLoad),
		Loads:      over(0, func(r, _ *Result) float64 { return float64(r.Loads) }),
		PeakLoads:  over(0, func(r, _ *Result) float64 { return float64(r.PeakLoads) }),
		GapSeconds: over(0, func(r, _ *Result) float64 { return r.Gaps.Mean.Seconds() }),
	}
	p.Waited.High = min(1, p.Waited.High)
	for _, t := range trials {
		p.PeakEntries = max(p.PeakEntries, t.results[policy].PeakEntries)
	}
	return p
}

// estimate uses Student's t, since seeds are few. The quantity is never below floor.
func estimate(samples []float64, floor float64) Estimate {
	if len(samples) == 1 {
		return Estimate{samples[0], samples[0], samples[0]}
	}
	n := float64(len(samples))
	mean, deviation := stat.MeanStdDev(samples, nil)
	margin := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(0.975) * deviation / math.Sqrt(n)
	return Estimate{mean, max(floor, mean-margin), mean + margin}
}
