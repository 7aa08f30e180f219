package entry

import "math"

const (
	// pooledLoads is how many loads the cache-wide statistics remember, roughly.
	pooledLoads = 2048
	// Until loads have been compared, their σ is taken to be 0.5.
	priorVariance = 0.5 * 0.5
	// minVariance keeps a margin for an origin that has been steady so far.
	minVariance = 0.2 * 0.2
	// surprise is the square of the number of σ that marks a change and not chance.
	surprise = 3.5 * 3.5
	// beyondSlowest limits a forecast to this many times the slowest recent load.
	// Loads that are often very quick have a large σ, but no long tail to go with it.
	beyondSlowest = 3
)

// loadTimes is what all keys together say about load times, which it takes to be
// log-normal. A key loads once a life, too seldom to show how much its loads
// vary, so each key has its own median and all share one σ.
type loadTimes struct {
	logMean, loads        sharedFloat
	median                sharedFloat // e to the logMean, so that a Set need not work it out
	logVariance, compared sharedFloat // of a load about its key's median
	slowest               sharedFloat // fades with each load
}

func (t *loadTimes) observe(took float64) {
	mean, n := t.logMean.load(), min(t.loads.load()+1, pooledLoads)
	mean += (math.Log(took) - mean) / n
	t.logMean.store(mean)
	t.median.store(math.Exp(mean))
	t.loads.store(n)
	t.slowest.store(max(took, t.slowest.load()*(1-1.0/pooledLoads)))
}

// typical stands in for the load time of a value that was set.
func (t *loadTimes) typical() float64 { return t.median.load() }

func (t *loadTimes) variance() float64 {
	if t.compared.load() == 0 {
		return priorVariance
	}
	return max(minVariance, t.logVariance.load())
}

// smooth returns a key's median after one more load, and counts the load in h.
func (t *loadTimes) smooth(median, took float64, h *history) float64 {
	if h.loads == 0 {
		h.loads = 1
		return took
	}
	miss := math.Log(took / median)
	square := miss * miss / (1 + 1/float64(h.loads)) // the median has an error too
	variance, n := t.variance(), min(t.compared.load()+1, pooledLoads)
	t.logVariance.store(variance + (min(square, surprise*variance)-variance)/n) // one outlier must not set σ
	t.compared.store(n)

	h.loads = min(h.loads+1, maxLoads)
	if miss > 0 && square > surprise*variance {
		h.loads = 2 // earlier loads now count for one
	}
	return median * math.Exp(miss/float64(h.loads))
}

// forecast returns the median time of a key's next load, and the time that it will
// exceed only with chance risk, given its median over a number of loads.
func (t *loadTimes) forecast(median float64, loads int, risk float64) (usual, slow float64) {
	limit, variance := beyondSlowest*max(median, t.slowest.load()), t.variance()

	// A key's median rests on few loads. Unless it differs from the cache's by more than its
	// own error, the cache's is the better guess (shrinkage).
	doubt := variance / float64(max(1, loads))
	apart := math.Log(median) - t.logMean.load()
	own := 1 - 2*doubt/max(2*doubt, apart*apart)
	center := t.logMean.load() + own*apart
	variance += own * doubt

	z := math.Sqrt2 * math.Erfcinv(2*risk)
	return math.Exp(center), min(limit, math.Exp(center+z*math.Sqrt(variance)))
}
