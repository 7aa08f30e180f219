package sim

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	maxSeriesPoints = 4000
	maxGapSamples   = 10_000
)

// tally counts what happens in a world. An event counts if it began after the warm-up.
type tally struct {
	from, to, ttl time.Duration
	result        Result
	waits         waitHistogram
	classes       *classes
	recording     *Recording // for the weights of its keys; may be nil
	routeOf       []uint8    // by key; nil if routes are not counted

	window, loadsInWindow int64 // the latest PeakWindow with a load

	stampedes     map[key]int // sizes so far, of those under way
	stampedeSizes map[int]int64
	gapSeconds    float64
	sampler       *rand.Rand
}

func newTally(w *Workload, keys *population, p Policy, seed uint64) *tally {
	step := ceilDiv(w.Duration, maxSeriesPoints*PeakWindow) * PeakWindow
	points := ceilDiv(w.Duration, step)
	return &tally{
		from:      w.Warmup,
		to:        w.end(),
		ttl:       w.TTL,
		classes:   &keys.classes,
		recording: w.Recording,
		routeOf:   keys.routeOf,
		result: Result{Policy: p, routes: make([]routeCount, len(keys.routes)), Classes: keys.classes.newResults(points), Series: Series{
			Step: step, Loads: make([]int, points), Peaks: make([]int, points), Reads: make([]int, points), Answered: make([]int, points),
		}},
		stampedes:     map[key]int{},
		stampedeSizes: map[int]int64{},
		sampler:       sampleStream.random(seed),
	}
}

func ceilDiv[N ~int | ~int64](a, b N) N { return (a + b - 1) / b }

func (t *tally) weight(k key) int64 { return int64(t.recording.weight(k)) }

func (t *tally) countRequests(reads []read) {
	before := func(at time.Duration) int {
		return sort.Search(len(reads), func(i int) bool { return reads[i].At >= at })
	}
	series := &t.result.Series
	for reads = reads[before(t.from):]; len(reads) > 0; {
		step := (reads[0].At - t.from) / series.Step
		n := before(t.from + (step+1)*series.Step)
		t.result.Requests += int64(n)
		series.Reads[step] += n
		series.Answered[step] += n // until one of them fails
		if t.result.Classes != nil {
			for _, r := range reads[:n] {
				class := &t.result.Classes[t.classes.of(r.Key)]
				class.Reads[step]++
				class.Answered[step]++
			}
		}
		reads = reads[n:]
	}
}

func (t *tally) countCalls(calls int, now time.Duration) {
	if now >= t.from {
		t.result.PeakCalls = max(t.result.PeakCalls, calls)
	}
}

func (t *tally) countAnswer(k key, arrived time.Duration, a answer) {
	switch {
	case arrived < t.from:
	case a.Stale:
		t.result.Stale += t.weight(k)
	case a.Err != nil:
		t.result.Errors += t.weight(k)
		step := (arrived - t.from) / t.result.Series.Step
		t.result.Series.Answered[step] -= t.recording.weight(k)
		if t.result.Classes != nil {
			t.result.Classes[t.classes.of(k)].Answered[step]--
		}
		if errors.Is(a.Err, errGaveUp) {
			t.result.GaveUp += t.weight(k)
		} else if errors.Is(a.Err, errShed) {
			t.result.Shed += t.weight(k)
		}
	}
}

// countArrival is called for a read that begins to wait, behind some others.
func (t *tally) countArrival(f *flight, arrived time.Duration, others int, leads bool) {
	if arrived < t.from {
		return
	}
	t.result.PeakWaiters = max(t.result.PeakWaiters, others+1)
	if !leads {
		t.result.Joined += t.weight(f.Key)
	}
	if t.routeOf != nil {
		t.result.routes[t.routeOf[f.Key]].waited += t.weight(f.Key)
	}
}

func (t *tally) countWait(k key, arrived, answered time.Duration, a answer) {
	if arrived >= t.from {
		t.waits.add(answered-arrived, t.weight(k))
		t.countAnswer(k, arrived, a)
	}
}

// beginLoad counts a call of the origin, and reports whether it leads a stampede.
func (t *tally) beginLoad(f *flight, now time.Duration) (leads bool) {
	if now >= t.from {
		t.countLoads(now-t.from, t.weight(f.Key))
		if t.routeOf != nil {
			t.result.routes[t.routeOf[f.Key]].loads += t.weight(f.Key)
		}
	}
	size := t.stampedes[f.Key] + 1
	t.stampedes[f.Key] = size
	return size == 1
}

func (t *tally) countLoads(at time.Duration, n int64) {
	if window := int64(at / PeakWindow); window != t.window {
		t.window, t.loadsInWindow = window, 0
	}
	t.loadsInWindow += n
	t.result.Loads += n
	t.result.spent += float64(n)
	series := &t.result.Series
	i := min(at/series.Step, time.Duration(len(series.Loads)-1)) // the tier may delay a load past the end
	series.Loads[i] += int(n)
	series.Peaks[i] = max(series.Peaks[i], int(t.loadsInWindow))
}

// countLife notes that a load, begun at a time, moved a key's expiry. Life that
// is in stock when counting starts is spent after it, and what is left at the end is not.
func (t *tally) countLife(began time.Duration, oldExpiry, newExpiry clock.Instant) {
	addedAfter := func(edge time.Duration) float64 {
		if began >= edge {
			return 0
		}
		return float64(max(newExpiry, clock.Instant(edge))-max(oldExpiry, clock.Instant(edge))) / float64(t.ttl)
	}
	t.result.spent += addedAfter(t.from) - addedAfter(t.to)
}

// endStampede is called when the load that leads one ends.
func (t *tally) endStampede(f *flight, began, ended time.Duration) {
	size := t.stampedes[f.Key]
	delete(t.stampedes, f.Key)
	if began < t.from {
		return
	}
	weight := t.weight(f.Key)
	t.stampedeSizes[size] += weight
	if f.Old == nil || !f.Old.Live(f.Began) {
		return
	}
	gaps, gap := &t.result.Gaps, f.Old.Expiry.Sub(f.Began)
	gaps.Count += weight
	t.gapSeconds += gap.Seconds() * float64(weight)
	if ended > time.Duration(f.Old.Expiry) {
		gaps.Late += weight
	}
	if len(gaps.Samples) < maxGapSamples {
		gaps.Samples = append(gaps.Samples, gap)
	} else if i := t.sampler.Int64N(gaps.Count / weight); i < maxGapSamples {
		gaps.Samples[i] = gap
	}
}

func (t *tally) summary(w *Workload) Result {
	r := t.result
	r.Waited = t.waits.count
	r.PeakLoads = slices.Max(r.Series.Peaks)

	var loads int64
	for _, size := range slices.Sorted(maps.Keys(t.stampedeSizes)) {
		count := t.stampedeSizes[size]
		r.Stampedes.Sizes = append(r.Stampedes.Sizes, SizeCount{size, count})
		r.Stampedes.Count += count
		r.Stampedes.Max = size
		loads += int64(size) * count
	}
	r.Stampedes.Mean = float64(loads) / float64(max(1, r.Stampedes.Count))

	slices.Sort(r.Gaps.Samples)
	r.Gaps.Mean = time.Duration(t.gapSeconds / float64(max(1, r.Gaps.Count)) * float64(time.Second))
	if w.Recording != nil {
		w.Recording.complete(&r, w)
	}
	r.Wait, r.Latency = t.waits.percentiles(r.Waited), t.waits.percentiles(r.Requests)
	return r
}
