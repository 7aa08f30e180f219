package xfetch_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/xfetch"
)

func TestNewNamesABadOption(t *testing.T) {
	for field, cases := range map[string][]textOptions{
		"TTL":                  {{}, {TTL: -1}},
		"Beta":                 {{TTL: 1, Beta: -1}, {TTL: 1, Beta: math.NaN()}, {TTL: 1, Beta: math.Inf(1)}},
		"Jitter":               {{TTL: 1, Jitter: -0.1}, {TTL: 1, Jitter: 1}, {TTL: 1, Jitter: math.NaN()}},
		"Size":                 {{TTL: 1, MaxBytes: 1}},
		"MaxBytes":             {{TTL: 1, MaxBytes: -1}},
		"MaxEntries":           {{TTL: 1, MaxEntries: -1}},
		"Refresh":              {{TTL: 1, Refresh: 3}},
		"StaleWhileRevalidate": {{TTL: 1, StaleWhileRevalidate: -1}},
		"StaleIfError":         {{TTL: 1, StaleIfError: -1}},
		"SoftTimeout":          {{TTL: 1, SoftTimeout: -1}},
		"NotFoundTTL":          {{TTL: 1, NotFoundTTL: -1}},
		"LoadTimeout":          {{TTL: 1, LoadTimeout: -1}},
		"MaxBatch":             {{TTL: 1, MaxBatch: -1}, {TTL: 1, MaxBatch: 1, Load: echo}, {TTL: 1, MaxBatch: 1, LoadMany: noteBatches(nil, 0), LoadResult: (&rig{}).load}},
		"LoadResult":           {{TTL: 1, Load: echo, LoadResult: (&rig{}).load}},
		"MaxConcurrentLoads":   {{TTL: 1, MaxConcurrentLoads: -1}},
	} {
		for _, opts := range cases {
			c, err := xfetch.New(opts)
			assert.ErrorContains(t, err, "Options."+field)
			assert.Nil(t, c)
		}
	}
}

func TestExtremeOptionsWork(t *testing.T) {
	const forever = time.Duration(math.MaxInt64)
	for name, tc := range map[string]struct {
		opts  textOptions
		waits uint64 // of two reads an hour apart
	}{
		"for ever": {textOptions{
			TTL: forever, StaleWhileRevalidate: forever, StaleIfError: forever, SoftTimeout: forever,
			NotFoundTTL: forever, LoadTimeout: forever,
		}, 1},
		"for ever, less jitter": {textOptions{TTL: forever, Jitter: 0.5}, 1},
		"a nanosecond":          {textOptions{TTL: 1, Jitter: math.Nextafter(1, 0)}, 2},
		"huge beta":             {textOptions{TTL: 90 * time.Minute, Beta: math.MaxFloat64}, 1},
		"huge classic beta":     {textOptions{TTL: forever, Beta: math.MaxFloat64, Refresh: xfetch.Classic}, 1},
		"tiny beta":             {textOptions{TTL: 90 * time.Minute, Beta: math.SmallestNonzeroFloat64}, 1},
		"one entry":             {textOptions{TTL: forever, MaxEntries: 1, MaxBytes: 1, Size: lengthOfValue}, 1},
		"no real bounds": {textOptions{
			TTL: forever, MaxEntries: math.MaxInt, MaxBytes: math.MaxInt64, Size: lengthOfValue, MaxConcurrentLoads: math.MaxInt,
		}, 1},
	} {
		inBubble(t, name, func(t *testing.T) {
			tc.opts.Load = taking(time.Millisecond)
			c := open(t, tc.opts)
			for range 2 {
				value, err := c.Get(t.Context(), "k")
				require.NoError(t, err)
				assert.Equal(t, "k", value)
				elapse(time.Hour)
			}
			assert.Equal(t, tc.waits, c.Stats().Waits)
		})
	}
}

func TestWithoutALoader(t *testing.T) {
	c, ctx := open(t, textOptions{}), t.Context()
	_, err := c.Get(ctx, "k")
	assert.ErrorContains(t, err, "Options.Load ")
	_, err = c.Reload(ctx, "k")
	assert.ErrorContains(t, err, "Options.Load ")
	_, err = c.GetMany(ctx, []string{"k"})
	assert.ErrorContains(t, err, "Options.LoadMany")
	_, _, err = c.Fetch(ctx, "k", nil)
	assert.ErrorContains(t, err, "nil loader")

	require.NoError(t, c.Set(ctx, "k", "v"))
	value, err := c.Get(ctx, "k")
	require.NoError(t, err)
	assert.Equal(t, "v", value)
}

func TestAKeyWithANaNIsRefused(t *testing.T) {
	c := open(t, xfetch.Options[float64, int]{Load: func(context.Context, float64) (int, error) { return 1, nil }})
	_, err := c.Get(t.Context(), math.NaN())
	assert.ErrorContains(t, err, "NaN")
	assert.ErrorContains(t, c.Set(t.Context(), math.NaN(), 1), "NaN")
	assert.Zero(t, c.Len())
}

func TestAFakeClockDrivesExpiryAndTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := clock.NewFake(time.Time{})
		r := newRig(t, textOptions{Clock: fake})
		r.fill("k", textResult{Value: "v"})
		hung := r.get("hung")
		elapse(time.Hour)
		r.get("k").got("v")
		hung.waits()

		fake.Advance(ttl)
		synctest.Wait()
		assert.Zero(t, r.Len())
		hung.failed(context.DeadlineExceeded)
	})
}
