package xfetch_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

func heapInUse() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// Promise 8.
func TestTheHeapStaysFlat(t *testing.T) {
	keys := 200_000 // a leak of 4 bytes a key would show
	if *long {
		keys = 5_000_000
	}
	c := open(t, xfetch.Options[int, int]{MaxEntries: 1000, NotFoundTTL: time.Hour, MaxConcurrentLoads: 4})
	load := func(_ context.Context, key int, _ *int) (xfetch.Result[int], error) {
		tags := []string{"all", fmt.Sprint(key)}
		return xfetch.Result[int]{Tags: tags}, []error{nil, errDown, xfetch.ErrNotFound, errDown}[key%4]
	}
	pass := func(from, to int) int64 {
		for key := from; key < to; key++ {
			_, _, _ = c.Fetch(t.Context(), key, load)
			if key%4 == 0 {
				require.NoError(t, c.DeleteTag(t.Context(), fmt.Sprint(-key)))
			}
		}
		return heapInUse()
	}
	// Both readings are at the same point in the turnover of failing keys.
	const turnover = 2 * 8192
	warm := pass(0, 3*turnover)
	assert.Less(t, pass(3*turnover, (4+keys/turnover)*turnover)-warm, int64(512<<10))
	assert.Equal(t, 1000, c.Len())
}

func TestExpiredValuesAreReleasedWithoutARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type large [1 << 10]byte
		c := open(t, xfetch.Options[int, *large]{
			StaleIfError: window,
			Load:         func(context.Context, int) (*large, error) { return new(large), nil },
		})
		value, err := c.Get(t.Context(), 1)
		require.NoError(t, err)
		held := weak.Make(value)

		elapse(ttl + window - 1)
		runtime.GC()
		assert.NotNil(t, held.Value())
		elapse(time.Second)
		runtime.GC()
		assert.Nil(t, held.Value())
		assert.Zero(t, c.Len())
		assert.EqualValues(t, 1, c.Stats().Expirations)
	})
}

func TestBounds(t *testing.T) {
	t.Run("a value is readable once stored, and nothing goes before the cache is full", func(t *testing.T) {
		const bound = 20_000
		c := open(t, xfetch.Options[int, int]{TTL: time.Hour, MaxEntries: bound})
		for key := range 2 * bound {
			require.NoError(t, c.Set(t.Context(), key, key))
			_, ok := c.Peek(key)
			require.True(t, ok)
			require.Equal(t, min(key+1, bound), c.Len())
		}
		assert.EqualValues(t, bound, c.Stats().Evictions)
	})

	t.Run("the default is 100,000, unless there is a bound on bytes", func(t *testing.T) {
		one := func(int, int) int64 { return 1 }
		for want, opts := range map[int]xfetch.Options[int, int]{100_000: {}, 100_001: {MaxBytes: 1 << 20, Size: one}} {
			c := open(t, opts)
			for key := range 100_001 {
				require.NoError(t, c.Set(t.Context(), key, key))
			}
			assert.Equal(t, want, c.Len())
		}
	})

	t.Run("one value may take nearly all the bytes", func(t *testing.T) {
		const bound = 1 << 30
		c := open(t, xfetch.Options[int, int64]{MaxBytes: bound, Size: func(_ int, v int64) int64 { return v }})
		for key := range 1024 {
			require.NoError(t, c.Set(t.Context(), key, 1<<20))
		}
		require.NoError(t, c.Set(t.Context(), 7, bound-1<<20))
		v, _ := c.Peek(7)
		assert.EqualValues(t, bound-1<<20, v)
		assert.Equal(t, 2, c.Len())
		assert.EqualValues(t, bound, c.Stats().Bytes)
	})

	t.Run("a value that can never fit is refused, and takes the old one with it", func(t *testing.T) {
		c := open(t, textOptions{MaxBytes: 10, Size: lengthOfValue})
		require.NoError(t, c.Set(t.Context(), "k", "old"))
		require.NoError(t, c.Set(t.Context(), "other", "v"))
		assert.ErrorContains(t, c.Set(t.Context(), "k", strings.Repeat("x", 11)), "MaxBytes")
		_, ok := c.Peek("k")
		assert.False(t, ok)
		assert.Equal(t, 1, c.Len())
	})

	t.Run("empty values and not-founds count too", func(t *testing.T) {
		c := open(t, textOptions{
			MaxBytes: 5000, Size: lengthOfValue, NotFoundTTL: time.Hour,
			Load: func(context.Context, string) (string, error) { return "", xfetch.ErrNotFound },
		})
		for i := range 6000 {
			require.NoError(t, c.Set(t.Context(), fmt.Sprint(i), ""))
		}
		assert.Equal(t, 5000, c.Len())
		require.NoError(t, c.Clear(t.Context()))
		for i := range 100 {
			_, _ = c.Get(t.Context(), fmt.Sprintf("%1000d", i))
		}
		assert.Equal(t, 4, c.Len())
	})
}

func TestAHitAllocatesNothing(t *testing.T) {
	c := open(t, textOptions{TTL: time.Hour, Load: echo})
	require.NoError(t, c.Set(t.Context(), "k", "v"))
	ctx := t.Context()
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		_, _ = c.Get(ctx, "k")
		_, _ = c.Peek("k")
		_, _, _ = c.Fetch(ctx, "k", func(context.Context, string, *string) (textResult, error) { return textResult{}, nil })
	}))
}

// An *http.Response keeps its request's context.
func TestAValueThatKeepsItsContextDoesNotKeepOlderValues(t *testing.T) {
	type response struct{ ctx context.Context }
	c := open(t, xfetch.Options[int, *response]{
		Load: func(ctx context.Context, _ int) (*response, error) { return &response{ctx}, nil },
	})
	first, err := c.Get(t.Context(), 1)
	require.NoError(t, err)
	held := weak.Make(first)
	for range 3 {
		_, err = c.Reload(t.Context(), 1)
		require.NoError(t, err)
	}
	assert.Eventually(t, func() bool { runtime.GC(); return held.Value() == nil }, 5*time.Second, time.Millisecond)
}

func TestSideTablesShrink(t *testing.T) {
	const keys = 50_000
	c := open(t, xfetch.Options[int, int]{
		LoadMany: func(context.Context, []int) (map[int]int, error) { return nil, nil },
	})
	empty, all := heapInUse(), make([]int, keys)
	for key := range keys {
		all[key] = -1 - key
		_, _, err := c.Fetch(t.Context(), key, func(context.Context, int, *int) (xfetch.Result[int], error) {
			return xfetch.Result[int]{Tags: []string{"all"}}, nil
		})
		require.NoError(t, err)
	}
	_, err := c.GetMany(t.Context(), all)
	require.NoError(t, err)
	for key := 500; key < keys; key++ {
		require.NoError(t, c.Delete(t.Context(), key))
	}
	assert.Eventually(t, func() bool { return heapInUse()-empty < 512<<10 }, 5*time.Second, time.Millisecond)
}
