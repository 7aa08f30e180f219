package sim_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
)

func TestXFetchPaperMatchesTheClosedForms(t *testing.T) {
	const delta = 100 * ms
	paper := func(t *testing.T, n, beta float64, ttl time.Duration, lives float64) (sim.Result, sim.Prediction) {
		w := sim.Workload{Keys: 1, Rate: n / delta.Seconds(), TTL: ttl, LoadTime: delta, Lives: lives, WarmupLives: 1}
		cfg := sim.Config{Workload: w, Strategies: []sim.Strategy{sim.XFetchPaper}, Beta: beta, Seed: 1}
		return run(t, cfg).Results[0], sim.Predict(w.Rate, delta, beta)
	}
	for beta, stampede := range map[float64]float64{0.5: 7.39, 1: 2.72, 1.5: 1.95, 2: 1.65} {
		t.Run(fmt.Sprint("beta ", beta), func(t *testing.T) {
			t.Parallel()
			// The forms assume a life so long that no refresh comes at its very start.
			ttl := time.Duration(10 * beta * float64(delta))
			r, want := paper(t, 50, beta, ttl, 2500/beta)
			assert.InDelta(t, stampede, want.Stampede, 0.005)
			assert.InEpsilon(t, want.Stampede, r.Stampedes.Mean, 0.05)
			assert.InEpsilon(t, want.Gap, r.Gaps.Mean, 0.05)

			// At 50 reads per load time a late refresh is too rare to count, but its
			// form holds at any rate.
			r, want = paper(t, math.Exp(1/beta)/beta, beta, ttl, 10_000)
			late := r.Stampedes.Count - r.Gaps.Count + r.Gaps.Late
			assert.InEpsilon(t, want.Late, float64(late)/float64(r.Stampedes.Count), 0.05)
		})
	}
}

func TestGapsFollowTheirTheory(t *testing.T) {
	hotKey, manyKeys := smaller(t, "hot-key"), smaller(t, "mixed")
	hotKey.Lives = 2000
	for _, w := range []sim.Workload{hotKey, manyKeys} {
		report := run(t, sim.Config{Workload: w, Strategies: []sim.Strategy{sim.Classic, sim.RefreshAhead, sim.Adaptive}})
		for _, r := range report.Results[:2] {
			require.Len(t, r.Gaps.Theory, len(r.Gaps.Shares))
			var seen, expected float64
			for i, share := range r.Gaps.Shares {
				seen, expected = seen+share, expected+r.Gaps.Theory[i]
				assert.InDelta(t, expected, seen, 0.05, "%s on %d keys, up to bin %d", r.Label(), w.Keys, i)
			}
			assert.InDelta(t, 1, seen, 0.006)
		}
		assert.Nil(t, report.Result(sim.Adaptive).Gaps.Theory)
	}
}
