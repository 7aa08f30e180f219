package xfetch_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/xfetch/xfetch/xfetch"
)

// Promise 10.
func TestClose(t *testing.T) {
	inBubble(t, "cancels loads and releases callers", func(t *testing.T) {
		r := newRig(t, textOptions{MaxConcurrentLoads: 2, StaleIfError: time.Hour})
		r.fill("live", textResult{Value: "v"})
		superseded := r.get("a")
		require.NoError(t, r.Delete(t.Context(), "a"))
		callers := []*call{superseded, r.get("a"), r.get("a"), r.get("queued")}
		loads := []*heldLoad{r.next(), r.next()}

		require.NoError(t, r.Close())
		r.requireNoLoad()
		for _, caller := range callers {
			caller.failed(xfetch.ErrClosed)
		}
		for _, load := range loads {
			assert.ErrorIs(t, load.ctx.Err(), context.Canceled)
			load.returns("late")
		}
		assert.Zero(t, r.Len())
	})

	inBubble(t, "refuses every later call", func(t *testing.T) {
		r, ctx := newRig(t, textOptions{}), t.Context()
		r.fill("k", textResult{Value: "v"})
		require.NoError(t, r.Close())
		_, manyErr := r.GetMany(ctx, []string{"k"})
		for _, err := range []error{
			r.get("k").error(), r.fetch("k").error(), r.reload("k").error(), manyErr,
			r.Set(ctx, "k", "v"), r.Delete(ctx, "k"), r.DeleteTag(ctx, "t"), r.Clear(ctx),
		} {
			assert.ErrorIs(t, err, xfetch.ErrClosed)
		}
		_, ok := r.Peek("k")
		assert.False(t, ok)
	})

	t.Run("twice, under 64 busy callers", func(t *testing.T) {
		defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
		c := open(t, textOptions{MaxEntries: 50, MaxConcurrentLoads: 8, Load: echo})
		var busy, all sync.WaitGroup
		busy.Add(64)
		for g := range 64 {
			all.Go(func() {
				var err error
				for i := 0; err == nil; i++ {
					if i == 100 {
						busy.Done()
					}
					key := fmt.Sprint((g + i) % 200)
					_, err = c.Get(t.Context(), key)
					err = errors.Join(err, c.Set(t.Context(), key+"s", "v"))
				}
				assert.ErrorIs(t, err, xfetch.ErrClosed)
			})
		}
		busy.Wait()
		for range 2 {
			all.Go(func() { assert.NoError(t, c.Close()) })
		}
		all.Wait()
		assert.Zero(t, c.Len())
	})
}

// A bubble fails if a goroutine is left blocked in it.
func TestACacheThatIsNotClosedLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := xfetch.New(textOptions{TTL: ttl, Load: taking(time.Second)})
		require.NoError(t, err)
		value, err := c.Get(t.Context(), "k")
		require.NoError(t, err)
		assert.Equal(t, "k", value)
	})
}
