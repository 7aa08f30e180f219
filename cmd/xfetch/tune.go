package main

import (
	"context"
	"errors"
	"time"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/report"
)

// tuneScenario is a steady state, which is what flags such as --rate describe
// and what a goal of waits and loads is about.
const tuneScenario = "long-tail"

type tuneCmd struct {
	MaxWaited    *share        `placeholder:"PERCENT" help:"Find the cheapest settings with at most this share of reads waiting, such as 0.1%."`
	MaxExtraLoad *share        `placeholder:"PERCENT" help:"Allow at most this many more origin loads than singleflight (default, without --max-waited: 15%, or what the default settings need)."`
	MaxStale     time.Duration `placeholder:"D" help:"Also try serving a value for this long past its expiry, while it is reloaded."`
	ForceTTL     bool          `name:"force-ttl" help:"Print rules whose TTL overrides the origin's lifetimes and its no-cache. Without it, the TTL is for responses that state none."`
	Seeds        int           `default:"3" placeholder:"N" help:"Runs of each setting, for the confidence intervals (default: ${default})."`
	Beta         []float64     `placeholder:"B" help:"Try these values of β, in place of the usual range."`

	simulationFlags `embed:""`
}

// Validate is called by kong.
func (c *tuneCmd) Validate() error {
	if c.Seeds < 1 {
		return errors.New("--seeds must be at least 1")
	}
	return nil
}

func (c *tuneCmd) Run(ctx context.Context, std streams) error {
	return c.run(ctx, std, tuneScenario, c)
}

func (c *tuneCmd) config(w sim.Workload, progress sim.Progress) sim.SweepConfig {
	// A sweep has some eighty runs, and its seeds make up for shorter ones.
	const fewestLives, shortening = 10, 0.4
	w.Lives = min(w.Lives, max(fewestLives, shortening*w.Lives))
	ttls := c.Workload.TTL
	if ttls == nil && w.Log != nil && (w.Recording == nil || w.Recording.FollowsTTL()) {
		ttls = sim.UsualTTLs(w.Log)
	}
	return sim.SweepConfig{
		MaxStale: c.MaxStale, OtherTTLs: ttls,
		Workload: w, ClassicBetas: c.Beta, AdaptiveBetas: c.Beta, Seed: c.Workload.Seed, Seeds: c.Seeds, Progress: progress,
		Goal: sim.Goal{MaxWaited: (*float64)(c.MaxWaited), MaxExtraLoad: (*float64)(c.MaxExtraLoad)},
	}
}

func (c *tuneCmd) check(w sim.Workload) error { return c.config(w, nil).Check() }

func (c *tuneCmd) simulate(ctx context.Context, name string, w sim.Workload, progress sim.Progress) (*report.Report, error) {
	tuning, err := sim.Sweep(ctx, c.config(w, progress))
	if err != nil {
		return nil, err
	}
	result := report.OfSweepOver(name, tuning, report.Paths{Include: c.Replay.Include, Exclude: c.Replay.Exclude})
	result.ForceTTL = c.ForceTTL
	return result, nil
}
