package xfetch_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/xfetch"
)

func (r *rig) failOnce(key string, err error) {
	r.t.Helper()
	reader := r.get(key)
	r.next().fails(err)
	reader.failed(err)
}

// Promise 7.
func TestAFailingOriginIsNotHammered(t *testing.T) {
	inBubble(t, "pauses double from the third failure, and success resets them", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.failOnce("k", errDown)
		r.failOnce("k", errDown)
		for _, ms := range []time.Duration{10, 20, 40, 80, 160, 320, 640, 1000, 1000} {
			r.failOnce("k", errDown)
			elapse(ms * time.Millisecond / 4 * 3)
			r.get("k").failed(xfetch.ErrBackoff).failed(errDown)
			r.requireNoLoad()
			elapse(ms * time.Millisecond / 4)
		}
		r.fill("other", textResult{Value: "v"})
		r.fill("k", textResult{Value: "v"})
		elapse(ttl)
		for range 3 {
			r.failOnce("k", errDown)
		}
	})

	inBubble(t, "2 s of failures at 5,000 reads a second", func(t *testing.T) {
		recovers := time.Now().Add(2 * time.Second)
		var calls atomic.Int64
		c := open(t, textOptions{Load: func(context.Context, string) (string, error) {
			calls.Add(1)
			if time.Sleep(time.Millisecond); time.Now().Before(recovers) {
				return "", errDown
			}
			return "v", nil
		}})
		readSteadily(200*time.Microsecond, 3*time.Second+2*time.Millisecond, func() {
			go func() { _, _ = c.Get(t.Context(), "k") }()
		})
		_, recovered := c.Peek("k")
		assert.True(t, recovered)
		assert.LessOrEqual(t, calls.Load(), int64(20))
	})

	inBubble(t, "not-found and private errors do not count", func(t *testing.T) {
		r := newRig(t, textOptions{})
		for _, err := range []error{xfetch.ErrNotFound, xfetch.PrivateError(errDown)} {
			for range 5 {
				r.failOnce("k", err)
			}
		}
		assert.Zero(t, r.Stats().LoadErrors)
	})

	inBubble(t, "a private success ends a run of failures", func(t *testing.T) {
		r := newRig(t, textOptions{})
		for range 5 {
			r.failOnce("k", errDown)
			r.fill("k", textResult{Value: "mine", Private: true})
		}
	})

	inBubble(t, "after a private error, a few other readers may try to refresh", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.fill("k", textResult{Value: "v"})
		elapse(lastMoment)
		for range 3 {
			r.get("k").got("v")
			r.next().fails(xfetch.PrivateError(errDown))
		}
		r.get("k").got("v")
		r.requireNoLoad()
	})

	inBubble(t, "a private error is not shared, and not covered by a stale value", func(t *testing.T) {
		r := expiredRig(t, textOptions{StaleIfError: window})
		first, second := r.get("k"), r.get("k")
		r.next().fails(xfetch.PrivateError(errDown))
		first.failed(errDown)
		second.waits()
		r.next().returns("v2")
		second.got("v2")
		assert.NoError(t, xfetch.PrivateError(nil))
	})
}
