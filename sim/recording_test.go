package sim_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/xfetch"
)

type liveOptions = xfetch.Options[string, int]

func quietTraffic(options liveOptions) liveTraffic {
	return liveTraffic{options: options, rate: 2000, keys: zipfKeys(50_000, 1.05), loadTime: 20 * time.Millisecond, warm: 10 * time.Second, span: 30 * time.Second}
}

func TestARecordingPredictsItsCache(t *testing.T) {
	const ttl = 5 * time.Second
	ownLives := func(_ context.Context, key string, _ *int) (xfetch.Result[int], error) {
		time.Sleep(20 * time.Millisecond)
		switch key[len(key)-1] {
		case '3':
			return xfetch.Result[int]{NoStore: true}, nil
		case '4', '5':
			return xfetch.Result[int]{}, xfetch.ErrNotFound
		case '6', '7':
			return xfetch.Result[int]{StaleWhileRevalidate: time.Minute}, nil
		}
		return xfetch.Result[int]{Expires: time.Now().Add(time.Second)}, nil
	}
	for name, c := range map[string]struct {
		options liveOptions
		deleted float64
	}{
		"by default":              {options: liveOptions{TTL: ttl}},
		"with a high beta":        {options: liveOptions{TTL: ttl, Beta: 4}},
		"under Classic":           {options: liveOptions{TTL: ttl, Refresh: xfetch.Classic, Jitter: 0.6}},
		"with stale answers":      {options: liveOptions{TTL: ttl, Refresh: xfetch.Never, StaleWhileRevalidate: time.Minute}},
		"with a bound on entries": {options: liveOptions{TTL: ttl, MaxEntries: 300}},
		"with a bound on bytes":   {options: liveOptions{TTL: ttl, MaxBytes: 30_000, Size: func(string, int) int64 { return 100 }}},
		"with deletions":          {options: liveOptions{TTL: ttl}, deleted: 0.1},
		"with lives of their own": {options: liveOptions{TTL: ttl, NotFoundTTL: 20 * time.Second, LoadResult: ownLives}},
	} {
		t.Run(name, func(t *testing.T) {
			traffic := quietTraffic(c.options)
			traffic.deleted = c.deleted
			w := checkPrediction(t, traffic)
			assert.Equal(t, 1, w.Recording.Sample)
			assert.False(t, w.Recording.Thinned)
		})
	}
}

func TestABoundOnBytesIsKnownOfACacheThatEndsEmpty(t *testing.T) {
	var file bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		cache, err := xfetch.New(liveOptions{TTL: time.Hour, Load: steadyLoad, MaxBytes: 1 << 20, Size: func(string, int) int64 { return 1000 }})
		require.NoError(t, err)
		defer cache.Close()
		ctx, stop := context.WithTimeout(t.Context(), 10*time.Second)
		defer stop()
		go func() {
			for _, key := range strings.Split("abcdefghijklmnopqrstuvwxyz", "") {
				_, _ = cache.Get(ctx, key)
			}
			assert.NoError(t, cache.Clear(ctx))
		}()
		require.NoError(t, cache.Record(ctx, &file))
	})
	w, err := replayOf(t, file.Bytes())
	require.NoError(t, err)
	assert.InDelta(t, 1000, w.MaxEntries, 200)
}

func TestAShortRecordingStartsWithWhatTheCacheHeld(t *testing.T) {
	traffic := quietTraffic(liveOptions{TTL: time.Hour})
	traffic.warm, traffic.span = time.Minute, 10*time.Second
	assert.Zero(t, checkPrediction(t, traffic).Warmup)
}

func TestASampledRecordingPredictsItsCache(t *testing.T) {
	traffic := liveTraffic{
		options: liveOptions{TTL: 2 * time.Second, MaxEntries: 20_000}, rate: 80_000, keys: zipfKeys(1_000_000, 1.01),
		loadTime: 20 * time.Millisecond, warm: 2 * time.Second, span: 12 * time.Second,
	}
	assert.Greater(t, checkPrediction(t, traffic).Recording.Sample, 1)
}

// Nearly every wait is that of a read which joins a hot key's load, and nearly none of those is recorded.
func TestPileUpsOnHotKeysArePredicted(t *testing.T) {
	traffic := liveTraffic{
		options: liveOptions{TTL: time.Second, Refresh: xfetch.Never}, rate: 60_000, loadTime: 20 * time.Millisecond, span: 20 * time.Second,
		keys: func(random *rand.Rand) func() uint64 { return func() uint64 { return random.Uint64N(60) } },
	}
	w := checkPrediction(t, traffic)
	assert.True(t, w.Recording.Thinned)
	assert.Equal(t, 1, w.Recording.Sample)
}

// byChance is five times the spread of the two short runs below, whose samples no seed can
// fix.
const byChance = 0.25

// Each deletion of a hot key makes many reads wait, so the few hottest have most of the waits.
func TestASampleHasTheHottestKeys(t *testing.T) {
	traffic := liveTraffic{
		options: liveOptions{TTL: time.Minute, Load: steadyLoad}, rate: 100_000, keys: zipfKeys(50_000, 1.1), deleted: 0.0005, span: 10 * time.Second,
		tolerance: byChance,
	}
	w := checkPrediction(t, traffic)
	assert.Greater(t, w.Recording.Sample, 1)
	reads := make([]float64, len(w.Log.Keys))
	for i, r := range w.Log.Requests {
		reads[r.Key] += w.Weight(i)
	}
	slices.Sort(reads)
	// Together, since the count of one thinned key spreads by a tenth.
	const byZipfsLaw = 139e3 + 65e3 + 41e3 // of a million
	top := reads[len(reads)-3:]
	assert.InEpsilon(t, byZipfsLaw, top[0]+top[1]+top[2], byChance)
}

// After the sample is drawn, one key gets half of the reads. The sample has none of those, or far too many.
func TestASampleIsNotMisledByAKeyThatBecomesHot(t *testing.T) {
	traffic := liveTraffic{
		options: liveOptions{TTL: time.Second, Jitter: 0.5, Refresh: xfetch.Never, Load: steadyLoad}, rate: 200_000, span: 12 * time.Second,
		tolerance: byChance,
		keys: func(random *rand.Rand) func() uint64 {
			reads := 0
			return func() uint64 {
				switch reads++; {
				case reads > 400_000 && reads%2 == 0:
					return 1 << 20
				case reads%3 > 0:
					return random.Uint64N(500)
				}
				return random.Uint64N(4000)
			}
		},
	}
	assert.Greater(t, checkPrediction(t, traffic).Recording.Sample, 1)
}

func steadyLoad(context.Context, string) (int, error) {
	time.Sleep(100 * time.Millisecond)
	return 0, nil
}

func TestTunesAdviceDoesWhatItSaid(t *testing.T) {
	checkAdvice(t, quietTraffic(liveOptions{TTL: 5 * time.Second, Refresh: xfetch.Never}), sim.SweepConfig{
		Seeds: 1, ClassicBetas: []float64{}, AdaptiveBetas: []float64{1, 3}, Windows: []float64{}, Idles: []float64{},
		Goal: sim.Goal{MaxExtraLoad: new(0.6)},
	})
}

// checkAdvice records a cache, tunes it, and runs it again with the advice.
func checkAdvice(t *testing.T, traffic liveTraffic, cfg sim.SweepConfig) {
	before := traffic.run(t)
	var err error
	cfg.Workload, err = replayOf(t, before.recording)
	require.NoError(t, err)
	tuning, err := sim.Sweep(t.Context(), cfg)
	require.NoError(t, err)
	advice := tuning.Recommendation.Point
	require.Equal(t, sim.Adaptive, advice.Strategy)

	traffic.options.Refresh, traffic.options.Beta = xfetch.Adaptive, advice.Beta
	waitedBefore, _ := before.counted(&tuning.Workload)
	waited, loads := traffic.run(t).counted(&tuning.Workload)
	t.Logf("%s: waited %.3f%% before, %.3f%% as told, %.3f%% after; loads %.0f as told, %.0f after",
		advice.Label(), 100*waitedBefore, 100*advice.Waited.Mean, 100*waited, advice.Loads.Mean, loads)
	assert.InEpsilon(t, waited, advice.Waited.Mean, 0.1)
	assert.InEpsilon(t, loads, advice.Loads.Mean, 0.1)
	assert.Less(t, waited, 0.95*waitedBefore)
}

func TestRecordingsAsTheyCome(t *testing.T) {
	traffic := quietTraffic(liveOptions{TTL: time.Second, Class: func(key string) string { return "tenant-" + key[len(key)-1:] }})
	traffic.warm, traffic.span = 0, 5*time.Second
	recording := traffic.run(t).recording
	whole, result := predict(t, recording)

	t.Run("gzipped", func(t *testing.T) {
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, _ = w.Write(recording)
		require.NoError(t, w.Close())
		assert.True(t, sim.IsRecording(zipped.Bytes()[:1024]))
		_, same := predict(t, zipped.Bytes())
		assert.Equal(t, result, same)
	})
	t.Run("cut short", func(t *testing.T) {
		cuts := 0
		for end := len(recording) / 2; end < len(recording)/2+20; end++ {
			w, err := replayOf(t, recording[:end])
			require.NoError(t, err)
			assert.Equal(t, whole.Log.Requests[100], w.Log.Requests[100])
			assert.InEpsilon(t, len(whole.Log.Requests)/2, len(w.Log.Requests), 0.2)
			cuts += strings.Count(strings.Join(w.Log.Notes, ""), "is cut short")
		}
		assert.Greater(t, cuts, 10, "a cut between two events cannot be seen")
	})
	t.Run("of nodes that share nothing", func(t *testing.T) {
		w, both := predict(t, recording, traffic.run(t).recording)
		assert.Equal(t, 2, w.Instances)
		assert.InEpsilon(t, 2*result.Loads, both.Loads, 0.05)
		assert.InEpsilon(t, 2*result.Requests, both.Requests, 0.01)
	})
	t.Run("with classes for routes", func(t *testing.T) {
		tuning, err := sim.Sweep(t.Context(), sim.SweepConfig{Workload: *whole, Seeds: 1, ClassicBetas: []float64{}, AdaptiveBetas: []float64{}, Windows: []float64{}, Idles: []float64{}})
		require.NoError(t, err)
		assert.Equal(t, "tenant-0", tuning.Routes[0].Pattern)
	})

	replace := func(old, with string) []byte { return bytes.Replace(recording, []byte(old), []byte(with), 1) }
	header := bytes.Index(recording, []byte("}\n")) + 2
	for want, files := range map[string][][]byte{
		"has format \"2\"":            {replace("recording 1", "recording 2")},
		"line ends have been changed": {bytes.ReplaceAll(recording, []byte("\n"), []byte("\r\n"))},
		"header cannot be read":       {recording[:header-5]},
		"shorter than a second":       {recording[:header+50]},
		"damaged":                     {append(recording[:header:header], 0x7f, 0)},
		"options that no cache has":   {replace("adaptive", "sideways")},
		"different options":           {recording, replace(`"beta":1`, `"beta":2`)},
		"is a copy":                   {recording, recording},
		"no time in common":           {recording, replace("2000-01-01", "2000-01-02")},
		"keys of recording 1 and recording 2 cannot be matched": {
			replace(`"fleet":false`, `"fleet":true`), bytes.Replace(replace(`"fleet":false`, `"fleet":true`), []byte(`_id":"`), []byte(`_id":"x`), 1),
		},
	} {
		_, err := replayOf(t, files...)
		assert.ErrorContains(t, err, want)
	}
}
