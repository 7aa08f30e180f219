package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
)

// roundRobin reads the keys in turn, each once a period, for an hour.
func roundRobin(period time.Duration, keys ...string) *accesslog.Log {
	log, gap := &accesslog.Log{Keys: keys}, period/time.Duration(len(keys))
	for i := range int(time.Hour / gap) {
		log.Requests = append(log.Requests, accesslog.Request{At: time.Duration(i) * gap, Key: uint32(i % len(keys)), LoadMicros: 20_000})
	}
	return log
}

// smallSweep tries only the default beside the baseline.
func smallSweep(log *accesslog.Log) sim.SweepConfig {
	return sim.SweepConfig{
		Workload: sim.Replay(log), Seeds: 2, AdaptiveBetas: []float64{1}, ClassicBetas: []float64{}, Windows: []float64{}, Idles: []float64{},
	}
}

func TestTheDefaultStandsUnlessAChangeClearlyPays(t *testing.T) {
	point := func(p sim.Policy, waited, spread, extra float64) sim.Point {
		return sim.Point{Policy: p, Waited: sim.Estimate{Mean: waited, Low: waited - spread, High: waited + spread}, ExtraLoad: sim.Estimate{Mean: extra, Low: extra, High: extra}}
	}
	usual, other := point(sim.DefaultPolicy(), 0.1, 0, 0.12), sim.Policy{Strategy: sim.Adaptive, Beta: 2}
	stale, staleUsual := sim.Policy{Strategy: sim.SWR, Stale: time.Minute}, sim.Policy{Strategy: sim.Adaptive, Beta: 1, Stale: time.Minute}
	for name, c := range map[string]struct {
		points []sim.Point
		want   string
	}{
		"a few less wait":       {[]sim.Point{usual, point(other, 0.095, 0, 0.14)}, "adaptive β=1"},
		"many less wait":        {[]sim.Point{usual, point(other, 0.08, 0, 0.14)}, "adaptive β=2"},
		"it may be chance":      {[]sim.Point{usual, point(other, 0.08, 0.03, 0.14)}, "adaptive β=1"},
		"hardly any wait":       {[]sim.Point{point(usual.Policy, 0.00005, 0, 0.12), point(other, 0.00001, 0, 0.14)}, "adaptive β=1"},
		"a little cheaper":      {[]sim.Point{usual, point(other, 0.1, 0, 0.1)}, "adaptive β=1"},
		"much cheaper":          {[]sim.Point{usual, point(other, 0.1, 0, 0.05)}, "adaptive β=2"},
		"the default is costly": {[]sim.Point{point(usual.Policy, 0.1, 0, 0.2), point(other, 0.15, 0, 0.1)}, "adaptive β=1"},
		"stale answers help":    {[]sim.Point{usual, point(stale, 0.05, 0, 0.1), point(staleUsual, 0.051, 0, 0.12)}, "adaptive β=1 + swr"},
		"and need no refresh":   {[]sim.Point{usual, point(stale, 0.05, 0, 0), point(staleUsual, 0.05, 0, 0.12)}, "swr"},
		"stale answers do not":  {[]sim.Point{usual, point(stale, 0.15, 0, 0), point(staleUsual, 0.099, 0, 0.12)}, "adaptive β=1"},
	} {
		tuning := sim.Tuning{Workload: sim.Workload{TTL: time.Minute}, Baseline: point(sim.Policy{Strategy: sim.Singleflight}, 0.2, 0, 0), Points: c.points}
		r := tuning.Recommend(sim.Goal{})
		assert.Equal(t, c.want, r.Point.Label(), name)
		assert.True(t, r.Met, name)
	}
}

func TestOtherTTLsAreJudgedOnTheSameRequests(t *testing.T) {
	cfg := smallSweep(roundRobin(90*time.Second, "/a", "/b"))
	cfg.OtherTTLs = []time.Duration{200 * time.Second, 10 * time.Second, time.Minute}
	ttls := sweep(t, cfg).TTLs
	require.Len(t, ttls, 3)
	for i, want := range []float64{1, 1, 1.0 / 3} {
		assert.InDelta(t, want, ttls[i].Baseline.Waited.Mean, 0.02, ttls[i].TTL)
		assert.Equal(t, ttls[0].Baseline.First.Requests, ttls[i].Baseline.First.Requests)
	}
}

func TestStaleAnswersAreRecommendedOnlyIfAllowed(t *testing.T) {
	cfg := smallSweep(roundRobin(90*time.Second, "/a", "/b"))
	assert.NotContains(t, sweep(t, cfg).Recommendation.Options, "Stale")
	cfg.MaxStale = time.Minute
	r := sweep(t, cfg).Recommendation
	assert.Contains(t, r.Options, "StaleWhileRevalidate: time.Minute,")
	assert.Zero(t, r.Point.Waited.Mean)
	assert.Positive(t, r.Point.StaleShare.Mean)
}

func TestRivalsAreRunAtOurLoad(t *testing.T) {
	w := sim.Workload{Keys: 100, Rate: 20, Zipf: 1, TTL: 10 * time.Second, LoadTime: 20 * ms, Lives: 60, WarmupLives: 5}
	matches := sweep(t, sim.SweepConfig{Workload: w, Seeds: 1, AdaptiveBetas: []float64{1}, ClassicBetas: []float64{}}).Matches
	require.Len(t, matches, 2)
	for _, m := range matches {
		assert.True(t, m.Reached)
		assert.InDelta(t, m.Ours.ExtraLoad.Mean, m.Nearest.ExtraLoad.Mean, 0.03, m.Nearest.Label())
		assert.InEpsilon(t, m.Nearest.Waited.Mean, m.Waited, 0.1, m.Nearest.Label())
	}
}

func TestTheBoundFollowsTheKeysInUse(t *testing.T) {
	var keys []string
	for i := range 600 {
		keys = append(keys, fmt.Sprint("/", i))
	}
	cfg := smallSweep(roundRobin(20*time.Second, keys...))
	cfg.Seeds, cfg.Workload.Duration = 1, 3*time.Minute
	tuning := sweep(t, cfg)
	assert.Equal(t, []int{1000, 2000}, []int{tuning.Sizing.Enough, tuning.Sizing.Recommended})
	assert.Less(t, tuning.Sizing.Bounds[0].HitRatio, 0.1)
	assert.Regexp(t, `MaxEntries: +2000,`, tuning.Recommendation.Options)

	cfg.Workload.MaxEntries = 300
	tuning = sweep(t, cfg)
	assert.Equal(t, 1000, tuning.Sizing.Enough)
	assert.Regexp(t, `MaxEntries: +300,`, tuning.Recommendation.Options, "the user's bound stands")
}

func TestRoutesAddUpToTheWhole(t *testing.T) {
	tuning := sweep(t, smallSweep(roundRobin(20*time.Second,
		"a.example/img/a.png", "b.example/img/b.png?v=1", "/api/v2/users/17/orders", "/api/v2/users/18", "/docs/go/sim/x.html", "/", "/list?page=2", "user:1", "/17", "#9")))
	keys := map[string]int{}
	var reads, waited float64
	for _, r := range tuning.Routes {
		keys[r.Pattern] = r.Keys
		reads, waited = reads+float64(r.Reads), waited+r.Baseline.Waited*float64(r.Reads)
	}
	assert.Equal(t, map[string]int{"/img/*": 2, "/api/v2/users/*": 1, "/api/v2/users/*/orders": 1, "/docs/go/*": 1, "/": 1, "/list": 1, "user:*": 1, sim.OtherRoutes: 2}, keys)
	assert.EqualValues(t, tuning.Baseline.First.Requests, reads)
	assert.InDelta(t, tuning.Baseline.Waited.Mean, waited/reads, 1e-9)
}

func TestARequestWithNoTimeBorrowsItsKeys(t *testing.T) {
	log := roundRobin(90*time.Second, "/a")
	for i := 1; i < len(log.Requests); i++ {
		log.Requests[i].LoadMicros = 0
	}
	w := sim.Replay(log)
	w.LoadSigma = 0
	assert.Equal(t, 20*ms, run(t, sim.Config{Workload: w, Strategies: []sim.Strategy{sim.Singleflight}}).Results[0].Wait.Max)
}

func TestARivalGetsItsBestRunAtNoMoreLoad(t *testing.T) {
	point := func(p sim.Policy, extraLoad, waited float64) sim.Point {
		return sim.Point{Policy: p, ExtraLoad: sim.Estimate{Mean: extraLoad}, Waited: sim.Estimate{Mean: waited}}
	}
	window := func(w float64) sim.Policy { return sim.Policy{Strategy: sim.RefreshAhead, Window: w} }
	tuning := sim.Tuning{
		Baseline: point(sim.Policy{Strategy: sim.Singleflight}, 0, 0.5),
		Points:   []sim.Point{point(window(0.1), 0, 0.4), point(window(0.5), 0, 0.25), point(window(0.8), 0.5, 0.2)},
	}
	match := tuning.Match(point(sim.DefaultPolicy(), 0, 0.25))[0]
	assert.InDelta(t, 0.25, match.Waited, 1e-9)
	assert.Equal(t, window(0.5), match.Nearest.Policy)
}
