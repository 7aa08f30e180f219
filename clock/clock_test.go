package clock

import (
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestFakeRunsTimersInOrderAtTheirOwnTimes(t *testing.T) {
	f := NewFake(time.Unix(100, 0))
	var ran []string
	at := func(d time.Duration, name string) Timer {
		return f.AfterFunc(d, func() { ran = append(ran, name+"@"+f.Elapsed().String()) })
	}
	at(2*time.Second, "b")
	at(2*time.Second, "c")
	past := at(-time.Second, "past")
	f.AfterFunc(time.Second, func() { at(500*time.Millisecond, "nested") })
	at(math.MaxInt64, "never")
	assert.True(t, at(time.Second, "stopped").Stop())

	f.Advance(3 * time.Second)
	f.Advance(-time.Hour)
	assert.Equal(t, []string{"past@0s", "nested@1.5s", "b@2s", "c@2s"}, ran)
	assert.Equal(t, time.Unix(103, 0), f.Now())
	assert.False(t, past.Stop())
}

func TestInstantsSaturate(t *testing.T) {
	assert.Equal(t, Instant(7), Instant(10).Add(-3))
	assert.Equal(t, Never, Instant(1).Add(math.MaxInt64))
	assert.Equal(t, longAgo, Instant(-1).Add(math.MinInt64))
	assert.Equal(t, time.Duration(math.MaxInt64), Never.Sub(-1))
	assert.Equal(t, time.Duration(math.MinInt64), longAgo.Sub(Never))
}

// This needs the real clock, but holds however slow the machine is.
func TestTheCeilingIsNeverInThePast(t *testing.T) {
	s := Start(Real{})
	if s.trusted == 0 {
		t.Log("this processor has no usable counter, so there must never be a ceiling")
	}
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 100_000 {
				before := s.Now()
				if !s.HasCeiling() {
					s.Renew()
				} else if s.Ceiling() < before {
					assert.Fail(t, "the ceiling is in the past")
					return
				}
			}
		})
	}
	wg.Wait()
	time.Sleep(ceilingSlack) // as in a freeze, nobody renews
	assert.False(t, s.HasCeiling())
}

func TestFakeTimeHasNoCeiling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := NewFake(time.Time{})
		for _, s := range []*Stopwatch{Start(Real{}), Start(f)} {
			s.Renew()
			assert.False(t, s.HasCeiling())
		}
	})
}
