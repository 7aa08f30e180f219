package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/xfetch/xfetch/sim"
)

// describe says what was simulated, in enough detail to run it again.
func describe(name string, w *sim.Workload, seeds string) string {
	keys := w.Keys
	if w.Recording != nil {
		keys *= w.Recording.Sample
	}
	parts := []string{counted(keys, "key"), number(w.Rate) + " reads/s"}
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	if w.Log == nil {
		add(w.Zipf > 0 && w.Keys > 1, "Zipf %g", w.Zipf)
		add(w.Arrivals != sim.Poisson, "%s arrivals", w.Arrivals)
	}
	add(true, "TTL %s", duration(w.TTL))
	add(w.Preload, "all stored at the start")
	if w.Log != nil && !loadTimesAssumed(w) {
		add(true, "load times as logged")
		add(timedRequests(w) < len(w.Log.Requests), "assumed where none was")
	} else {
		spread := ""
		if w.LoadSigma > 0 {
			spread = fmt.Sprintf(" (σ %g)", w.LoadSigma)
		}
		add(w.Log == nil, "loads of %s%s", duration(w.LoadTime), spread)
		add(w.Log != nil, "loads assumed to take %s%s", duration(w.LoadTime), spread)
		add(w.KeySigma > 0, "σ %g between keys", w.KeySigma)
	}
	add(w.Pool > 0, "an origin pool of %s", count(w.Pool))
	add(w.Pool > 0 && w.Slowdown > 0, "%s slower for each doubling of its calls", percent(w.Slowdown))
	add(w.RateLimit > 0, "a rate limit of %s calls a minute", count(w.RateLimit))
	from, to := stretch(w, w.Outage.From, w.Outage.To)
	add(to > from, "an outage from %s to %s", duration(from), duration(to))
	from, to = stretch(w, w.Burst.From, w.Burst.To)
	add(to > from, "%s new keys/s from %s to %s", number(w.Burst.Rate), duration(from), duration(to))
	add(w.Classes > 1, "%d classes", w.Classes)
	add(w.Classes > 1 && w.HideClasses, "of which the cache is not told")
	add(w.Deadline > 0, "deadlines of %s", duration(w.Deadline))
	add(w.IgnoreCancel, "loaders that ignore cancellation")
	add(w.Instances > 1, "%s instances", count(w.Instances))
	add(w.Tier == sim.SharedTier, "a shared tier")
	add(w.Tier == sim.LockedTier, "a shared tier with its lock")
	add(w.MaxEntries > 0, "at most %s entries", count(w.MaxEntries))
	add(w.StaleIfError > 0, "stale-if-error %s", duration(w.StaleIfError))

	span := duration(w.Duration)
	if w.Warmup > 0 {
		span += " after a warm-up of " + duration(w.Warmup)
	}
	return fmt.Sprintf("%s: %s. Counted for %s, on %s.", printable(name), strings.Join(parts, ", "), span, seeds)
}

// stretch turns shares of the counted time into times from the end of the warm-up.
func stretch(w *sim.Workload, fromShare, toShare float64) (from, to time.Duration) {
	return time.Duration(fromShare * float64(w.Duration)), time.Duration(toShare * float64(w.Duration))
}

func timedRequests(w *sim.Workload) (n int) {
	for _, r := range w.Log.Requests {
		if r.LoadMicros > 0 {
			n++
		}
	}
	return n
}

// caveats names what in the workload leaves early refresh little to do.
func caveats(w *sim.Workload) []string {
	if w.Warmup+w.Duration < w.TTL {
		return []string{fmt.Sprintf("The run is shorter than the TTL of %s, so it says little about expiry.", duration(w.TTL))}
	}
	if w.Log == nil {
		if reads := w.Rate * w.TTL.Seconds() / float64(w.Keys); reads < 1 && w.Burst.To == w.Burst.From {
			return []string{fmt.Sprintf("The average key is read %s times per TTL, and early refresh does little for a key that is read less than about once.", rounded(reads, 2))}
		}
		return nil
	}
	if w.Recording != nil && (!w.Recording.FollowsTTL() || w.Warmup < w.TTL) {
		return nil // its keys would be taken for colder than they are
	}
	if cold := coldShare(w, w.TTL); cold >= 0.01 {
		return []string{fmt.Sprintf("Early refresh can do little for the %s of reads whose key had not been read within the TTL of %s.", percent(cold), duration(w.TTL))}
	}
	return nil
}

// coldShare returns the share of a log's counted reads whose key had been
// neither read nor stored for a TTL.
func coldShare(w *sim.Workload, ttl time.Duration) float64 {
	warmUntil := make([]time.Duration, len(w.Log.Keys))
	var reads, cold float64
	for i, r := range w.Log.Requests {
		if r.At >= w.Warmup && r.At < w.Warmup+w.Duration {
			reads += w.Weight(i)
			if r.At >= warmUntil[r.Key] && (!w.Preload || r.At >= ttl) {
				cold++
			}
		}
		warmUntil[r.Key] = r.At + ttl
	}
	return cold / max(1, reads)
}
