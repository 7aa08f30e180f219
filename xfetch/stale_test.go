package xfetch_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/xfetch"
)

const window = 10 * time.Second

// expiredRig holds "v1" under "k", expired just now.
func expiredRig(t *testing.T, opts textOptions) *rig {
	r := newRig(t, opts)
	elapse(time.Millisecond) // so that the entry is not released at the very end of a window
	r.fill("k", textResult{Value: "v1"})
	elapse(ttl)
	return r
}

func TestStaleWhileRevalidate(t *testing.T) {
	inBubble(t, "answers at once, with one load behind", func(t *testing.T) {
		r := expiredRig(t, textOptions{StaleWhileRevalidate: window})
		assert.Equal(t, xfetch.Info{Stale: true, Age: ttl}, r.fetch("k").got("v1").info)
		r.get("k").got("v1")
		_, ok := r.Peek("k")
		assert.False(t, ok)
		r.next().returns("v2")
		r.requireNoLoad()
		r.get("k").got("v2")
		assert.EqualValues(t, 2, r.Stats().StaleAnswers)
	})

	inBubble(t, "ends with its window", func(t *testing.T) {
		r := expiredRig(t, textOptions{StaleWhileRevalidate: window})
		elapse(window - 1)
		r.get("k").got("v1")
		elapse(1)
		reader := r.get("k").waits()
		r.next().fails(errDown)
		reader.failed(errDown)
	})
}

func TestStaleIfError(t *testing.T) {
	inBubble(t, "waits for the load, and stands in for its error and its back-off", func(t *testing.T) {
		r := expiredRig(t, textOptions{StaleIfError: window})
		for range 3 {
			reader := r.fetch("k").waits()
			r.next().fails(errDown)
			assert.True(t, reader.got("v1").info.Stale)
		}
		r.get("k").got("v1")
		r.requireNoLoad()
	})

	inBubble(t, "is judged when the load fails", func(t *testing.T) {
		r := expiredRig(t, textOptions{StaleIfError: window})
		reader := r.get("k")
		elapse(window)
		r.next().fails(errDown)
		reader.failed(errDown)
	})

	inBubble(t, "is off by default", func(t *testing.T) {
		r := expiredRig(t, textOptions{})
		reader := r.get("k")
		r.next().fails(errDown)
		reader.failed(errDown)
	})
}

func TestSoftTimeout(t *testing.T) {
	opts := textOptions{StaleIfError: window, SoftTimeout: time.Second}

	inBubble(t, "serves the old value, and the load goes on", func(t *testing.T) {
		r := expiredRig(t, opts)
		reader := r.fetch("k")
		elapse(time.Second - 1)
		reader.waits()
		elapse(1)
		assert.True(t, reader.got("v1").info.Stale)
		r.next().returns("v2")
		r.get("k").got("v2")
	})

	inBubble(t, "waits on once the old value is deleted", func(t *testing.T) {
		r := expiredRig(t, opts)
		reader := r.get("k")
		assert.NoError(t, r.Delete(t.Context(), "k"))
		elapse(2 * time.Second)
		reader.waits()
		r.next().returns("v2")
		reader.got("v2")
	})

	inBubble(t, "does not cut Reload short", func(t *testing.T) {
		r := expiredRig(t, opts)
		reloader := r.reload("k")
		elapse(2 * time.Second)
		reloader.waits()
	})
}
