package xfetch_test

import (
	"context"
	"errors"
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

// Promise 2.
func TestOneLoadAKey(t *testing.T) {
	t.Run("64 goroutines race over cold keys", func(t *testing.T) {
		const keys = 100_000
		loads := make([]atomic.Int32, keys)
		c := open(t, xfetch.Options[int, int]{TTL: time.Hour, Load: func(_ context.Context, key int) (int, error) {
			loads[key].Add(1)
			return -key, nil
		}})
		var wg sync.WaitGroup
		for range 64 {
			wg.Go(func() {
				for key := range keys {
					if v, err := c.Get(t.Context(), key); err != nil || v != -key {
						assert.Failf(t, "wrong answer", "key %d: %d, %v", key, v, err)
						return
					}
				}
			})
		}
		wg.Wait()
		for key := range loads {
			require.EqualValues(t, 1, loads[key].Load())
		}
		stats := c.Stats()
		assert.EqualValues(t, 64*keys, stats.Hits+stats.Misses)
	})

	inBubble(t, "all get a result that is too large to store", func(t *testing.T) {
		r := newRig(t, textOptions{MaxBytes: 3, Size: lengthOfValue})
		first, second := r.get("k"), r.get("k")
		r.next().returns("large")
		first.got("large")
		second.got("large")
		r.requireNoLoad()
		assert.Zero(t, r.Len())
	})
}

func lengthOfValue(_, value string) int64 { return int64(len(value)) }

type tenantKey struct{}

// Promise 4.
func TestALoadBelongsToNoCaller(t *testing.T) {
	inBubble(t, "the first of 1,000 cancels", func(t *testing.T) {
		r := newRig(t, textOptions{})
		ctx, cancel := context.WithCancel(t.Context())
		first := r.getWith(ctx, "k")
		var others []*call
		for range 999 {
			others = append(others, r.get("k"))
		}
		cancel()
		load := r.next()
		first.failed(context.Canceled)
		assert.NoError(t, load.ctx.Err())
		load.returns("v")
		for _, other := range others {
			other.got("v")
		}
		assert.EqualValues(t, 1, r.loads.Load())
	})

	inBubble(t, "every deadline is shorter than the load", func(t *testing.T) {
		r := newRig(t, textOptions{})
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		first, second := r.getWith(ctx, "k"), r.getWith(ctx, "k")
		elapse(50 * time.Millisecond)
		first.failed(context.DeadlineExceeded)
		second.failed(context.DeadlineExceeded)
		elapse(30 * time.Millisecond)
		r.next().returns("v")
		r.getWith(ctx, "k").got("v")
		r.requireNoLoad()
	})

	inBubble(t, "a caller arrives just after the only other one left", func(t *testing.T) {
		r := newRig(t, textOptions{})
		ctx, cancel := context.WithCancel(t.Context())
		first := r.getWith(ctx, "k")
		cancel()
		second := r.get("k").waits()
		first.failed(context.Canceled)
		r.next().returns("v")
		second.got("v")
	})

	inBubble(t, "neither a miss nor a refresh sees the caller's context", func(t *testing.T) {
		r := newRig(t, textOptions{})
		for _, value := range []string{"loaded", "refreshed"} {
			ctx, cancel := context.WithCancel(context.WithValue(t.Context(), tenantKey{}, "a"))
			r.getWith(ctx, "k")
			cancel()
			load := r.next()
			assert.Nil(t, load.ctx.Value(tenantKey{}))
			assert.NoError(t, load.ctx.Err())
			load.returns(value)
			got, _ := r.Peek("k")
			assert.Equal(t, value, got)
			elapse(lastMoment)
		}
	})

	inBubble(t, "LoadContext passes on values and not cancellation", func(t *testing.T) {
		r := newRig(t, textOptions{LoadContext: func(caller context.Context) context.Context { return caller }})
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), tenantKey{}, "a"))
		r.getWith(ctx, "k")
		cancel()
		load := r.next()
		child, stop := context.WithCancel(load.ctx)
		defer stop()
		assert.Equal(t, "a", child.Value(tenantKey{}))
		assert.NoError(t, child.Err())
	})

	inBubble(t, "each load times out on its own deadline, and its late result is dropped", func(t *testing.T) {
		r := newRig(t, textOptions{LoadTimeout: time.Second})
		r.fill("quick", textResult{Value: "v"})
		elapse(300 * time.Millisecond)
		first, load := r.get("a"), r.next()
		child, stop := context.WithCancel(load.ctx)
		defer stop()
		deadline, _ := load.ctx.Deadline()
		assert.Equal(t, time.Second, time.Until(deadline))
		elapse(300 * time.Millisecond)
		second := r.get("b")

		elapse(700*time.Millisecond - 1)
		first.waits()
		elapse(1)
		assert.ErrorContains(t, first.failed(context.DeadlineExceeded).err, "LoadTimeout")
		assert.ErrorIs(t, child.Err(), context.DeadlineExceeded)
		second.waits()
		elapse(300 * time.Millisecond)
		second.failed(context.DeadlineExceeded)

		load.returns("late")
		r.get("a").waits()
	})
}

// Promise 6.
func TestALoadersPanicIsAnError(t *testing.T) {
	for name, crash := range map[string]func(){"panicked: boom": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		crashingLoader := func() (textResult, error) { crash(); return textResult{}, nil }

		inBubble(t, name+" in front", func(t *testing.T) {
			r := newRig(t, textOptions{})
			callers := []*call{r.get("k"), r.get("k")}
			r.next().does(crashingLoader)
			for _, caller := range callers {
				var crashed *xfetch.PanicError
				require.ErrorAs(t, caller.error(), &crashed)
				assert.ErrorContains(t, crashed, name)
				assert.ErrorContains(t, crashed, "sharing_test.go")
			}
			r.fill("k", textResult{Value: "v"})
		})

		inBubble(t, name+" in the background", func(t *testing.T) {
			r := newRig(t, textOptions{MaxConcurrentLoads: 1})
			r.fill("k", textResult{Value: "v1"})
			elapse(lastMoment)
			r.get("k").got("v1")
			r.next().does(crashingLoader)
			r.get("k").got("v1")
			r.next().returns("v2")
			r.get("k").got("v2")
		})
	}

	for name, opts := range map[string]textOptions{
		"Size":        {MaxBytes: 1, Size: func(_, _ string) int64 { panic("boom") }},
		"LoadContext": {LoadContext: func(context.Context) context.Context { panic("boom") }},
	} {
		inBubble(t, "in "+name, func(t *testing.T) {
			opts.Load = echo
			c := open(t, opts)
			for range 2 {
				_, err := c.Get(t.Context(), "k")
				assert.ErrorContains(t, err, "boom")
			}
		})
	}
}

func echo(_ context.Context, key string) (string, error) { return key, nil }

func TestCloneGivesEachCallerItsOwnCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		c := open(t, xfetch.Options[string, *int]{
			Load:  func(context.Context, string) (*int, error) { return new(1), nil },
			Clone: func(v *int) *int { return new(*v) },
		})
		given := new(1)
		require.NoError(t, c.Set(ctx, "set", given))
		*given = 2
		for _, key := range []string{"loaded", "loaded", "set", "set"} {
			got, _ := c.Get(ctx, key)
			peeked, _ := c.Peek(key)
			fetched, _, _ := c.Fetch(ctx, key, nil)
			many, _ := c.GetMany(ctx, []string{key})
			for _, v := range []*int{got, peeked, fetched, many[key]} {
				require.Equal(t, 1, *v)
				*v = 2
			}
		}
	})
}

// brokenError panics when it is compared, as a nil pointer in an error can.
type brokenError struct{ inner error }

func (e *brokenError) Error() string        { return "broken" }
func (e *brokenError) Is(target error) bool { return errors.Is(e.inner, target) }

func TestNoMisuseLeavesAKeyStuck(t *testing.T) {
	inBubble(t, "an error whose methods panic", func(t *testing.T) {
		r := newRig(t, textOptions{})
		reader := r.get("k")
		r.next().fails((*brokenError)(nil))
		assert.ErrorContains(t, reader.error(), "panicked")
	})

	inBubble(t, "a nil context", func(t *testing.T) {
		r := newRig(t, textOptions{})
		var none context.Context
		assert.Panics(t, func() { _, _ = r.Get(none, "k") })
		r.fill("k", textResult{Value: "v"})
	})

	inBubble(t, "a choose that blocks", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.start(func(*call) {
			_, _, _ = r.FetchWith(t.Context(), "k", func(xfetch.Cause) xfetch.Loader[string, string] {
				<-t.Context().Done()
				return r.load
			})
		})
		joiner := r.get("k").waits()
		elapse(30 * time.Second)
		joiner.failed(context.DeadlineExceeded)
	})
}

func TestAPanicsStackHoldsNoKey(t *testing.T) {
	c := open(t, xfetch.Options[uint64, int]{Load: func(_ context.Context, token uint64) (int, error) {
		defer runtime.KeepAlive(token)
		panic("boom")
	}})
	_, err := c.Get(t.Context(), 0xfeedfacecafe)
	require.ErrorContains(t, err, "TestAPanicsStackHoldsNoKey")
	assert.NotContains(t, err.Error(), "feedfacecafe")
}
