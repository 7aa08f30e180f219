package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// KeyRisk is how exposed one key is to a stampede.
type KeyRisk struct {
	Key      string        // from a log, untrusted text
	Number   int           // from 1: by first use in a log, and otherwise by popularity
	Rate     float64       // reads per second
	LoadTime time.Duration // the mean
	// Pileup is Rate times LoadTime: the reads that arrive during one load.
	Pileup float64
}

// keysAtRisk returns the n keys with the largest pile-up, the largest first.
func keysAtRisk(w *Workload, p *population, n int) []KeyRisk {
	rateOf, meanLoadTime := readRates(w, p), meanLoadTimes(w, p)
	top := make([]KeyRisk, 0, n+1)
	for k := range key(w.Keys) {
		risk := KeyRisk{Number: int(k) + 1, Rate: rateOf(k), LoadTime: meanLoadTime(k)}
		risk.Pileup = risk.Rate * risk.LoadTime.Seconds()
		if risk.Rate == 0 || len(top) == n && risk.Pileup <= top[n-1].Pileup {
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

// readsByKey needs a log.
func (w *Workload) readsByKey() []float64 {
	reads := make([]float64, w.Keys)
	for i, r := range w.replayed() {
		reads[r.Key] += w.readsOf(i)
	}
	return reads
}

func readRates(w *Workload, p *population) func(key) float64 {
	if w.Log == nil {
		return func(k key) float64 { return p.rates[k] }
	}
	reads := w.readsByKey()
	return func(k key) float64 { return reads[k] / max(1, w.end().Seconds()) }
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
