package sim

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/xfetch/xfetch/sim/accesslog"
)

// MaxDuration is the most time that can be simulated, warm-up included.
const MaxDuration = 10 * 365 * 24 * time.Hour

// Limits on a simulation. Past them it would run for hours or fill the memory.
const (
	maxReads            = 1_000_000_000 // in one run, warm-up included
	maxKeys             = 10_000_000    // made-up or preloaded keys, times instances
	maxInstances        = 1000
	maxClasses          = 8             // each has a panel in the report
	maxRuns             = 10_000        // settings times seeds, in a sweep
	maxSweepReads int64 = 30 * maxReads // over all of its runs

	maxZipf     = 10
	maxSigma    = 5
	maxSlowdown = 10
)

// resolve checks the workload and fills in what it leaves open.
func (w Workload) resolve() (Workload, error) {
	w.Arrivals, w.Tier = cmp.Or(w.Arrivals, Poisson), cmp.Or(w.Tier, NoTier)
	w.Instances = cmp.Or(w.Instances, 1)
	if err := w.checkFields(); err != nil {
		return w, err
	}
	warmup := cmp.Or(float64(w.Warmup), w.WarmupLives*float64(w.TTL))
	duration := cmp.Or(float64(w.Duration), cmp.Or(w.Lives, 10)*float64(w.TTL))
	if w.Log != nil {
		span := float64(logSpan(w.Log))
		if w.Warmup == 0 && span < 4*warmup {
			warmup, w.WarmupLives = 0, 0
		}
		if warmup >= span {
			return w, fmt.Errorf("sim: a Warmup of %v leaves nothing of a log of %v", w.Warmup, logSpan(w.Log))
		}
		duration = min(cmp.Or(float64(w.Duration), span), span-warmup)
		w.Keys, w.Rate = len(w.Log.Keys), float64(len(w.Log.Requests))/max(1, span/float64(time.Second))
		if w.Recording != nil {
			w.Rate = w.Recording.between(0, time.Duration(span)).Reads / max(1, span/float64(time.Second))
		}
	}
	seconds := (warmup + duration) / float64(time.Second)
	if reads := w.Rate * seconds; w.Log == nil && reads > maxReads {
		return w, fmt.Errorf("sim: %g reads/s for %.6g s, warm-up included, is %.3g reads, and the limit is %d: lower the rate, the duration or the TTL",
			w.Rate, seconds, reads, maxReads)
	}
	if keys := w.Burst.reads(duration / float64(time.Second)); keys > maxKeys {
		return w, fmt.Errorf("sim: Burst.Rate of %g/s brings %.3g new keys, and the limit is %d", w.Burst.Rate, keys, maxKeys)
	}
	if seconds > MaxDuration.Seconds() {
		return w, fmt.Errorf("sim: %.3g s of simulated time, warm-up included, is over the limit of 10 years", seconds)
	}
	w.Warmup, w.Duration = time.Duration(warmup), max(1, time.Duration(math.Ceil(duration)))
	return w, nil
}

func (w *Workload) checkFields() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf("sim: "+format, args...))
		}
	}
	within := func(name string, value, limit float64) {
		require(value >= 0 && value <= limit, "%s must be between 0 and %v, not %v", name, limit, value)
	}
	span := func(name string, d time.Duration) {
		require(d >= 0, "%s must not be negative, but is %v", name, d)
		require(d <= MaxDuration, "%s of %v is over the limit of 10 years", name, d)
	}
	require(w.Instances > 0 && w.Instances <= maxInstances, "Instances must be between 1 and the limit of %d, not %d", maxInstances, w.Instances)
	if w.Log == nil {
		require(w.Keys > 0, "Keys must be positive, not %d", w.Keys)
		require(w.Keys <= maxKeys/max(1, w.Instances), "Keys (%d) times Instances (%d) is over the limit of %d", w.Keys, w.Instances, maxKeys)
		require(w.Rate > 0, "Rate must be positive, not %v", w.Rate)
		within("Zipf", w.Zipf, maxZipf)
	} else {
		require(len(w.Log.Requests) > 0, "Log has no requests")
		require(inOrder(w.Log), "Log must have its requests in order of time from zero, each with one of its Keys")
		require(!w.Preload || len(w.Log.Keys) <= maxKeys/max(1, w.Instances),
			"Preload of the log's keys (%d) times Instances (%d) is over the limit of %d", len(w.Log.Keys), w.Instances, maxKeys)
	}
	require(w.Recording == nil || w.Log != nil && len(w.Log.Requests) == len(w.Recording.reads) && len(w.Log.Keys) == len(w.Recording.keys),
		"Recording must go with its own Log")
	require(slices.Contains([]Arrivals{Poisson, Bursty, Even}, w.Arrivals), "Arrivals must be poisson, bursty or even, not %q", w.Arrivals)
	require(slices.Contains([]Tier{NoTier, SharedTier, LockedTier}, w.Tier), "Tier must be none, shared or locked, not %q", w.Tier)
	require(w.TTL != 0, "TTL must be positive")
	require(w.LoadTime != 0, "LoadTime must be positive")
	span("TTL", w.TTL)
	span("LoadTime", w.LoadTime)
	span("MaxLoadTime", w.MaxLoadTime)
	span("StaleIfError", w.StaleIfError)
	span("Deadline", w.Deadline)
	span("Duration", w.Duration)
	span("Warmup", w.Warmup)
	within("LoadSigma", w.LoadSigma, maxSigma)
	within("KeySigma", w.KeySigma, maxSigma)
	within("Lives", w.Lives, maxReads)
	within("WarmupLives", w.WarmupLives, maxReads)
	within("Outage.To", w.Outage.To, 1)
	within("Outage.From", w.Outage.From, max(0, w.Outage.To))
	within("Burst.To", w.Burst.To, 1)
	within("Burst.From", w.Burst.From, max(0, w.Burst.To))
	within("Burst.Rate", w.Burst.Rate, maxReads)
	require(w.Burst.To == w.Burst.From || w.Burst.Rate != 0, "Burst.Rate must be positive, for the burst to have reads")
	require(w.Burst.To == w.Burst.From || w.Log == nil, "Burst cannot go with a log, which brings its own traffic")
	require(w.Classes >= 0 && w.Classes <= maxClasses, "Classes must be between 1 and the limit of %d, not %d", maxClasses, w.Classes)
	require(w.Classes <= 1 || w.Log == nil, "Classes cannot go with a log, whose keys are not dealt out")
	within("Slowdown", w.Slowdown, maxSlowdown)
	require(w.MaxEntries >= 0, "MaxEntries must not be negative, but is %d", w.MaxEntries)
	require(w.RateLimit >= 0, "RateLimit must not be negative, but is %d", w.RateLimit)
	require(w.Pool >= 0, "Pool must not be negative, but is %d", w.Pool)
	return errors.Join(errs...)
}

func inOrder(log *accesslog.Log) bool {
	var last time.Duration
	for _, r := range log.Requests {
		if r.At < last || r.At == math.MaxInt64 || int64(r.Key) >= int64(len(log.Keys)) {
			return false
		}
		last = r.At
	}
	return true
}

// logSpan runs to just past the last request, with room for a float's rounding.
func logSpan(log *accesslog.Log) time.Duration {
	return log.Requests[len(log.Requests)-1].At + time.Microsecond
}
