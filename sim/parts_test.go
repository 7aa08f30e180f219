package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"
)

func TestArrivalsHaveTheirRatesAndSpacing(t *testing.T) {
	// The pauses of one key vary by this much of their mean.
	for arrivals, variation := range map[Arrivals]float64{Poisson: 1, Bursty: 3.7, Even: 0} {
		w, err := Workload{Keys: 10, Rate: 30, Zipf: 1, Arrivals: arrivals, TTL: time.Hour, Lives: 5, LoadTime: 1}.resolve()
		require.NoError(t, err)
		counts, pauses := make([]float64, w.Keys), []float64{}
		var last, lastOfRarest time.Duration
		for batch := range batches(&w, newPopulation(&w), 1) {
			for _, r := range batch {
				if r.At < last {
					require.Fail(t, "out of order")
				}
				last = r.At
				if counts[r.Key]++; r.Key == 9 {
					pauses, lastOfRarest = append(pauses, (r.At-lastOfRarest).Seconds()), r.At
				}
			}
		}
		const harmonic10 = 2.929
		for k, count := range counts {
			assert.InEpsilon(t, w.Rate/harmonic10/float64(k+1), count/w.Duration.Seconds(), 0.1, "%s key %d", arrivals, k)
		}
		mean, deviation := stat.MeanStdDev(pauses, nil)
		assert.InDelta(t, variation, deviation/mean, 0.01+variation/10, arrivals)
	}
}

func TestLuckIsNormalAndIndependentOfOtherKeys(t *testing.T) {
	alone, together := newLuck(2, 1), newLuck(2, 1)
	const n = 100_000
	var first, second []float64
	for range n {
		first, second = append(first, together.next(0)), append(second, together.next(1))
		if alone.next(1) != second[len(second)-1] {
			require.Fail(t, "one key's loads changed another's")
		}
	}
	assert.InDelta(t, 0, stat.Correlation(first, second, nil), 0.015)
	assert.InDelta(t, 0, stat.Correlation(first[1:], first[:n-1], nil), 0.015)
	slices.Sort(first)
	for share, z := range map[float64]float64{0.01: -2.326, 0.5: 0, 0.8413: 1, 0.999: 3.09} {
		assert.InDelta(t, z, first[int(share*n)], 0.1)
	}
}

func TestPercentilesAreWithinOnePercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var h waitHistogram
	waits := make([]time.Duration, 10_000)
	for i := range waits {
		waits[i] = time.Duration(1e7 * math.Exp(2*random.NormFloat64()))
		h.add(waits[i], 1)
	}
	slices.Sort(waits)
	got := h.percentiles(10_000)
	assert.InEpsilonSlice(t, []time.Duration{waits[4999], waits[8999], waits[9899], waits[9989]}, []time.Duration{got.P50, got.P90, got.P99, got.P999}, 0.01)

	all := h.percentiles(2_000_000)
	assert.Zero(t, all.P99)
	assert.InEpsilon(t, waits[7999], all.P999, 0.01)
}

func TestAgendaSorts(t *testing.T) {
	var a agenda
	for _, at := range rand.New(rand.NewPCG(1, 2)).Perm(100) {
		a.push(appointment{at: time.Duration(at)})
	}
	for want := range time.Duration(100) {
		require.Equal(t, want, a[0].at)
		a.pop()
	}
	assert.Empty(t, a)
}

func TestABacklogPastTheLimitIsAnError(t *testing.T) {
	w, err := Workload{Keys: 1, Rate: 1, TTL: time.Second, LoadTime: time.Second}.resolve()
	require.NoError(t, err)
	world := newWorld(&w, newPopulation(&w), Policy{Strategy: Singleflight}, 0)
	world.waiting = maxWaitingReads - 1
	require.NoError(t, world.play(make([]read, 1)))
	assert.ErrorContains(t, world.play(make([]read, 1)), "the limits are 1000000 and 20000000")
}

func TestTheEnginesTimerIsPutOffOnlyForALongTTL(t *testing.T) {
	for ttl, want := range map[time.Duration]time.Duration{time.Millisecond: 61 * time.Second, time.Minute: 61 * time.Second, time.Hour: 2 * time.Minute} {
		line := newTimeline()
		line.moveTo(time.Second / 2)
		var fired time.Duration
		newEngineClock(line, ttl).AfterFunc(61*time.Second-line.Elapsed(), func() { fired = line.Elapsed() })
		line.moveTo(time.Hour)
		assert.Equal(t, want, fired, ttl)
	}
}

func TestLargeWorkloadsUseFewerCores(t *testing.T) {
	assert.Equal(t, 64, parallelism(&Workload{Keys: 100_000, Instances: 1}, 64))
	assert.Equal(t, 2, parallelism(&Workload{Keys: 1_000_000, Instances: 10}, 64))
	assert.Equal(t, 1, parallelism(&Workload{Keys: 50_000_000, Instances: 1}, 1))
}
