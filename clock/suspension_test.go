package clock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheStopwatchCountsASuspension(t *testing.T) {
	const slack = float64(time.Minute)
	s := Start(Real{})
	// The calendar cannot be moved, so the test moves what the stopwatch last saw of it.
	leap := func(by time.Duration) {
		s.lead -= by
		time.Sleep(2 * ceilingSlack)
	}
	leap(-2 * time.Hour)
	assert.InDelta(t, 0, float64(s.Now()), slack, "time never goes back")
	leap(time.Hour)
	now := s.Renew()
	assert.InDelta(t, float64(time.Hour), float64(now), slack)
	leap(0)
	assert.InDelta(t, float64(now), float64(s.Now()), slack, "it is counted once")
	assert.InDelta(t, float64(now), float64(s.InstantOf(time.Now())), slack)
	real, _ := s.RealTime(now)
	assert.WithinDuration(t, time.Now(), real, time.Minute)
}

func TestAFreezeBetweenTheTwoClocksIsNoSuspension(t *testing.T) {
	s := Start(Real{})
	readings := [][2]time.Duration{{time.Hour, 0}, {time.Hour, time.Hour}, {time.Hour, time.Hour}, {time.Hour, time.Hour}}
	read := func() (monotonic, calendar time.Duration) {
		monotonic, calendar, readings = readings[0][0], readings[0][1], readings[1:]
		return monotonic, calendar
	}
	s.countSuspension(read)
	s.countSuspension(read)
	assert.Zero(t, s.suspended.Load())
}
