package clock

import (
	"math"
	"time"
)

// Instant is a reading of a [Stopwatch]: the nanoseconds since it started.
// Its arithmetic saturates, so that a TTL of [math.MaxInt64] means "for ever"
// and not "long ago".
type Instant int64

const (
	// Never is later than every reading.
	Never Instant = math.MaxInt64
	// longAgo leaves room to subtract any reading without overflow.
	longAgo Instant = math.MinInt64 / 2
)

// Add returns t+d.
func (t Instant) Add(d time.Duration) Instant {
	sum := t + Instant(d)
	switch {
	case d > 0 && sum < t:
		return Never
	case d < 0 && sum > t:
		return longAgo
	}
	return max(sum, longAgo)
}

// Sub returns t-u.
func (t Instant) Sub(u Instant) time.Duration {
	d := time.Duration(t - u)
	switch {
	case t > u && d < 0:
		return math.MaxInt64
	case t < u && d > 0:
		return math.MinInt64
	}
	return d
}
