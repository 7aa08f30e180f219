package xfetch_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// farBehind is more callbacks than may run and wait together.
const farBehind = 2000

// Promise 8. The callback takes 5 ms under a lock, and 1,000 callers come each second.
func TestSlowCallbacksAreBounded(t *testing.T) {
	const callers, entries = 6000, 100
	options := map[string]func(o *textOptions, slow func()){
		"OnLoad": func(o *textOptions, slow func()) {
			o.OnLoad = func(context.Context, string, xfetch.LoadEvent) { slow() }
		},
		"OnRemove": func(o *textOptions, slow func()) { o.OnRemove = func(string, string, xfetch.Removal) { slow() } },
		"OnRemove, of values that expire": func(o *textOptions, slow func()) {
			o.TTL, o.MaxEntries, o.OnRemove = time.Millisecond, 0, func(string, string, xfetch.Removal) { slow() }
		},
		"Trace": func(o *textOptions, slow func()) {
			o.Trace = func(ctx context.Context, _ xfetch.TraceStart) (context.Context, func(xfetch.TraceEnd)) {
				return ctx, func(xfetch.TraceEnd) { slow() }
			}
		},
	}
	for name, set := range options {
		inBubble(t, name, func(t *testing.T) {
			var reported atomic.Int64
			lock := make(chan struct{}, 1)
			opts := textOptions{MaxEntries: entries, Load: echo}
			set(&opts, func() {
				lock <- struct{}{}
				time.Sleep(5 * time.Millisecond)
				reported.Add(1)
				<-lock
			})
			c, before := open(t, opts), runtime.NumGoroutine()
			var wg sync.WaitGroup
			for i := range callers {
				wg.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
					defer cancel()
					_, _ = c.Get(ctx, fmt.Sprint(i))
				})
				elapse(time.Millisecond)
			}
			assert.Less(t, runtime.NumGoroutine()-before, 400)
			wg.Wait()
			loads := int64(c.Stats().Loads)
			assert.Less(t, loads-reported.Load(), int64(3100), "callbacks that wait")
			assert.Greater(t, reported.Load(), int64(900), "they are kept busy")
			require.NoError(t, c.Close())
			assert.Equal(t, loads, reported.Load(), "none is lost")
		})
	}
}

// fallBehind returns a rig whose OnRemove blocks until proceed is closed, and is far behind.
func fallBehind(t *testing.T, opts textOptions, then func(key string)) (r *rig, proceed chan struct{}) {
	proceed = make(chan struct{})
	opts.OnRemove = func(key, _ string, _ xfetch.Removal) { <-proceed; then(key) }
	opts.LoadMany = noteBatches(new(journal[batchCall]), 0)
	opts.MaxEntries = 10
	r = newRig(t, opts)
	r.start(func(*call) { _, _ = r.GetMany(t.Context(), keysOf("a", farBehind)) })
	require.NoError(t, r.Resize(100, 0))
	return r, proceed
}

func TestWhileCallbacksAreBehind(t *testing.T) {
	inBubble(t, "whatever adds values waits, and the rest goes on", func(t *testing.T) {
		r, proceed := fallBehind(t, textOptions{}, func(string) {})
		set := r.start(func(c *call) { c.err = r.Set(t.Context(), "set", "v") }).waits()
		r.get("set").got("v")
		miss, many, reload := r.get("miss").waits(), r.getMany("many").waits(), r.reload("reload").waits()
		ctx, leave := context.WithCancel(t.Context())
		impatient := r.getWith(ctx, "impatient")
		leave()
		r.requireNoLoad()
		impatient.failed(context.Canceled)

		close(proceed)
		for _, load := range r.nextOf("miss", "reload") {
			load.returns("v")
		}
		set.got("")
		miss.got("v")
		reload.got("v")
		many.got("map[many:many]")
	})
	inBubble(t, "a read is shed in the end, and may get a stale value", func(t *testing.T) {
		r, proceed := fallBehind(t, textOptions{StaleIfError: time.Hour, SoftTimeout: time.Second}, func(string) {})
		defer close(proceed)
		r.start(func(*call) { r.set("old", "v") })
		elapse(lastMoment)
		r.get("old").got("v")
		r.requireNoLoad()
		elapse(1)
		old, missing := r.get("old").waits(), r.get("missing")
		elapse(time.Second)
		old.got("v")
		missing.waits()
		elapse(29 * time.Second)
		assert.ErrorContains(t, missing.failed(xfetch.ErrOverloaded).err, "OnRemove")
		assert.EqualValues(t, 2, r.Stats().Shed)
	})
	inBubble(t, "a callback may still load", func(t *testing.T) {
		var r *rig
		var first atomic.Bool
		r, proceed := fallBehind(t, textOptions{}, func(string) {
			if !first.Swap(true) {
				_, _ = r.Get(t.Context(), "from the callback")
			}
		})
		proceed <- struct{}{}
		r.nextFor("from the callback").returns("v")
		close(proceed)
	})
	inBubble(t, "Close releases the callers", func(t *testing.T) {
		r, proceed := fallBehind(t, textOptions{}, func(string) {})
		miss := r.get("miss")
		closing := r.start(func(c *call) { c.err = r.Close() }).waits()
		miss.failed(xfetch.ErrClosed)
		close(proceed)
		synctest.Wait()
		closing.got("")
	})
}

func TestValuesThatExpireTogetherDelayNoRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		defer close(proceed)
		r := newRig(t, textOptions{OnRemove: func(string, string, xfetch.Removal) { <-proceed }})
		for _, key := range keysOf("a", farBehind) {
			r.set(key, "v")
		}
		elapse(ttl)
		require.Zero(t, r.Len())
		r.fill("k", textResult{Value: "v"})
	})
}
