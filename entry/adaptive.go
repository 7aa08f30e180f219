package entry

import (
	"math"
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// maxLead is the share of a life that a rarely read key gives up.
	maxLead = 0.3
	// spread is the share of a life over which a cliff's refreshes are scattered.
	spread = 0.05
	// newest is the weight of the newest sample in a moving average.
	newest = 0.3
)

// lead returns, in nanoseconds, how long before expiry Adaptive aims to refresh.
// For m Poisson reads a life, ln(m)/m of the life minimises waits plus loads.
func (r *Rule) lead(l *Life, now clock.Instant) float64 {
	m := max(1, l.readRate(now)*l.span()/float64(time.Second))
	return r.Beta * l.span() * (min(maxLead, math.Log(m)/m) + spread*r.Random())
}

// readRate estimates the key's reads per second from this life and earlier ones.
func (l *Life) readRate(now clock.Instant) float64 {
	u := usage(l.usage.Load())
	lived := max(1, float64(now.Sub(l.Born))) / float64(time.Second)
	past := 0.0 // the seconds of evidence that earlier lives count for
	if u.pastRate() > 0 {
		past = l.span() / float64(time.Second)
	}
	return (u.pastRate()*past + float64(u.reads())) / (past + lived)
}

func smooth(average, sample float64) float64 {
	if average <= minDelta {
		return sample
	}
	return average + newest*(sample-average)
}
