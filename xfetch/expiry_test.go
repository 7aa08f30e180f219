package xfetch_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/xfetch"
)

// Promise 1.
func TestNeverExpired(t *testing.T) {
	inBubble(t, "to the nanosecond, from the end of the load", func(t *testing.T) {
		r := newRig(t, textOptions{Refresh: xfetch.Never})
		r.get("k")
		elapse(1500 * time.Millisecond) // off the whole seconds at which entries are released
		r.next().returns("v1")
		elapse(lastMoment)
		r.get("k").got("v1")
		elapse(time.Nanosecond)
		_, ok := r.Peek("k")
		assert.False(t, ok)
		r.get("k").waits()
	})

	inBubble(t, "while a refresh hangs and ignores its context", func(t *testing.T) {
		r := newRig(t, textOptions{})
		elapse(time.Millisecond)
		r.fill("k", textResult{Value: "v1"})
		elapse(lastMoment)
		r.get("k").got("v1")
		hung := r.next()
		elapse(time.Nanosecond)
		reader := r.get("k").waits()

		elapse(30 * time.Second)
		reader.failed(context.DeadlineExceeded)
		reader = r.get("k")
		r.next().returns("v2")
		reader.got("v2")
		hung.returns("late")
		r.get("k").got("v2")
	})

	inBubble(t, "when time has passed and no timer has run", func(t *testing.T) {
		frozen := timerlessClock{clock.NewFake(time.Now())}
		r := newRig(t, textOptions{Clock: frozen})
		r.fill("k", textResult{Value: "v1"})
		frozen.Advance(ttl)
		reader := r.get("k").waits()

		frozen.Advance(time.Hour)
		r.next().returns("read an hour ago")
		reader.failed(context.DeadlineExceeded)
	})
}

// timerlessClock is what a process sees on waking from a freeze.
type timerlessClock struct{ *clock.Fake }

func (c timerlessClock) AfterFunc(time.Duration, func()) clock.Timer {
	return c.Fake.AfterFunc(0, func() {})
}

// The cycle counter is only used on real time, so this test cannot use fake time.
// A slow machine can make it check less, but not fail.
func TestNeverExpiredOnTheRealClock(t *testing.T) {
	const life = 3 * time.Millisecond
	c := open(t, textOptions{TTL: life, Refresh: xfetch.Never})
	for round := range 20 {
		require.NoError(t, c.Set(t.Context(), "k", "v"))
		expiredBy := time.Now().Add(life)
		for live := true; live; {
			asked := time.Now()
			_, err := c.Get(t.Context(), "k")
			_, peeked := c.Peek("k")
			live = err == nil || peeked
			require.False(t, live && asked.After(expiredBy))
			if live && round%2 == 0 {
				time.Sleep(life) // as in a freeze, nothing renews the cached time
			}
		}
	}
}

func TestJitterOnlyShortensLives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 2000
		c := open(t, textOptions{Jitter: 0.5})
		for i := range keys {
			require.NoError(t, c.Set(t.Context(), fmt.Sprint(i), "v"))
		}
		live := func() (n int) {
			for i := range keys {
				if _, ok := c.Peek(fmt.Sprint(i)); ok {
					n++
				}
			}
			return n
		}
		elapse(ttl / 2)
		assert.Equal(t, keys, live())
		elapse(ttl / 4)
		assert.InDelta(t, keys/2, live(), keys/10)
		elapse(ttl / 4)
		assert.Zero(t, live())
	})
}
