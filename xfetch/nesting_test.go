package xfetch_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// Promise 9. Every callback takes every lock of the cache, and would deadlock
// if one were held.
func TestNoCallbackRunsUnderALock(t *testing.T) {
	var c *xfetch.Cache[string, string]
	calls := make(chan string, 100)
	reenter := func(name string) {
		_ = c.Stats()
		_ = c.Delete(context.Background(), "unused")
		calls <- name
	}
	c = open(t, textOptions{
		MaxBytes:    100,
		Load:        func(context.Context, string) (string, error) { reenter("Load"); return "v", nil },
		Size:        func(string, string) int64 { reenter("Size"); return 1 },
		Clone:       func(v string) string { reenter("Clone"); return v },
		LoadContext: func(ctx context.Context) context.Context { reenter("LoadContext"); return ctx },
	})
	_, err := c.Get(t.Context(), "k")
	require.NoError(t, err)
	require.NoError(t, c.Set(t.Context(), "k", "v"))
	close(calls)
	var order []string
	for name := range calls {
		order = append(order, name)
	}
	assert.Equal(t, []string{"LoadContext", "Load", "Size", "Clone", "Clone", "Size"}, order)
}

func TestALoaderReadsTheCache(t *testing.T) {
	inBubble(t, "another key, with one slot", func(t *testing.T) {
		r := newRig(t, textOptions{MaxConcurrentLoads: 1})
		outer, load := r.get("outer"), r.next()
		inner := r.getWith(load.ctx, "inner")
		r.next().returns("i")
		inner.got("i")
		load.returns("o")
		outer.got("o")
	})

	inBubble(t, "a key that is already queued behind it", func(t *testing.T) {
		r := newRig(t, textOptions{MaxConcurrentLoads: 1})
		r.get("outer")
		load := r.next()
		r.get("bystander")
		queued := r.get("inner")
		r.requireNoLoad()
		inner := r.getWith(load.ctx, "inner")
		r.next().returns("i")
		inner.got("i")
		queued.got("i")
		r.requireNoLoad()
	})

	inBubble(t, "many keys, which take turns in its slot", func(t *testing.T) {
		r := newRig(t, textOptions{MaxConcurrentLoads: 1})
		r.get("outer")
		load := r.next()
		inner := []*call{r.getWith(load.ctx, "a"), r.getWith(load.ctx, "b"), r.getWith(load.ctx, "c")}
		for _, reader := range inner {
			turn := r.next()
			r.requireNoLoad()
			turn.returns("v")
			reader.got("v")
		}
	})

	inBubble(t, "and reloads a key whose loader reloads its own", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.get("a")
		a := r.next()
		go func() { _, _ = r.Reload(a.ctx, "b") }()
		_, err := r.Reload(r.next().ctx, "a")
		assert.ErrorContains(t, err, "its own key")
	})

	inBubble(t, "its own key", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.get("k")
		load := r.next()
		assert.ErrorContains(t, r.getWith(load.ctx, "k").error(), "its own key")
		_, err := r.Reload(load.ctx, "k")
		assert.ErrorContains(t, err, "its own key")
	})

	inBubble(t, "a key whose loader waits for it", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.get("a")
		r.get("b")
		r.get("c")
		a, b, c := r.next(), r.next(), r.next()
		r.getWith(a.ctx, "b").waits()
		r.getWith(b.ctx, "c").waits()
		r.getWith(a.ctx, "c").waits() // a diamond is no cycle
		assert.ErrorContains(t, r.getWith(c.ctx, "a").error(), "its own key")
	})
}

func TestMissesQueueForASlot(t *testing.T) {
	inBubble(t, "and the queue is no part of their load time", func(t *testing.T) {
		r := newRig(t, textOptions{MaxConcurrentLoads: 1})
		r.get("a")
		first, second := r.next(), r.get("b")
		elapse(5 * time.Second)
		r.requireNoLoad()
		first.returns("a")
		elapse(time.Second)
		r.next().returns("b")
		second.got("b")
		assert.InDelta(t, 5+1, r.Stats().LoadTime.Seconds, 1e-9)
	})

	inBubble(t, "until their timeout, which also frees a hung loader's slot", func(t *testing.T) {
		r := newRig(t, textOptions{MaxConcurrentLoads: 1, LoadTimeout: time.Second})
		r.get("hung")
		hung, queued := r.next(), r.get("queued")
		elapse(time.Second)
		queued.failed(context.DeadlineExceeded)
		r.requireNoLoad()

		r.get("a")
		r.get("b")
		hung.returns("late")
		synctest.Wait()
		assert.Len(t, r.begun, 1)
	})
}
