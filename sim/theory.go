package sim

import (
	"math"
	"time"
)

const (
	gapBins    = 40
	gapsBinned = 0.995 // a long tail would squeeze the rest into a few bins

	singleKeys      = 200 // the most popular, which the theory takes one by one
	theoryLoadTimes = 32  // that it averages over
)

// Prediction holds the closed forms of XFetch without coalescing.
type Prediction struct {
	Stampede float64       // the mean number of loads begun within one load time of the first
	Gap      time.Duration // how long before expiry the first begins, on average
	Late     float64       // the chance that it ends after expiry
}

// Predict returns the closed forms for one key with Poisson reads, at a rate per
// second, and a fixed load time. They hold from about 50 reads per load time.
func Predict(rate float64, loadTime time.Duration, beta float64) Prediction {
	const eulerGamma = 0.5772156649
	n := rate * loadTime.Seconds()
	return Prediction{
		Stampede: math.Exp(1 / beta),
		Gap:      time.Duration(float64(loadTime) * beta * (math.Log(n*beta) + eulerGamma)),
		Late:     math.Exp(-n * beta * math.Exp(-1/beta)),
	}
}

// gapCurve is proportional to the number of early refreshes that begin more than
// gap seconds before expiry.
type gapCurve func(gap float64) float64

// gapTheory returns the curve for a policy, or nil if there is no closed form.
//
// A key's reads that would refresh it are themselves a Poisson process. If h of
// them are expected more than gap before expiry, one comes with chance 1 - e^-h.
func gapTheory(w *Workload, keys *population, p Policy) gapCurve {
	if w.Log != nil || w.Arrivals != Poisson || p.Strategy != RefreshAhead && p.Strategy != Classic && p.Strategy != XFetchPaper {
		return nil
	}
	ttl, share := w.TTL.Seconds(), 1.0
	if w.Tier == NoTier {
		share /= float64(w.Instances)
	}
	firingReads := func(rate, delta, gap float64) float64 {
		if p.Strategy == RefreshAhead {
			return rate * max(0, p.Window*ttl-gap)
		}
		scale := delta * p.Beta
		return rate * scale * max(0, math.Exp(-gap/scale)-math.Exp(-ttl/scale))
	}
	var factors [theoryLoadTimes]float64 // evenly spaced quantiles of the load time over its median
	for i := range factors {
		factors[i] = math.Exp(w.LoadSigma * math.Sqrt2 * math.Erfinv((2*float64(i)+1)/theoryLoadTimes-1))
	}
	return func(gap float64) (sum float64) {
		// Popular keys differ most, so they are taken singly and the rest in growing groups.
		for k := 0; k < w.Keys; {
			group := min(1+k/singleKeys, w.Keys-k)
			rate, median := keys.rates[k]*share, keys.median(key(k)).Seconds()
			lives := float64(group) / (ttl + 1/rate)
			for _, factor := range factors {
				sum -= lives * math.Expm1(-firingReads(rate, max(1e-9, median*factor), gap))
			}
			k += group
		}
		return sum
	}
}

// fillBins makes the histogram of the samples, with the theory if there is one.
func (g *Gaps) fillBins(theory gapCurve) {
	if len(g.Samples) == 0 {
		return
	}
	widest := g.Samples[int(gapsBinned*float64(len(g.Samples)))]
	g.BinWidth, g.Shares = widest/gapBins+1, make([]float64, gapBins)
	for _, gap := range g.Samples {
		if i := gap / g.BinWidth; i < gapBins {
			g.Shares[i] += 1 / float64(len(g.Samples))
		}
	}
	if theory == nil {
		return
	}
	all := theory(0)
	if !(all > 0) {
		return
	}
	beyond := all
	for i := range gapBins {
		next := theory(float64(i+1) * g.BinWidth.Seconds())
		g.Theory, beyond = append(g.Theory, (beyond-next)/all), next
	}
}
