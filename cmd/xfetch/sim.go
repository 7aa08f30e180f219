package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/report"
)

type simCmd struct {
	Beta     *float64       `placeholder:"B" help:"How eagerly xfetch-paper, classic and adaptive refresh (default: 1, or a recorded cache's own)."`
	Window   share          `default:"10%" placeholder:"PERCENT" help:"The last part of the TTL, in which refresh-ahead refreshes (default: ${default})."`
	Strategy []sim.Strategy `enum:"${strategies}" placeholder:"NAME" help:"Run only these, of ${strategies}."`

	simulationFlags `embed:""`
}

// Validate is called by kong.
func (c *simCmd) Validate() error {
	switch {
	case len(c.Workload.TTL) > 1:
		return errors.New("sim takes one --ttl; xfetch tune compares several")
	case c.Beta != nil && *c.Beta == 0:
		return errors.New("--beta must be more than zero")
	case !(c.Window > 0 && c.Window < 1):
		return errors.New("--window must be between 0% and 100%")
	}
	return nil
}

func (c *simCmd) Run(ctx context.Context, std streams) error {
	return c.run(ctx, std, sim.DefaultScenario, c)
}

func (c *simCmd) config(w sim.Workload, progress sim.Progress) sim.Config {
	chosen := slices.DeleteFunc(sim.Strategies(), func(s sim.Strategy) bool { return !slices.Contains(c.Strategy, s) })
	cfg := sim.Config{Workload: w, Strategies: chosen, Window: float64(c.Window), Seed: c.Workload.Seed, Progress: progress}
	override(&cfg.Beta, c.Beta)
	return cfg
}

func (c *simCmd) check(w sim.Workload) error { return c.config(w, nil).Check() }

func (c *simCmd) simulate(ctx context.Context, name string, w sim.Workload, progress sim.Progress) (*report.Report, error) {
	if w.Log != nil {
		clear(w.Log.Keys[min(len(w.Log.Keys), report.SampleKeys):]) // this report names no others, and millions of names slow every garbage collection
	}
	result, err := sim.Run(ctx, c.config(w, progress))
	if err != nil {
		return nil, err
	}
	return report.OfRun(name, result), nil
}

func strategyNames() string {
	var names []string
	for _, s := range sim.Strategies() {
		names = append(names, string(s))
	}
	return strings.Join(names, ", ")
}
