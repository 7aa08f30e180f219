package xfetch_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

func (r *rig) shutdown(ctx context.Context) *call {
	return r.start(func(c *call) { c.err = r.Shutdown(ctx) })
}

func TestShutdown(t *testing.T) {
	inBubble(t, "lets the loads that have begun answer their callers", func(t *testing.T) {
		r := newRig(t, textOptions{MaxConcurrentLoads: 1})
		running, load, queued := r.get("running"), r.next(), r.get("queued")
		shutdown := r.shutdown(t.Context()).waits()
		joined := r.get("running")
		require.NoError(t, load.ctx.Err())
		load.returns("1")
		running.got("1")
		joined.got("1")
		shutdown.waits()
		r.nextFor("queued").returns("2")
		queued.got("2")
		shutdown.got("")
		r.get("running").failed(xfetch.ErrClosed)
		r.shutdown(t.Context()).got("")
	})
	inBubble(t, "begins no load meanwhile, and serves what it has", func(t *testing.T) {
		r := newBatchRig(t, textOptions{StaleIfError: time.Hour, LoadTimeout: time.Hour})
		r.set("stale", "old")
		elapse(ttl)
		r.set("booked", "v")
		r.get("running")
		load := r.next()
		readSteadily(time.Second, ttl/2, func() { r.get("booked").got("v") })
		r.shutdown(t.Context())
		r.get("missing").failed(xfetch.ErrClosed)
		r.reload("booked").failed(xfetch.ErrClosed)
		assert.ErrorIs(t, r.getMany("missing").err, xfetch.ErrClosed)
		r.get("stale").got("old")
		elapse(ttl/2 - time.Nanosecond)
		r.get("booked").got("v")
		r.requireNoLoad()
		assert.Zero(t, r.Stats().LoadErrors)
		load.returns("v")
	})
	inBubble(t, "lets a running loader read other keys", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.get("outer")
		outer, shutdown := r.next(), r.shutdown(t.Context())
		inner := r.getWith(outer.ctx, "inner")
		r.nextFor("inner").returns("i")
		inner.got("i")
		outer.returns("o")
		shutdown.got("")
	})
	inBubble(t, "waits for a loader that has outlasted its load", func(t *testing.T) {
		r := newRig(t, textOptions{LoadTimeout: time.Second})
		r.get("k")
		elapse(time.Minute)
		shutdown := r.shutdown(t.Context()).waits()
		r.next().does(func() (textResult, error) { panic("late") })
		shutdown.got("")
	})
	inBubble(t, "closes when its context ends, and waits for no callback then", func(t *testing.T) {
		proceed := make(chan struct{})
		defer close(proceed)
		r := newRig(t, textOptions{OnLoad: func(context.Context, string, xfetch.LoadEvent) { <-proceed }})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		reader, shutdown := r.get("k"), r.shutdown(ctx)
		elapse(time.Second)
		shutdown.failed(context.DeadlineExceeded)
		reader.failed(xfetch.ErrClosed)
		assert.Error(t, r.next().ctx.Err())
	})
	inBubble(t, "of an idle cache succeeds with an ended context", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		newRig(t, textOptions{}).shutdown(ctx).got("")
	})
	inBubble(t, "may be called by a callback", func(t *testing.T) {
		var r *rig
		r = newRig(t, textOptions{OnLoad: func(ctx context.Context, _ string, _ xfetch.LoadEvent) { assert.NoError(t, r.Shutdown(ctx)) }})
		r.fill("k", textResult{Value: "v"})
		synctest.Wait()
		require.Zero(t, r.Len())
	})
}

func TestNoLoaderOutlivesShutdown(t *testing.T) {
	for round := range 50 {
		var poolClosed atomic.Bool
		c := open(t, textOptions{MaxEntries: 10, MaxConcurrentLoads: round % 3, Load: func(_ context.Context, key string) (string, error) {
			dawdle(1)
			assert.False(t, poolClosed.Load())
			return key, nil
		}})
		var busy, all sync.WaitGroup
		for g := range 8 {
			busy.Add(1)
			all.Go(func() {
				var err error
				for i := 0; err == nil; i++ {
					if i == 10 {
						busy.Done()
					}
					_, err = c.Get(t.Context(), fmt.Sprint(g/2, i))
				}
				assert.ErrorIs(t, err, xfetch.ErrClosed)
			})
		}
		busy.Wait()
		require.NoError(t, c.Shutdown(t.Context()))
		poolClosed.Store(true)
		all.Wait()
	}
}
