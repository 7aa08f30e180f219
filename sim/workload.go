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

// Limits on a simulation. Past them it would run for hours or fill the memory.
const (
	MaxReads            = 1_000_000_000 // in one run, warm-up included
	MaxKeys             = 10_000_000    // made-up keys, times instances
	MaxInstances        = 1000
	MaxRuns             = 10_000        // settings times seeds, in a sweep
	MaxSweepReads int64 = 30 * MaxReads // over all of its runs
	MaxDuration         = 10 * 365 * 24 * time.Hour

	maxZipf  = 10
	maxSigma = 5
)

// Arrivals is how the reads of each key are spaced.
type Arrivals string

const (
	// Poisson reads are independent of each other.
	Poisson Arrivals = "poisson"
	// Bursty reads of a key come in runs, of 8 reads 20 ms apart on average.
	Bursty Arrivals = "bursty"
	// Even reads of a key come at a fixed interval, as from a poller.
	Even Arrivals = "even"
)

// Tier is what instances share.
type Tier string

const (
	// NoTier leaves each instance to load for itself.
	NoTier Tier = "none"
	// SharedTier lets an instance adopt a newer value that another has loaded.
	SharedTier Tier = "shared"
	// LockedTier also lets only one instance load a key at a time. Strategies
	// without coalescing ignore the lock.
	LockedTier Tier = "locked"
)

// Workload is the traffic, the caches and the origin. Start from a [Scenario],
// or from [Replay], and change what differs.
type Workload struct {
	Keys     int
	Rate     float64  // reads per second, over all keys and instances
	Zipf     float64  // the exponent of the keys' popularity; zero makes them equal
	Arrivals Arrivals // empty means Poisson

	// Log replaces the four fields above. Its response times are the load times;
	// LoadTime and LoadSigma serve for requests that have none.
	Log *accesslog.Log

	TTL          time.Duration
	StaleIfError time.Duration // for every strategy
	MaxEntries   int           // of each instance; zero means no bound
	Preload      bool          // every key is stored at time zero, which makes a cliff
	Instances    int           // each read goes to one at random; zero means 1
	Tier         Tier          // empty means NoTier

	LoadTime    time.Duration // the median; load times are log-normal
	LoadSigma   float64       // the σ of one key's load times
	KeySigma    float64       // the σ of the keys' own medians around LoadTime
	MaxLoadTime time.Duration // caps a key's median, though not below LoadTime; zero means no cap
	Pool        int           // loads that the origin serves at once, while the rest queue; zero means all
	Outage      Outage

	// Duration is the time that is counted, after the warm-up. Zero means Lives
	// times the TTL, or the rest of a log.
	Duration time.Duration
	Lives    float64 // zero means 10
	// Warmup is simulated first and not counted. Zero means WarmupLives times the
	// TTL, or none for a log that is shorter than four times that.
	Warmup      time.Duration
	WarmupLives float64
}

// Outage is a stretch in which every load fails. It is given in shares of the
// counted time, so that it follows a change of TTL or Duration.
type Outage struct{ From, To float64 }

// Replay returns the workload that replays a log, with a TTL of one minute.
func Replay(log *accesslog.Log) Workload {
	return Workload{Log: log, TTL: time.Minute, LoadTime: 50 * time.Millisecond, LoadSigma: 0.5, WarmupLives: 1}
}

// Check returns an error that names each bad field, or the limit that the
// workload passes. [Run] and [Sweep] call it.
func (w Workload) Check() error {
	_, err := w.resolve()
	return err
}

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
	}
	seconds := (warmup + duration) / float64(time.Second)
	if reads := w.Rate * seconds; w.Log == nil && reads > MaxReads {
		return w, fmt.Errorf("sim: %g reads/s for %.6g s, warm-up included, is %.3g reads, and the limit is %d: lower the rate, the duration or the TTL",
			w.Rate, seconds, reads, MaxReads)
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
	require(w.Instances > 0 && w.Instances <= MaxInstances, "Instances must be between 1 and the limit of %d, not %d", MaxInstances, w.Instances)
	if w.Log == nil {
		require(w.Keys > 0, "Keys must be positive, not %d", w.Keys)
		require(w.Keys <= MaxKeys/max(1, w.Instances), "Keys (%d) times Instances (%d) is over the limit of %d", w.Keys, w.Instances, MaxKeys)
		require(w.Rate > 0, "Rate must be positive, not %v", w.Rate)
		within("Zipf", w.Zipf, maxZipf)
	} else {
		require(len(w.Log.Requests) > 0, "Log has no requests")
		require(inOrder(w.Log), "Log must have its requests in order of time from zero, each with one of its Keys")
	}
	require(slices.Contains([]Arrivals{Poisson, Bursty, Even}, w.Arrivals), "Arrivals must be poisson, bursty or even, not %q", w.Arrivals)
	require(slices.Contains([]Tier{NoTier, SharedTier, LockedTier}, w.Tier), "Tier must be none, shared or locked, not %q", w.Tier)
	require(w.TTL != 0, "TTL must be positive")
	require(w.LoadTime != 0, "LoadTime must be positive")
	span("TTL", w.TTL)
	span("LoadTime", w.LoadTime)
	span("MaxLoadTime", w.MaxLoadTime)
	span("StaleIfError", w.StaleIfError)
	span("Duration", w.Duration)
	span("Warmup", w.Warmup)
	within("LoadSigma", w.LoadSigma, maxSigma)
	within("KeySigma", w.KeySigma, maxSigma)
	within("Lives", w.Lives, MaxReads)
	within("WarmupLives", w.WarmupLives, MaxReads)
	within("Outage.To", w.Outage.To, 1)
	within("Outage.From", w.Outage.From, max(0, w.Outage.To))
	require(w.MaxEntries >= 0, "MaxEntries must not be negative, but is %d", w.MaxEntries)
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

func (w *Workload) end() time.Duration { return w.Warmup + w.Duration }

func (w *Workload) expectedReads() int64 {
	if w.Log != nil {
		return int64(len(w.replayed()))
	}
	return int64(w.Rate * w.end().Seconds())
}

// replayed returns the requests of the log that fall within the simulation.
func (w *Workload) replayed() []read {
	n, _ := slices.BinarySearchFunc(w.Log.Requests, w.end(), func(r read, end time.Duration) int {
		return cmp.Compare(r.At, end)
	})
	return w.Log.Requests[:n]
}

func (w *Workload) input(reads int64) Input {
	in := Input{Requests: reads, Keys: w.Keys}
	if w.Log != nil {
		in.Skipped = w.Log.Skipped
	}
	return in
}
