package sim

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

type counts struct{ requests, waited, stale, loads int64 }

// throughTheCache plays a workload to the public cache, with real goroutines.
func throughTheCache(t *testing.T, w *Workload, opts xfetch.Options[key, bool]) (c counts) {
	keys := newPopulation(w)
	synctest.Test(t, func(t *testing.T) {
		var loads, waited atomic.Int64
		opts.TTL, opts.MaxEntries = w.TTL, w.MaxEntries
		opts.Load = func(_ context.Context, k key) (bool, error) {
			loads.Add(1)
			time.Sleep(keys.median(k))
			return true, nil
		}
		cache, err := xfetch.New(opts)
		require.NoError(t, err)
		defer cache.Close()

		var readers sync.WaitGroup
		start := time.Now()
		for batch := range batches(w, keys, 0) {
			for _, r := range batch {
				time.Sleep(r.At - time.Since(start))
				c.requests++
				readers.Go(func() {
					_, err := cache.Get(t.Context(), r.Key)
					assert.NoError(t, err)
					if time.Since(start) > r.At {
						waited.Add(1)
					}
				})
				synctest.Wait()
			}
		}
		readers.Wait()
		time.Sleep(loadTimeout)
		c.waited, c.loads, c.stale = waited.Load(), loads.Load(), int64(cache.Stats().StaleAnswers)
	})
	return c
}

func TestTheSimulatorAgreesWithTheCache(t *testing.T) {
	type options = xfetch.Options[key, bool]
	usual := Workload{
		Keys: 100, Rate: 200, Zipf: 1, TTL: 5 * time.Second, Lives: 15,
		LoadTime: 100 * time.Millisecond, KeySigma: 1, MaxLoadTime: time.Second,
	}
	bounded, crowded := usual, usual
	bounded.MaxEntries = 40
	crowded.Keys, crowded.Rate, crowded.Zipf, crowded.LoadTime, crowded.Lives = 600, 1000, 0, time.Second, 2

	for name, c := range map[string]struct {
		workload Workload
		strategy Strategy
		opts     options
		random   bool // the cache's own draws cannot be seeded
	}{
		"coalescing":             {usual, Singleflight, options{Refresh: xfetch.Never}, false},
		"eviction":               {bounded, Singleflight, options{Refresh: xfetch.Never}, false},
		"stale-while-revalidate": {usual, SWR, options{Refresh: xfetch.Never, StaleWhileRevalidate: usual.TTL}, false},
		// With such a beta every read asks for a refresh, and more than there are slots.
		"the limit on refreshes": {crowded, Classic, options{Refresh: xfetch.Classic, Beta: 1e15}, false},
		"classic":                {usual, Classic, options{Refresh: xfetch.Classic}, true},
		"adaptive":               {usual, Adaptive, options{}, true},
	} {
		t.Run(name, func(t *testing.T) {
			report, err := Run(t.Context(), Config{Workload: c.workload, Strategies: []Strategy{c.strategy}, Beta: c.opts.Beta})
			require.NoError(t, err)
			r := report.Results[0]
			simulated, actual := counts{r.Requests, r.Waited, r.Stale, r.Loads}, throughTheCache(t, &report.Workload, c.opts)
			if !c.random {
				assert.Equal(t, actual, simulated)
				return
			}
			assert.Equal(t, actual.requests, simulated.requests)
			assert.InEpsilon(t, actual.loads, simulated.loads, 0.04)
			assert.InDelta(t, actual.waited, simulated.waited, 6*math.Sqrt(float64(simulated.waited)))
		})
	}
}
