package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// key numbers a key: by popularity, or as its log does.
type key = uint32

// population is what each key is like. It does not depend on the seed, so that
// the seeds of a sweep repeat one workload.
type population struct {
	rates   []float64       // reads per second
	medians []time.Duration // of load times; nil if all are the workload's
	typical time.Duration
}

func newPopulation(w *Workload) *population {
	p := &population{rates: make([]float64, w.Keys), typical: w.LoadTime}
	if w.Log != nil {
		each := 1 / max(1, w.end().Seconds())
		for _, r := range w.replayed() {
			p.rates[r.Key] += each
		}
	} else {
		sum := 0.0
		for k := range p.rates {
			p.rates[k] = math.Pow(float64(k+1), -w.Zipf)
			sum += p.rates[k]
		}
		for k := range p.rates {
			p.rates[k] *= w.Rate / sum
		}
	}
	if w.KeySigma > 0 {
		random := keyStream.random(0)
		longest := float64(max(w.LoadTime, cmp.Or(w.MaxLoadTime, MaxDuration)))
		p.medians = make([]time.Duration, w.Keys)
		for k := range p.medians {
			p.medians[k] = time.Duration(min(longest, float64(w.LoadTime)*math.Exp(w.KeySigma*random.NormFloat64())))
		}
	}
	return p
}

func (p *population) median(k key) time.Duration {
	if p.medians == nil {
		return p.typical
	}
	return p.medians[k]
}

// KeyRisk is how exposed one key is to a stampede.
type KeyRisk struct {
	Key      string        // from a log, untrusted text
	Rate     float64       // reads per second
	LoadTime time.Duration // the mean
	// Pileup is Rate times LoadTime: the reads that arrive during one load.
	Pileup float64
}

// keysAtRisk returns the n keys with the largest pile-up, the largest first.
func keysAtRisk(w *Workload, p *population, n int) []KeyRisk {
	meanLoadTime := meanLoadTimes(w, p)
	top := make([]KeyRisk, 0, n+1)
	for k, rate := range p.rates {
		risk := KeyRisk{Rate: rate, LoadTime: meanLoadTime(key(k))}
		risk.Pileup = rate * risk.LoadTime.Seconds()
		if rate == 0 || len(top) == n && risk.Pileup <= top[n-1].Pileup {
			continue
		}
		if risk.Key = fmt.Sprintf("key-%d", k+1); w.Log != nil {
			risk.Key = w.Log.Keys[k]
		}
		top = append(top, risk)
		slices.SortStableFunc(top, func(a, b KeyRisk) int { return cmp.Compare(b.Pileup, a.Pileup) })
		top = top[:min(n, len(top))]
	}
	return top
}

// meanLoadTimes goes by a key's logged response times, if it has any.
func meanLoadTimes(w *Workload, p *population) func(key) time.Duration {
	meanOverMedian := math.Exp(w.LoadSigma * w.LoadSigma / 2)
	modelled := func(k key) time.Duration {
		return time.Duration(min(float64(MaxDuration), float64(p.median(k))*meanOverMedian))
	}
	if w.Log == nil {
		return modelled
	}
	micros, counts := make([]uint64, w.Keys), make([]uint32, w.Keys)
	for _, r := range w.replayed() {
		if r.LoadMicros > 0 {
			micros[r.Key] += uint64(r.LoadMicros)
			counts[r.Key]++
		}
	}
	return func(k key) time.Duration {
		if counts[k] == 0 {
			return modelled(k)
		}
		return time.Duration(micros[k]/uint64(counts[k])) * time.Microsecond
	}
}
