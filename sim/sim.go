// Package sim plays made-up traffic, or an access log, against the cache's own
// engine on a fake clock. [Run] compares ways of handling expiry on identical
// reads, and [Sweep] finds the settings that suit a workload.
//
// The same configuration always gives the same results on one architecture,
// however many cores share the work.
package sim

import (
	"cmp"
	"context"
	"errors"
)

// Progress is told how many reads have been simulated, out of an estimated
// total. Calls come from several goroutines, but one at a time.
type Progress func(done, total int64)

// Config describes one comparison.
type Config struct {
	Workload   Workload
	Strategies []Strategy // nil means all of [Strategies]
	Beta       float64    // for XFetchPaper, Classic and Adaptive; zero means 1, or a recorded cache's own
	Window     float64    // the share of a life in which RefreshAhead refreshes; zero means 0.1
	Seed       uint64
	Progress   Progress // may be nil
}

// Report is the outcome of [Run].
type Report struct {
	Workload Workload // as simulated: Duration and Warmup are filled in
	Seed     uint64
	Input    Input
	Results  []Result // in the order of Config.Strategies
}

// Input describes the reads that every strategy was given, warm-up included.
type Input struct {
	Requests int64
	Keys     int
	Skipped  int // lines of a log that could not be read
}

// Result returns the result of one strategy, or nil if it was not run.
func (r *Report) Result(s Strategy) *Result {
	for i := range r.Results {
		if r.Results[i].Strategy == s {
			return &r.Results[i]
		}
	}
	return nil
}

// Check returns the error that [Run] would refuse the configuration with. It
// names each bad field, or the limit that is passed.
func (cfg Config) Check() error {
	_, _, err := cfg.resolve()
	return err
}

func (cfg Config) resolve() (Workload, []Policy, error) {
	strategies := cfg.Strategies
	if len(strategies) == 0 {
		strategies = Strategies()
	}
	beta := cmp.Or(cfg.Beta, cfg.Workload.ownPolicy().Beta, 1)
	policies := make([]Policy, len(strategies))
	for i, s := range strategies {
		policies[i] = newPolicy(s, beta, cmp.Or(cfg.Window, defaultWindow))
	}
	w, err := cfg.Workload.resolve()
	return w, policies, errors.Join(err, checkPolicies(policies))
}

// Run simulates each strategy on the same reads, on all cores. It refuses a bad
// or absurd configuration before it starts, and stops soon after ctx ends.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	w, policies, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	keys := newPopulation(&w)
	progress := &meter{report: cfg.Progress, total: max(1, w.expectedReads()*int64(len(policies)))}
	trials, err := runTrials(ctx, &w, keys, policies, []uint64{cfg.Seed}, progress)
	if err != nil {
		return nil, err
	}
	progress.add(progress.total)
	results := trials[0].results
	for i := range results {
		results[i].Gaps.fillBins(gapTheory(&w, keys, results[i].Policy))
	}
	return &Report{Workload: w, Seed: cfg.Seed, Input: w.input(trials[0].reads), Results: results}, nil
}
