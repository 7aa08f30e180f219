package sim_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
)

// withDefaults runs the default options beside coalescing alone.
func withDefaults(t *testing.T, w sim.Workload, seed uint64) *sim.Tuning {
	return sweep(t, sim.SweepConfig{
		Workload: w, Seed: seed, Seeds: 1, ClassicBetas: []float64{}, AdaptiveBetas: []float64{1}, Windows: []float64{}, Idles: []float64{},
	})
}

// againstCoalescing returns the default options' share of the waits of coalescing alone,
// and their extra loads.
func againstCoalescing(t *testing.T, w sim.Workload, seed uint64) (waits, extraLoad float64) {
	if w.Log != nil { // whole loads count, so it needs no sweep, which is far slower
		r := run(t, sim.Config{Workload: w, Seed: seed, Strategies: []sim.Strategy{sim.Singleflight, sim.Adaptive}}).Results
		return float64(r[1].Waited) / float64(r[0].Waited), float64(r[1].Loads)/float64(r[0].Loads) - 1
	}
	tuning := withDefaults(t, w, seed)
	return tuning.Points[0].Waited.Mean / tuning.Baseline.Waited.Mean, tuning.Points[0].ExtraLoad.Mean
}

func TestTheCliffIsFlattened(t *testing.T) {
	report := run(t, sim.Config{Workload: smaller(t, "cliff"), Strategies: []sim.Strategy{sim.Singleflight, sim.Adaptive}})
	assert.Greater(t, report.Results[0].PeakLoads, 40*report.Results[1].PeakLoads)
	assert.Zero(t, report.Results[1].Waited)
}

func TestAdaptiveProtectsTheLongTail(t *testing.T) {
	waits, extraLoad := againstCoalescing(t, smaller(t, "long-tail"), 0)
	assert.Less(t, waits, 0.001)
	assert.Less(t, extraLoad, 0.05)
}

func TestAPollerNeverWaits(t *testing.T) {
	const keys, lives = 600, 10
	for _, reads := range []float64{2, 2.1, 2.4, 3} {
		w := sim.Workload{Keys: keys, Rate: keys * reads / 60, Arrivals: sim.Even, TTL: time.Minute, LoadTime: 50 * ms, LoadSigma: 0.3, Lives: lives, WarmupLives: 1}
		r := runOne(t, w, sim.Adaptive)
		assert.Zero(t, r.Waited, "%v reads a life", reads)
		assert.InEpsilon(t, keys*lives, r.Loads, 0.02)
	}
}

// requireWorthwhile holds the default options to their promise: at most 15% more loads than
// coalescing alone, and at most 3 for each wait saved, or else 2% in all.
func requireWorthwhile(tb testing.TB, t *sim.Tuning) {
	tb.Helper()
	ours, baseline := t.Points[0], t.Baseline
	extra, saved := ours.ExtraLoad.Mean*baseline.LoadShare.Mean, baseline.Waited.Mean-ours.Waited.Mean
	require.LessOrEqual(tb, ours.ExtraLoad.Mean, 0.15, "extra loads")
	if ours.ExtraLoad.Mean > 0.02 {
		require.LessOrEqual(tb, extra, 3*saved, "extra loads for each read, against the waits saved")
	}
}

func TestExtraLoadsStayWithinTheBudget(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 13))
		between := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
		w := sim.Workload{
			Keys: int(between(500, 2000)), Zipf: 1.2 * random.Float64(), TTL: time.Duration(between(5e9, 600e9)),
			Arrivals: []sim.Arrivals{sim.Poisson, sim.Bursty}[seed%2], LoadSigma: random.Float64(), Lives: 20, WarmupLives: 3,
		}
		w.Rate, w.LoadTime = between(0.5, 20)*float64(w.Keys)/w.TTL.Seconds(), time.Duration(between(1e-4, 2e-3)*float64(w.TTL))
		t.Run(fmt.Sprint(seed), func(t *testing.T) { requireWorthwhile(t, withDefaults(t, w, seed)) })
	}
}

func TestColdKeysAreRefreshedOnlyWhereItPays(t *testing.T) {
	w := scenario(t, "long-tail")
	w.Keys, w.Zipf, w.Rate = 30_000, 0.4, 30
	tuning := withDefaults(t, w, 0)
	requireWorthwhile(t, tuning)
	assert.Less(t, tuning.Points[0].Waited.Mean, tuning.Baseline.Waited.Mean)
}

// traffic builds a log, key by key.
type traffic struct{ accesslog.Log }

// visitors adds a new key at each gap. It is read at each pause for its stay, and then never again.
func (l *traffic) visitors(from, to, gap, pause, stay time.Duration) *traffic {
	for at := from; at < to; at += gap {
		l.key(at, at+stay, func() time.Duration { return pause })
	}
	return l
}

// regulars adds keys that are read at random until the end.
func (l *traffic) regulars(keys int, meanPause, end time.Duration) *traffic {
	random := rand.New(rand.NewPCG(1, 2))
	pause := func() time.Duration { return time.Duration(random.ExpFloat64() * float64(meanPause)) }
	for range keys {
		l.key(pause(), end, pause)
	}
	return l
}

func (l *traffic) key(from, to time.Duration, pause func() time.Duration) {
	for at := from; at < to; at += pause() {
		l.Requests = append(l.Requests, accesslog.Request{At: at, Key: uint32(len(l.Keys))})
	}
	l.Keys = append(l.Keys, fmt.Sprint(len(l.Keys)))
}

// replay has a TTL of one minute.
func (l *traffic) replay() sim.Workload {
	slices.SortFunc(l.Requests, func(a, b accesslog.Request) int { return cmp.Compare(a.At, b.At) })
	return sim.Replay(&l.Log)
}

func TestTheBudgetHoldsWhereEveryRefreshIsWasted(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		pause, stay time.Duration
		most        float64
	}{
		"read once":              {s, s, 0},
		"one burst":              {100 * ms, s, 0},
		"busy for a short while": {1100 * ms, 25 * s, 0},
		"a token":                {3 * s, 30 * s, 0.005},
		"read twice":             {30 * s, 60 * s, 0.02},
		"busy for one life":      {2 * s, 59 * s, 0.02},
		"polled for one life":    {19 * s, 60 * s, 0.06},
	} {
		_, extraLoad := againstCoalescing(t, new(traffic).visitors(0, 2*time.Hour, s, c.pause, c.stay).replay(), 0)
		assert.LessOrEqual(t, extraLoad, c.most, name)
	}
}

func TestAScanDoesNotMakeBusyKeysWait(t *testing.T) {
	const scanned = 3000
	w := new(traffic).regulars(100, 2*time.Second, 11*time.Minute).visitors(5*time.Minute, 10*time.Minute, 100*ms, 30*time.Second, time.Minute).replay()
	assert.EqualValues(t, scanned, runOne(t, w, sim.Adaptive).Waited)
}

func TestRefreshesResumeAfterWaste(t *testing.T) {
	w := new(traffic).regulars(100, 2*time.Second, 25*time.Minute).visitors(10*time.Minute, 15*time.Minute, 150*ms, 3*time.Second, 50*time.Second).replay()
	w.Warmup = 20 * time.Minute
	waits, _ := againstCoalescing(t, w, 0)
	assert.Less(t, waits, 0.02)
}

// To keep it warm would take 70% more loads.
func TestAKeyPolledLessThanTwiceALifeStaysWithinTheBudget(t *testing.T) {
	w := sim.Workload{Keys: 600, Rate: 600 * 1.2 / 60, Arrivals: sim.Even, TTL: time.Minute, LoadTime: 50 * ms, Lives: 30, WarmupLives: 1}
	_, extraLoad := againstCoalescing(t, w, 0)
	assert.Less(t, extraLoad, 0.25)
}

func TestKeepWarmRefreshesUntilAKeyIsIdle(t *testing.T) {
	log := &accesslog.Log{Keys: []string{"/a", "/b"}, Requests: []accesslog.Request{{}, {At: 100 * time.Second}, {At: 200 * time.Second, Key: 1}}}
	r := runOne(t, sim.Replay(log), sim.KeepWarm)
	assert.EqualValues(t, 2, r.Waited)
	assert.EqualValues(t, 2, r.Gaps.Count, "at 54 s and 108 s, and not at 162 s")
}
