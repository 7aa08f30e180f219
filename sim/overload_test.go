package sim_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/sim"
)

var overloadCases = flag.Int("overloads", 24, "random origins, deadlines and bursts to try")

// during adds up the steps of a series from one time to another.
func during(counts []int, s sim.Series, from, to time.Duration) int {
	return sum(counts[from/s.Step : min(int(to/s.Step), len(counts))])
}

func TestTheOverloadScenario(t *testing.T) {
	const from, to, capacity = 15 * time.Second, 45 * time.Second, 200 * 30
	for _, ignoreCancel := range []bool{false, true} {
		w := scenario(t, "overload")
		w.Keys, w.Rate, w.Zipf, w.Slowdown, w.LoadSigma, w.IgnoreCancel = 1_000_000, 20, 0, 0, 0, ignoreCancel
		alone, ours := runOne(t, w, sim.Singleflight), runOne(t, w, sim.Adaptive)
		assert.Less(t, during(alone.Series.Answered, alone.Series, from, to), capacity/10)
		assert.Greater(t, during(ours.Series.Answered, ours.Series, from, to), capacity*3/4)
		after := to + 2*time.Second
		assert.Equal(t, during(ours.Series.Reads, ours.Series, after, time.Hour), during(ours.Series.Answered, ours.Series, after, time.Hour))
		assert.Equal(t, ours.Errors, ours.GaveUp+ours.Shed)
		assert.Positive(t, ours.Shed)
	}
}

func TestCallersGiveUpAndSharedLoadsGoOn(t *testing.T) {
	w := sim.Workload{Keys: 1, Rate: 100, TTL: time.Minute, LoadTime: time.Second, Deadline: 200 * ms, Duration: 10 * time.Second}
	shared := runOne(t, w, sim.Singleflight)
	assert.InDelta(t, 80, shared.GaveUp, 25, "those of the first 0.8 s")
	assert.Equal(t, 200*ms, shared.Wait.Max)

	naive := runOne(t, w, sim.Naive)
	assert.Equal(t, naive.Requests, naive.GaveUp, "each load is cancelled with its reader")
	assert.Less(t, naive.PeakCalls, 50)
	w.IgnoreCancel = true
	assert.Greater(t, runOne(t, w, sim.Naive).PeakCalls, 80)
}

func TestAnOriginSlowsDownAsCallsPileUp(t *testing.T) {
	w := sim.Workload{Keys: 1, Rate: 1600, TTL: time.Minute, LoadTime: 100 * ms, Pool: 10, Duration: time.Second}
	steady := runOne(t, w, sim.Naive).Wait.Max
	w.Slowdown = 0.5
	assert.Greater(t, runOne(t, w, sim.Naive).Wait.Max, 2*steady)
	assert.Equal(t, 100*ms, runOne(t, w, sim.Singleflight).Wait.Max)
}

// randomOverload has an origin that bears its usual traffic, and a burst that it may not.
func randomOverload(seed uint64) sim.Workload {
	random := rand.New(rand.NewPCG(seed, 12))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	sometimes := func(value float64) float64 { return value * float64(random.IntN(2)) }
	w := sim.Workload{
		Keys: 20_000, Zipf: random.Float64(), TTL: time.Duration(between(5e9, 120e9)),
		LoadSigma: 0.8 * random.Float64(), KeySigma: sometimes(random.Float64()), Slowdown: sometimes(between(0.01, 0.3)),
		IgnoreCancel: random.IntN(2) == 0, Warmup: 20 * time.Second, Duration: 100 * time.Second,
	}
	capacity := between(30, 300)
	w.Pool = int(between(2, 64))
	mean := float64(w.Pool) / capacity * float64(time.Second)
	w.LoadTime = time.Duration(mean / math.Exp((w.LoadSigma*w.LoadSigma+w.KeySigma*w.KeySigma)/2))
	w.Deadline = time.Duration(min(mean*between(2, 50), 10e9))
	w.Rate = capacity * between(0.1, 0.6)
	const from = 5.0 // seconds
	to, rate := from+between(1, 30), capacity*between(0.3, 8)
	// No sign of congestion comes before the first deadline passes. An origin that ignores
	// cancellation must then work off what it was sent, whatever a cache does.
	if w.IgnoreCancel {
		calls := (rate + w.Rate) * min(to-from, w.Deadline.Seconds())
		backlog := calls / capacity * (1 + w.Slowdown*math.Log2(1+calls/float64(w.Pool)))
		w.Duration += time.Duration(backlog) * time.Second
	}
	w.Burst = sim.Burst{From: from / w.Duration.Seconds(), To: to / w.Duration.Seconds(), Rate: rate}
	return w
}

// The cache never answers clearly fewer reads than coalescing alone, and it always recovers:
// at the end of the run it answers as many as if there had been no burst.
func TestTheSchedulerNeverMakesAnOverloadWorse(t *testing.T) {
	for seed := range uint64(*overloadCases) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := randomOverload(seed)
			t.Logf("%+v", w)
			report := run(t, sim.Config{Workload: w, Seed: seed, Strategies: []sim.Strategy{sim.Singleflight, sim.Adaptive}})
			alone, ours := report.Results[0], report.Results[1]
			assert.GreaterOrEqual(t, float64(ours.Requests-ours.Errors), 0.95*float64(alone.Requests-alone.Errors), "answered reads")

			w.Burst = sim.Burst{}
			calm := run(t, sim.Config{Workload: w, Seed: seed, Strategies: []sim.Strategy{sim.Singleflight}}).Results[0]
			atEnd := func(s sim.Series) float64 {
				return float64(during(s.Answered, s, w.Duration-20*time.Second, w.Duration))
			}
			assert.GreaterOrEqual(t, atEnd(ours.Series), 0.95*atEnd(calm.Series), "answered reads at the end")
		})
	}
}

func TestRefreshesStopAtARateLimit(t *testing.T) {
	w := sim.Workload{Keys: 1500, Rate: 50, TTL: time.Minute, LoadTime: 50 * ms, Warmup: time.Minute, Duration: 20 * time.Minute}
	assert.Greater(t, runOne(t, w, sim.Adaptive).Loads, int64(20*1080), "refreshes would take it past the limit")
	w.RateLimit = 1080
	got := runOne(t, w, sim.Adaptive)
	t.Logf("%d of %d reads fail", got.Errors, got.Requests)
	assert.Positive(t, got.Errors)
	assert.Less(t, got.Errors, got.Requests/100)
}
