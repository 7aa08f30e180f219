package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/xfetch/xfetch/sim/accesslog"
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
	// Recording goes with the Log that [ReplayRecordings] made.
	Recording *Recording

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
	// Slowdown is the share by which loads get slower each time that the calls at the
	// origin double beyond its Pool.
	Slowdown float64
	Outage   Outage
	// RateLimit is how many calls the origin takes in each minute, before it refuses the rest; zero means all.
	RateLimit int

	Deadline time.Duration // after which a caller gives up; zero means never
	// IgnoreCancel has loaders, and the origin, go on when a load is cancelled or times out.
	IgnoreCancel bool
	Burst        Burst

	// Classes is the number of tenants or routes that share the origin, as Options.Class
	// names them. The keys are dealt to them in turn, and the whole Burst is the first's.
	// Zero means 1.
	Classes int
	// HideClasses counts reads by class, but runs the cache without Options.Class.
	HideClasses bool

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

// Burst is a stretch of further reads, each of a key that is new. Like an [Outage], it
// is given in shares of the counted time. It cannot go with a log.
type Burst struct {
	From, To float64
	Rate     float64 // reads per second
}

func (b Burst) reads(countedSeconds float64) float64 {
	return b.Rate * (b.To - b.From) * countedSeconds
}

// Replay returns the workload that replays a log, with a TTL of one minute.
func Replay(log *accesslog.Log) Workload {
	return Workload{Log: log, TTL: time.Minute, LoadTime: 50 * time.Millisecond, LoadSigma: 0.5, WarmupLives: 1}
}

func (w *Workload) end() time.Duration { return w.Warmup + w.Duration }

// at returns the time at which a share of the counted time has passed.
func (w *Workload) at(share float64) time.Duration {
	return w.Warmup + time.Duration(share*float64(w.Duration))
}

func (w *Workload) expectedReads() int64 {
	if w.Log != nil {
		return int64(len(w.replayed()))
	}
	return int64(w.Rate*w.end().Seconds() + w.Burst.reads(w.Duration.Seconds()))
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
	if w.Recording != nil {
		in.Requests, in.Keys = int64(w.Recording.between(0, w.end()).Reads+0.5), w.Keys*w.sample()
	}
	return in
}
