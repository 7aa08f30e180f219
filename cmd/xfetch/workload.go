package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/xfetch/xfetch/sim"
)

// workloadFlags override a scenario's values. Nil leaves one as it is.
type workloadFlags struct {
	Scenario *string       `placeholder:"NAME" help:"What to start from: ${scenarios} (default: ${sim_scenario} for sim, ${tune_scenario} for tune)."`
	Keys     *int          `placeholder:"N" help:"Distinct keys."`
	Rate     *float64      `placeholder:"PER_S" help:"Reads per second, over all keys and instances."`
	Zipf     *float64      `placeholder:"S" help:"The skew of the keys' popularity; 0 makes them equal."`
	Arrivals *sim.Arrivals `placeholder:"KIND" help:"How a key's reads are spaced: poisson, bursty or even."`

	TTL          []time.Duration `name:"ttl" placeholder:"D" help:"The life of a value, such as 30s or 5m (default for a log: 1m). Given 1m,5m, tune chooses settings for the first and compares the others."`
	StaleIfError *time.Duration  `placeholder:"D" help:"How long past expiry a value may stand in for an error."`
	MaxEntries   *int            `placeholder:"N" help:"The bound of each cache; 0 is none."`
	Preload      *bool           `negatable:"" help:"Store every key at the start, which makes a cliff."`
	Instances    *int            `placeholder:"N" help:"Processes, each with a cache of its own."`
	Tier         *sim.Tier       `placeholder:"KIND" help:"What they share: none, shared, or locked (shared, with its lock)."`

	LoadTime  *time.Duration `placeholder:"D" help:"The median load time."`
	LoadSigma *float64       `placeholder:"S" help:"The σ of a key's log-normal load times; 0 makes them equal."`
	KeySigma  *float64       `placeholder:"S" help:"The σ of the keys' own medians."`
	Pool      *int           `placeholder:"N" help:"Loads that the origin serves at once, while the rest queue; 0 is all."`
	Slowdown  *share         `placeholder:"PERCENT" help:"How much slower loads get each time that the calls double beyond the pool."`
	RateLimit *int           `placeholder:"PER_MIN" help:"Calls that the origin takes in each minute, before it refuses the rest; 0 is all."`
	Outage    *stretchFlag   `placeholder:"FROM-TO" help:"The part of the run in which every load fails, such as 30%-40%, or none."`

	Deadline     *time.Duration `placeholder:"D" help:"How long a caller waits before it gives up; 0 is for ever."`
	IgnoreCancel *bool          `negatable:"heed-cancel" help:"Loaders go on when their load is cancelled or times out."`
	Burst        *stretchFlag   `placeholder:"FROM-TO" help:"The part of the run with a burst of new keys, such as 20%-40%, or none."`
	BurstRate    *float64       `placeholder:"PER_S" help:"New keys per second in that burst."`
	Classes      *int           `placeholder:"N" help:"Tenants or routes that share the origin. The burst is all the first one's."`
	HideClasses  *bool          `help:"Count reads by class, but run the cache without Options.Class."`

	Duration *time.Duration `placeholder:"D" help:"Simulated time that is counted."`
	Warmup   *time.Duration `placeholder:"D" help:"Simulated time before that."`
	Seed     uint64         `default:"1" placeholder:"N" help:"The same seed gives the same output (default: ${default})."`
}

func scenarioNames() string {
	var names []string
	for _, s := range sim.Scenarios() {
		names = append(names, s.Name)
	}
	return strings.Join(names, ", ")
}

// check refuses what the simulator would ignore, or take to mean its default.
func (f *workloadFlags) check(replaying bool) error {
	switch {
	case replaying && (f.Scenario != nil || f.Keys != nil || f.Rate != nil || f.Zipf != nil || f.Arrivals != nil):
		return errors.New("--log brings its own traffic, so it cannot go with --scenario, --keys, --rate, --zipf or --arrivals")
	case f.Instances != nil && *f.Instances == 0:
		return errors.New("--instances must be at least 1")
	case f.Classes != nil && *f.Classes == 0:
		return errors.New("--classes must be at least 1")
	case f.Duration != nil && *f.Duration == 0:
		return errors.New("--duration must be more than zero")
	}
	return nil
}

func (f *workloadFlags) applyTo(w sim.Workload) sim.Workload {
	override(&w.Keys, f.Keys)
	override(&w.Rate, f.Rate)
	override(&w.Zipf, f.Zipf)
	override(&w.Arrivals, f.Arrivals)
	if len(f.TTL) > 0 {
		w.TTL = f.TTL[0]
	}
	override(&w.StaleIfError, f.StaleIfError)
	override(&w.MaxEntries, f.MaxEntries)
	override(&w.Preload, f.Preload)
	override(&w.Instances, f.Instances)
	override(&w.Tier, f.Tier)
	override(&w.LoadTime, f.LoadTime)
	override(&w.LoadSigma, f.LoadSigma)
	override(&w.KeySigma, f.KeySigma)
	override(&w.Pool, f.Pool)
	override(&w.RateLimit, f.RateLimit)
	override(&w.Outage, (*sim.Outage)(f.Outage))
	override(&w.Slowdown, (*float64)(f.Slowdown))
	override(&w.Deadline, f.Deadline)
	override(&w.IgnoreCancel, f.IgnoreCancel)
	override(&w.Classes, f.Classes)
	override(&w.HideClasses, f.HideClasses)
	override(&w.Burst.Rate, f.BurstRate)
	if f.Burst != nil {
		w.Burst.From, w.Burst.To = f.Burst.From, f.Burst.To
	}
	override(&w.Duration, f.Duration)
	if f.Warmup != nil {
		w.Warmup, w.WarmupLives = *f.Warmup, 0
	}
	return w
}

func override[T any](field, flag *T) {
	if flag != nil {
		*field = *flag
	}
}

// share is a part of a whole, written as a percentage.
type share float64

// UnmarshalText insists on the sign, since 0.1 could mean 10% or 0.1%.
func (s *share) UnmarshalText(text []byte) error {
	number, signed := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !signed && percent != 0 {
		return fmt.Errorf("expected a percentage with its sign, such as 10%% or 0.1%%, but got %q", text)
	}
	*s = share(percent / 100)
	return nil
}

// stretchFlag is a part of the run.
type stretchFlag struct{ From, To float64 }

func (o *stretchFlag) UnmarshalText(text []byte) error {
	if string(text) == "none" {
		*o = stretchFlag{}
		return nil
	}
	var from, to share
	first, second, _ := strings.Cut(string(text), "-")
	if errors.Join(from.UnmarshalText([]byte(first)), to.UnmarshalText([]byte(second))) != nil || !(from < to && to <= 1) {
		return fmt.Errorf("expected a part of the run, such as 30%%-40%%, or none, but got %q", text)
	}
	*o = stretchFlag{From: float64(from), To: float64(to)}
	return nil
}

// flagNames turns the fields that the simulator's errors name into our flags.
var flagNames = func() *strings.Replacer {
	pairs := []string{") times Instances (", ") times --instances (", "sim: a Warmup ", "a --warmup "}
	for field, flag := range map[string]string{
		"Keys": "keys", "Rate": "rate", "Zipf": "zipf", "Arrivals": "arrivals", "TTL": "ttl",
		"StaleIfError": "stale-if-error", "MaxEntries": "max-entries", "Instances": "instances", "Tier": "tier",
		"LoadTime": "load-time", "LoadSigma": "load-sigma", "KeySigma": "key-sigma", "Pool": "pool", "Preload": "preload",
		"Classes": "classes", "Slowdown": "slowdown", "Deadline": "deadline", "Burst": "burst", "Burst.Rate": "burst-rate",
		"Duration": "duration", "Warmup": "warmup", "Beta": "beta", "Window": "window", "Seeds": "seeds",
		"MaxStale": "max-stale", "MaxWaited": "max-waited", "MaxExtraLoad": "max-extra-load",
	} {
		pairs = append(pairs, "sim: "+field+" ", "--"+flag+" ")
	}
	return strings.NewReplacer(append(pairs, "sim: ", "")...)
}()
