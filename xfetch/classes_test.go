package xfetch_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/overload"
	"github.com/xfetch/xfetch/xfetch"
)

// Promise 11.
func TestALimitDoesNoHarm(t *testing.T) {
	type key struct {
		flow *overload.Flow
		n    int64
	}
	for _, c := range overload.Cases {
		for _, classes := range []bool{true, false} {
			if c.NeedsClasses && !classes {
				continue
			}
			inBubble(t, fmt.Sprint(c.Name, ", with Class: ", classes), func(t *testing.T) {
				opts := xfetch.Options[key, int]{Load: func(ctx context.Context, k key) (int, error) { return 0, k.flow.Call(ctx) }}
				if classes {
					opts.Class = func(k key) string { return k.flow.Origin + k.flow.Class }
				}
				cache := open(t, opts)
				flows := c.Flows()
				overload.Send(flows, func(ctx context.Context, f *overload.Flow, n int64) error {
					_, err := cache.Get(ctx, key{f, n})
					return err
				})
				overload.AssertAnswered(t, flows)
			})
		}
	}
}

func bySign(key int) string {
	if key < 0 {
		return "negative"
	}
	return "positive"
}

func TestTheCongestedClassIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		c := congest(t, numberOptions{Class: bySign, Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(*xfetch.Cache[int, int]) {})
		synctest.Wait()
		stats := c.Stats()
		assert.Equal(t, []xfetch.Congestion{{Class: "positive", Limit: stats.LoadLimit, Queued: stats.LoadsQueued}}, stats.Congestion())
		assert.Contains(t, log.String(), `is congested, so loads are limited" class=positive`)
	})
}

func TestAClassThatHangsHoldsUpNoOthersRefreshes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hangs atomic.Bool
		c := open(t, numberOptions{TTL: 10 * time.Second, Class: bySign, Load: func(ctx context.Context, key int) (int, error) {
			if time.Sleep(20 * ms); key < 0 && hangs.Load() {
				<-ctx.Done()
			}
			return key, ctx.Err()
		}})
		var waits atomic.Int64
		play := func(d time.Duration) {
			n := 0
			overload.Steadily(1000, d, func() {
				n++
				for _, key := range []int{-1 - n%600, n % 20} {
					go func() {
						ctx, cancel := context.WithTimeout(t.Context(), time.Second)
						defer cancel()
						began := time.Now()
						if _, _ = c.Get(ctx, key); key >= 0 && time.Since(began) > 0 {
							waits.Add(1)
						}
					}()
				}
			})
		}
		play(12 * time.Second)
		waits.Store(0)
		hangs.Store(true)
		play(20 * time.Second)
		assert.Greater(t, c.Stats().LoadsInFlight, 256)
		assert.Zero(t, waits.Load())
	})
}

// Promise 7.
func TestRetriesAreKeptApartByClass(t *testing.T) {
	inBubble(t, "a key that fails once, beside a class that is down", func(t *testing.T) {
		var blip atomic.Bool
		c := open(t, numberOptions{Class: bySign, Load: func(_ context.Context, key int) (int, error) {
			if key < 0 || blip.Swap(false) {
				return 0, errDown
			}
			return key, nil
		}})
		for key := range 10 {
			for down := range 500 {
				_, _ = c.Get(t.Context(), -1-down)
			}
			blip.Store(true)
			_, err := c.Get(t.Context(), key)
			require.ErrorIs(t, err, errDown)
			_, err = c.Get(t.Context(), key)
			require.NoError(t, err)
			elapse(time.Second)
		}
	})

	for _, classes := range []int{20, 2000} {
		inBubble(t, fmt.Sprint("an outage of ", classes, " classes is not hammered, and ends"), func(t *testing.T) {
			const keys = 2000
			var down atomic.Bool
			var calls atomic.Int64
			c := open(t, numberOptions{
				TTL: 10 * time.Second, Refresh: xfetch.Never, StaleIfError: time.Hour,
				Class: func(key int) string { return strconv.Itoa(key % classes) },
				Load: func(_ context.Context, key int) (int, error) {
					if calls.Add(1); down.Load() {
						return 0, errDown
					}
					return key, nil
				},
			})
			key := 0
			play := func(d time.Duration) {
				readSteadily(time.Second/keys, d, func() { key++; _, _ = c.Get(t.Context(), key%keys) })
			}
			play(time.Second)
			down.Store(true)
			play(25 * time.Second)
			assert.Less(t, calls.Load(), int64(2*3*keys), "twice the usual")
			down.Store(false)
			play(3 * time.Second)
			stale := c.Stats().StaleAnswers
			play(time.Second)
			assert.Equal(t, stale, c.Stats().StaleAnswers)
		})
	}
}

func TestEarlyRefreshesAndARateLimit(t *testing.T) {
	play := func(t *testing.T, takes func() bool) (failed float64, c *xfetch.Cache[int, int]) {
		c = open(t, numberOptions{TTL: time.Minute, Load: func(_ context.Context, key int) (int, error) {
			if time.Sleep(50 * ms); !takes() {
				return 0, errDown
			}
			return key, nil
		}})
		return overload.ReadUnderARateLimit(func(key int) bool { return getting(c)(t.Context(), key) == nil }), c
	}
	refreshesGoOn := func(t *testing.T, c *xfetch.Cache[int, int]) bool {
		before := c.Stats().EarlyRefreshes
		readSteadily(100*ms, 3*time.Minute, func() { _, _ = c.Get(t.Context(), -1) })
		return c.Stats().EarlyRefreshes > before
	}

	inBubble(t, "they stop for a time, if they get reads refused", func(t *testing.T) {
		failed, c := play(t, overload.NewRateLimit().Takes)
		t.Logf("%.2f%% of reads fail", 100*failed)
		assert.Less(t, failed, 0.01)
		assert.False(t, refreshesGoOn(t, c))
		elapse(20 * time.Minute)
		assert.True(t, refreshesGoOn(t, c))
	})
	inBubble(t, "they go on, if the origin fails at random", func(t *testing.T) {
		_, c := play(t, func() bool { return rand.Float64() > 0.1 })
		assert.True(t, refreshesGoOn(t, c))
	})
	inBubble(t, "and after an outage", func(t *testing.T) {
		from := time.Now().Add(15 * time.Minute)
		_, c := play(t, func() bool { return time.Since(from) < 0 || time.Since(from) > 50*time.Second })
		assert.True(t, refreshesGoOn(t, c))
	})
}
