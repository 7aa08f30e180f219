package sim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
)

// BenchmarkBeta reports what each β buys and costs, on a new seed each time, so
// that benchstat finds a confidence interval in the output of -count.
func BenchmarkBeta(b *testing.B) {
	betas := map[sim.Strategy][]float64{sim.Classic: {0.5, 1, 2, 4, 8}, sim.Adaptive: {0.25, 0.5, 1, 1.5, 2}}
	for _, name := range []string{"long-tail", "mixed", "slow-origin"} {
		for _, strategy := range []sim.Strategy{sim.Classic, sim.Adaptive} {
			for _, beta := range betas[strategy] {
				cfg := sim.Config{Workload: scenario(b, name), Strategies: []sim.Strategy{strategy}, Beta: beta}
				b.Run(fmt.Sprintf("scenario=%s/refresh=%s/beta=%v", name, strategy, beta), func(b *testing.B) {
					var waited, loads, gap float64
					for b.Loop() {
						cfg.Seed++
						r := run(b, cfg).Results[0]
						waited += r.WaitedShare()
						loads += float64(r.Loads) / float64(r.Requests)
						gap += r.Gaps.Mean.Seconds()
					}
					b.ReportMetric(1e6*waited/float64(b.N), "waits/Mread")
					b.ReportMetric(1e6*loads/float64(b.N), "loads/Mread")
					b.ReportMetric(gap/float64(b.N), "gap-sec")
				})
			}
		}
	}
}

// sweepAdaptive runs the default options beside coalescing alone and fixed windows.
func sweepAdaptive(b *testing.B, w sim.Workload, seeds int, windows ...float64) *sim.Tuning {
	var t *sim.Tuning
	for b.Loop() {
		t = sweep(b, sim.SweepConfig{
			Workload: w, Seed: 1000, Seeds: seeds,
			ClassicBetas: []float64{}, AdaptiveBetas: []float64{1}, Windows: append([]float64{}, windows...), Idles: []float64{},
		})
	}
	return t
}

// BenchmarkTargets fails if the default options miss what they promise against
// coalescing alone.
func BenchmarkTargets(b *testing.B) {
	bursty, large := scenario(b, "long-tail"), scenario(b, "long-tail")
	bursty.Arrivals, large.Keys, large.Lives = sim.Bursty, 100_000, 15
	for _, c := range []struct {
		name                  string
		workload              sim.Workload
		seeds                 int
		fewerWaits, extraLoad float64
	}{
		{"long-tail", scenario(b, "long-tail"), 8, 1000, 0.05},
		{"mixed", scenario(b, "mixed"), 8, 1000, 0.08},
		{"fleet", scenario(b, "fleet"), 4, 300, 0.08},
		// To be no worse than a rule without bookings, which has 294 and 16.3% on these seeds.
		{"slow-origin", scenario(b, "slow-origin"), 16, 294, 0.16},
		{"bursty", bursty, 4, 3.1, 0.15},
		{"100k-keys", large, 2, 1 / (1 - 0.24), 0.15},
	} {
		b.Run(c.name, func(b *testing.B) {
			t := sweepAdaptive(b, c.workload, c.seeds)
			ours := t.Points[0]
			b.ReportMetric(1e6*ours.Waited.Mean, "waits/Mread")
			b.ReportMetric(1e6*t.Baseline.Waited.Mean, "baseline-waits/Mread")
			b.ReportMetric(100*ours.ExtraLoad.Mean, "%-more-loads")
			require.GreaterOrEqual(b, t.Baseline.Waited.Mean, c.fewerWaits*ours.Waited.Mean)
			require.LessOrEqual(b, ours.ExtraLoad.Mean, c.extraLoad)
		})
	}
	b.Run("cold-keys", func(b *testing.B) {
		cold := scenario(b, "long-tail")
		cold.Keys, cold.Zipf, cold.Rate = 300_000, 0.4, 300
		t := sweepAdaptive(b, cold, 1)
		b.ReportMetric(100*(1-t.Points[0].Waited.Mean/t.Baseline.Waited.Mean), "%-fewer-waits")
		b.ReportMetric(100*t.Points[0].ExtraLoad.Mean, "%-more-loads")
		requireWorthwhile(b, t)
	})
	b.Run("cliff", func(b *testing.B) {
		t := sweepAdaptive(b, scenario(b, "cliff"), 4)
		ours := t.Points[0]
		b.ReportMetric(1e6*ours.Waited.Mean, "waits/Mread")
		b.ReportMetric(ours.PeakLoads.Mean, "peak-loads")
		b.ReportMetric(t.Baseline.PeakLoads.Mean/ours.PeakLoads.Mean, "x-lower-peak")
		require.GreaterOrEqual(b, t.Baseline.PeakLoads.Mean, 100*ours.PeakLoads.Mean)
		require.LessOrEqual(b, ours.Waited.Mean, 1e-6)
	})
}

// BenchmarkAgainstWindow compares the default options with the fixed window that
// puts the same load on the origin.
func BenchmarkAgainstWindow(b *testing.B) {
	type named struct {
		name     string
		workload sim.Workload
		seeds    int
	}
	cases := []named{
		// The rule's constants were not chosen on these.
		{"wide-tail", sim.Workload{Keys: 5000, Rate: 1500, Zipf: 0.8, TTL: 2 * time.Minute, LoadTime: 20 * ms, LoadSigma: 1}, 4},
		{"short-ttl", sim.Workload{Keys: 300, Rate: 3000, Zipf: 1.3, TTL: 5 * time.Second, LoadTime: 30 * ms, LoadSigma: 0.9, KeySigma: 0.8}, 4},
		{"equal-keys", sim.Workload{Keys: 500, Rate: 1000, TTL: 20 * time.Second, LoadTime: 80 * ms, LoadSigma: 0.4}, 4},
		{"cold-keys", sim.Workload{Keys: 50_000, Rate: 2000, Zipf: 1, TTL: time.Minute, LoadTime: 50 * ms, LoadSigma: 0.5}, 2},
	}
	for i := range cases {
		w := &cases[i].workload
		w.Duration, w.WarmupLives = time.Duration(3e6/w.Rate)*time.Second, 5
	}
	for _, arrivals := range []sim.Arrivals{sim.Poisson, sim.Bursty, sim.Even} {
		// A few slow loads of the hottest keys decide slow-origin, so it needs many seeds.
		for _, c := range []named{{name: "long-tail", seeds: 4}, {name: "mixed", seeds: 8}, {name: "slow-origin", seeds: 32}} {
			c.workload = scenario(b, c.name)
			c.workload.Arrivals, c.name = arrivals, fmt.Sprintf("%s/%s", c.name, arrivals)
			cases = append(cases, c)
		}
	}
	for _, c := range cases {
		b.Run(c.name, func(b *testing.B) {
			t := sweepAdaptive(b, c.workload, c.seeds, 0.005, 0.02, 0.04, 0.06, 0.09, 0.12, 0.15, 0.18, 0.23, 0.3, 0.45)
			ours := t.Points[0]
			window := waitsAtLoad(b, t.Curve(sim.RefreshAhead), ours.ExtraLoad.Mean)
			b.ReportMetric(100*ours.ExtraLoad.Mean, "%-more-loads")
			b.ReportMetric(1e6*ours.Waited.Mean, "waits/Mread")
			b.ReportMetric(1e6*window, "window-waits/Mread")
			if ours.Waited.Mean > 0 {
				b.ReportMetric(window/ours.Waited.Mean, "x-fewer-waits")
			}
		})
	}
}

// waitsAtLoad interpolates geometrically. Waits fall about exponentially with
// load, so a straight line would flatter whatever is compared with the curve.
func waitsAtLoad(b *testing.B, curve []sim.Point, extraLoad float64) float64 {
	i := slices.IndexFunc(curve, func(p sim.Point) bool { return p.ExtraLoad.Mean >= extraLoad })
	require.Positive(b, i, "the windows must lie on both sides of %v", extraLoad)
	low, high := curve[i-1], curve[i]
	part := (extraLoad - low.ExtraLoad.Mean) / (high.ExtraLoad.Mean - low.ExtraLoad.Mean)
	return math.Pow(low.Waited.Mean, 1-part) * math.Pow(high.Waited.Mean, part)
}

// BenchmarkSpeed is simulated reads a second, on one core.
func BenchmarkSpeed(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	longTail, large := scenario(b, "long-tail"), scenario(b, "long-tail")
	large.Keys, large.Rate, large.Lives = 100_000, 20_000, 2
	day := sim.Replay(coldLog(2_000_000, 43*ms))
	day.TTL = time.Hour
	for _, c := range []struct {
		name string
		cfg  sim.Config
	}{
		{"long-tail/adaptive", sim.Config{Workload: longTail, Strategies: []sim.Strategy{sim.Adaptive}}},
		{"long-tail/all", sim.Config{Workload: longTail}},
		{"100k-keys/adaptive", sim.Config{Workload: large, Strategies: []sim.Strategy{sim.Adaptive}}},
		{"log/adaptive", sim.Config{Workload: sim.Replay(coldLog(2_000_000, ms)), Strategies: []sim.Strategy{sim.Adaptive}}},
		{"day-log/adaptive", sim.Config{Workload: day, Strategies: []sim.Strategy{sim.Adaptive}}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var reads int64
			for b.Loop() {
				report := run(b, c.cfg)
				reads += report.Input.Requests * int64(len(report.Results))
			}
			b.ReportMetric(float64(reads)/1e6/b.Elapsed().Seconds(), "Mreads/s")
		})
	}
}

// coldLog has a million keys, so that about four reads in ten are loads.
func coldLog(requests int, gap time.Duration) *accesslog.Log {
	log := &accesslog.Log{Keys: make([]string, 1_000_000), Requests: make([]accesslog.Request, requests)}
	keys := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.01, 1, uint64(len(log.Keys)-1))
	for i := range log.Requests {
		log.Requests[i] = accesslog.Request{At: time.Duration(i) * gap, Key: uint32(keys.Uint64()), LoadMicros: 40_000}
	}
	return log
}

// BenchmarkDefaults is the whole of a default comparison and sweep, on all cores.
func BenchmarkDefaults(b *testing.B) {
	w := scenario(b, sim.DefaultScenario)
	b.Run("run", func(b *testing.B) {
		for b.Loop() {
			run(b, sim.Config{Workload: w})
		}
	})
	b.Run("sweep", func(b *testing.B) {
		for b.Loop() {
			sweep(b, sim.SweepConfig{Workload: w})
		}
	})
}
