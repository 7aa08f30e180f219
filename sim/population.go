package sim

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/xfetch/xfetch/sim/accesslog"
)

// key numbers a key: by popularity, or as its log does.
type key = uint32

// population is what each key is like. It does not depend on the seed, so that
// the seeds of a sweep repeat one workload.
type population struct {
	rates   []float64       // reads per second; nil for a log
	medians []time.Duration // of load times; nil if all are the workload's
	typical time.Duration
	classes classes

	routes  []string // of a log that is swept
	routeOf []uint8  // by key
}

func newPopulation(w *Workload) *population {
	p := &population{typical: w.LoadTime, classes: newClasses(w)}
	if w.Log == nil {
		p.rates = make([]float64, w.Keys)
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
	if w.Log != nil {
		p.borrowLoadTimes(w.Log)
	}
	return p
}

// borrowLoadTimes lets a request with no response time, such as a hit in a cache's
// log, take as long as the last of its key that has one.
func (p *population) borrowLoadTimes(log *accesslog.Log) {
	timed := func(r read) bool { return r.LoadMicros > 0 }
	if !slices.ContainsFunc(log.Requests, timed) || allTimed(log) {
		return
	}
	if p.medians == nil {
		p.medians = slices.Repeat([]time.Duration{p.typical}, len(log.Keys))
	}
	for _, r := range log.Requests {
		if timed(r) {
			p.medians[r.Key] = time.Duration(r.LoadMicros) * time.Microsecond
		}
	}
}

func allTimed(log *accesslog.Log) bool {
	return !slices.ContainsFunc(log.Requests, func(r read) bool { return r.LoadMicros == 0 })
}

func (p *population) median(k key) time.Duration {
	if p.medians == nil {
		return p.typical
	}
	return p.medians[int(k)%len(p.medians)] // a burst's keys are like the others
}
