package sim_test

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
	"github.com/xfetch/xfetch/xfetch"
)

type recordedCache = xfetch.Cache[string, int]

// liveTraffic is read by a real cache, on fake time.
type liveTraffic struct {
	options  xfetch.Options[string, int]
	rate     float64 // reads a second
	keys     func(*rand.Rand) func() uint64
	loadTime time.Duration // the median
	deleted  float64       // the share of reads that are followed by a Delete
	// The recording begins after warm, and lasts for span.
	warm, span time.Duration
	// tolerance is that of a prediction. Zero means a tenth.
	tolerance float64
}

func zipfKeys(n uint64, skew float64) func(*rand.Rand) func() uint64 {
	return func(random *rand.Rand) func() uint64 { return rand.NewZipf(random, skew, 1, n-1).Uint64 }
}

// liveRun is what a cache did while it was recorded, by its own Stats.
type liveRun struct {
	recording []byte
	stats     []xfetch.Stats // at each whole second
}

func (traffic liveTraffic) run(t *testing.T) (run liveRun) {
	synctest.Test(t, func(t *testing.T) {
		options := traffic.options
		if options.Load == nil && options.LoadResult == nil {
			options.Load = traffic.load
		}
		cache, err := xfetch.New(options)
		require.NoError(t, err)
		defer func() { assert.NoError(t, cache.Shutdown(t.Context())) }()

		var file bytes.Buffer
		var all sync.WaitGroup
		all.Go(func() { traffic.play(t, cache, traffic.warm+traffic.span) })
		time.Sleep(traffic.warm)
		ctx, stop := context.WithCancel(t.Context())
		all.Go(func() { assert.NoError(t, cache.Record(ctx, &file)) })
		for run.stats = append(run.stats, cache.Stats()); len(run.stats) <= int(traffic.span/time.Second); {
			time.Sleep(time.Second)
			run.stats = append(run.stats, cache.Stats())
		}
		stop()
		all.Wait()
		run.recording = file.Bytes()
	})
	return run
}

func (traffic liveTraffic) load(_ context.Context, key string) (int, error) {
	time.Sleep(time.Duration(float64(traffic.loadTime) * math.Exp(rand.NormFloat64()/2)))
	return len(key), nil
}

func (traffic liveTraffic) play(t *testing.T, cache *recordedCache, span time.Duration) {
	random := rand.New(rand.NewPCG(1, 2))
	next, start := traffic.keys(random), time.Now()
	var waiting sync.WaitGroup
	for at, slept := time.Duration(0), time.Duration(0); at < span; at += time.Duration(random.ExpFloat64() / traffic.rate * 1e9) {
		if at-slept > 200*time.Microsecond {
			time.Sleep(at - time.Since(start))
			slept = at
		}
		key := "user:" + strconv.FormatUint(next(), 10)
		if _, _, hit := cache.Hit(key); !hit {
			waiting.Go(func() { _, _ = cache.Get(t.Context(), key) })
		}
		if traffic.deleted > 0 && random.Float64() < traffic.deleted {
			_ = cache.Delete(t.Context(), key)
		}
	}
	waiting.Wait()
}

// counted returns the share of reads that waited, and the loads, in a replay's counted time.
func (run liveRun) counted(w *sim.Workload) (waited, loads float64) {
	from, to := run.stats[w.Warmup/time.Second], run.stats[len(run.stats)-1]
	return float64(to.Waits-from.Waits) / float64(to.Hits+to.Misses-from.Hits-from.Misses), float64(to.Loads - from.Loads)
}

func replayOf(t *testing.T, recordings ...[]byte) (sim.Workload, error) {
	var sources []accesslog.Source
	for _, recording := range recordings {
		sources = append(sources, accesslog.Source{Reader: bytes.NewReader(recording)})
	}
	return sim.ReplayRecordings(t.Context(), sources)
}

// predict replays recordings under their own options.
func predict(t *testing.T, recordings ...[]byte) (*sim.Workload, *sim.Result) {
	w, err := replayOf(t, recordings...)
	require.NoError(t, err)
	report, err := sim.Run(t.Context(), sim.Config{Workload: w, Strategies: []sim.Strategy{w.Recording.Policy.Strategy}})
	require.NoError(t, err)
	return &report.Workload, &report.Results[0]
}

// checkPrediction returns the workload of the replay.
func checkPrediction(t *testing.T, traffic liveTraffic) *sim.Workload {
	run := traffic.run(t)
	w, result := predict(t, run.recording)
	waited, loads := run.counted(w)
	t.Logf("%.1f MB, one key in %d, thinned %v: waited %.4f%%, replay %+.1f%%; %.0f loads, replay %+.1f%%",
		float64(len(run.recording))/1e6, w.Recording.Sample, w.Recording.Thinned,
		100*waited, 100*(result.WaitedShare()/waited-1), loads, 100*(float64(result.Loads)/loads-1))
	assert.InEpsilon(t, waited, result.WaitedShare(), cmp.Or(traffic.tolerance, 0.1), "the share of reads that waited")
	assert.InEpsilon(t, loads, result.Loads, cmp.Or(traffic.tolerance, 0.1), "loads")
	return w
}
