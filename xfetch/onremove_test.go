package xfetch_test

import (
	"context"
	"fmt"
	"math/rand/v2"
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

// journal collects what callbacks are told, from any goroutine.
type journal[T any] struct {
	mu    sync.Mutex
	items []T
}

func (j *journal[T]) add(item T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.items = append(j.items, item)
}

// take returns the items since the last call.
func (j *journal[T]) take() (items []T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	items, j.items = j.items, nil
	return items
}

func noteRemovals(j *journal[string]) func(string, string, xfetch.Removal) {
	return func(key, value string, why xfetch.Removal) { j.add(fmt.Sprint(key, "=", value, " ", why)) }
}

func TestOnRemoveGivesTheReason(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		var removed journal[string]
		r := newRig(t, textOptions{MaxEntries: 1, NotFoundTTL: ttl, StaleIfError: time.Second, Tags: tagsInValue, OnRemove: noteRemovals(&removed)})
		expect := func(want ...string) {
			t.Helper()
			require.Equal(t, want, removed.take())
		}
		r.set("a", "1")
		r.set("a", "2")
		expect("a=1 replaced")
		r.set("b", "3")
		expect("a=2 evicted")
		r.reload("b")
		r.next().returns("4")
		expect("b=3 replaced")
		require.NoError(t, r.Delete(t.Context(), "b"))
		expect("b=4 deleted")
		r.set("a", "5 red")
		require.NoError(t, r.ExpireTag(t.Context(), "red"))
		expect()
		require.NoError(t, r.DeleteTag(t.Context(), "red"))
		expect("a=5 red deleted")
		r.set("a", "6")
		require.NoError(t, r.Clear(t.Context()))
		expect("a=6 cleared")

		r.set("a", "7")
		elapse(ttl)
		expect()
		elapse(time.Second)
		expect("a=7 expired")
		elapse(time.Millisecond) // so that the timer comes after the end of the next value's window
		r.set("a", "8")
		elapse(ttl + time.Second)
		r.fill("a", textResult{Value: "9"})
		expect("a=8 expired")

		r.reload("a")
		r.next().fails(xfetch.ErrNotFound)
		expect("a=9 replaced")
		r.fill("b", textResult{Value: "never stored", NoStore: true})
		r.set("a", "10")
		expect()
		require.NoError(t, r.Close())
		expect("a=10 closed")
		require.NoError(t, r.Close())
		expect()
	})
}

func TestASlowOnRemoveHoldsNothingUp(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		proceed := make(chan struct{})
		var ended atomic.Int64
		r := newRig(t, textOptions{OnRemove: func(string, string, xfetch.Removal) { <-proceed; ended.Add(1) }})
		r.set("reloaded", "old")
		c := r.reload("reloaded")
		r.next().returns("new")
		c.got("new")

		r.set("deleted", "v")
		deletion := r.start(func(c *call) { c.err = r.Delete(t.Context(), "deleted") }).waits()
		r.fill("deleted", textResult{Value: "again"})
		elapse(ttl)
		require.Zero(t, r.Len(), "expired values are released meanwhile")

		r.set("closed", "v")
		waiter := r.get("loading")
		closing := r.start(func(c *call) { c.err = r.Close() }).waits()
		waiter.failed(xfetch.ErrClosed)

		close(proceed)
		synctest.Wait()
		require.True(t, deletion.done.Load())
		closing.got("")
		require.EqualValues(t, 5, ended.Load())
	})
}

func TestOnRemoveMayCallTheCache(t *testing.T) {
	inBubble(t, "to read a later key of the batch that evicted its value", func(t *testing.T) {
		var c *xfetch.Cache[string, string]
		var read journal[string]
		c = open(t, textOptions{
			MaxEntries: 2,
			LoadMany: func(context.Context, []string) (map[string]string, error) {
				return map[string]string{"a": "A", "b": "B"}, nil
			},
			OnRemove: func(_, value string, _ xfetch.Removal) {
				if value == "old" {
					values, _ := c.GetMany(t.Context(), []string{"b"})
					read.add(values["b"])
				}
			},
		})
		require.NoError(t, c.Set(t.Context(), "first", "old"))
		require.NoError(t, c.Set(t.Context(), "second", "old"))
		_, err := c.GetMany(t.Context(), []string{"a", "b"})
		require.NoError(t, err)
		synctest.Wait()
		require.Contains(t, read.take(), "B")
	})
	inBubble(t, "to store its key again", func(t *testing.T) {
		var r *rig
		r = newRig(t, textOptions{OnRemove: func(key, value string, _ xfetch.Removal) {
			if value == "first" {
				r.set(key, "second")
			}
		}})
		r.set("k", "first")
		require.NoError(t, r.Clear(t.Context()))
		r.get("k").got("second")
	})
	inBubble(t, "to close it", func(t *testing.T) {
		var r *rig
		var closed atomic.Int64
		r = newRig(t, textOptions{OnRemove: func(string, string, xfetch.Removal) {
			assert.NoError(t, r.Close())
			closed.Add(1)
		}})
		r.set("first", "v")
		elapse(time.Second)
		r.set("second", "v")
		elapse(ttl - time.Second)
		require.EqualValues(t, 2, closed.Load())
	})
	inBubble(t, "to close another, which waits for its own callbacks", func(t *testing.T) {
		var reported atomic.Bool
		inner := newRig(t, textOptions{OnRemove: func(string, string, xfetch.Removal) {
			time.Sleep(time.Second)
			reported.Store(true)
		}})
		inner.set("k", "v")
		outer := newRig(t, textOptions{OnRemove: func(string, string, xfetch.Removal) { assert.NoError(t, inner.Close()) }})
		outer.set("tenant", "v")
		require.NoError(t, outer.Delete(t.Context(), "tenant"))
		require.True(t, reported.Load())
	})
	inBubble(t, "to close another, one of whose callbacks is running", func(t *testing.T) {
		var reported atomic.Bool
		inner := newRig(t, textOptions{OnLoad: func(context.Context, string, xfetch.LoadEvent) {
			time.Sleep(time.Second)
			reported.Store(true)
		}})
		inner.fill("k", textResult{Value: "v"})
		outer := newRig(t, textOptions{OnRemove: func(string, string, xfetch.Removal) { assert.NoError(t, inner.Close()) }})
		outer.set("tenant", "v")
		require.NoError(t, outer.Delete(t.Context(), "tenant"))
		require.True(t, reported.Load())
	})
	inBubble(t, "to close another, whose callback closes the first", func(t *testing.T) {
		var rigs [2]*rig
		var closed atomic.Int64
		for i := range rigs {
			rigs[i] = newRig(t, textOptions{OnRemove: func(string, string, xfetch.Removal) {
				assert.NoError(t, rigs[1-i].Close())
				closed.Add(1)
			}})
			rigs[i].set("k", "v")
		}
		require.NoError(t, rigs[0].Close())
		synctest.Wait()
		require.EqualValues(t, 2, closed.Load())
	})
}

func TestAFaultInOnRemoveLosesNoOtherValue(t *testing.T) {
	for name, fault := range map[string]func(){"panic": func() { panic("in OnRemove") }, "Goexit": runtime.Goexit} {
		inBubble(t, name, func(t *testing.T) {
			var calls atomic.Int64
			r := newRig(t, textOptions{OnRemove: func(string, string, xfetch.Removal) { calls.Add(1); fault() }})
			fill := func() {
				for _, key := range []string{"a", "b", "c"} {
					r.set(key, "v")
				}
			}
			fill()
			elapse(ttl)
			require.EqualValues(t, 3, calls.Load())
			fill()
			r.start(func(*call) { _ = r.Clear(t.Context()) })
			require.EqualValues(t, 6, calls.Load())
			fill()
			r.reload("a")
			r.next().returns("new")
			require.NoError(t, r.Close())
			require.EqualValues(t, 10, calls.Load())
		})
	}
}

func TestOnRemoveIsCalledExactlyOnceUnderContention(t *testing.T) {
	const workers, operations, keys = 4, 3000, 6000
	var reports [workers * operations]atomic.Int32
	c := open(t, xfetch.Options[int, int]{
		TTL: time.Millisecond, MaxEntries: 4096,
		Tags:     func(key, _ int) []string { return []string{fmt.Sprint(key % 50)} },
		OnRemove: func(_, value int, _ xfetch.Removal) { reports[value].Add(1) },
	})
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(worker)))
			for i := range operations {
				key := random.IntN(keys)
				assert.NoError(t, c.Set(t.Context(), key, worker*operations+i))
				switch n := random.IntN(1000); {
				case n == 0:
					assert.NoError(t, c.Clear(t.Context()))
				case n < 5:
					assert.NoError(t, c.Resize(100+key, 0))
				case n < 10:
					assert.NoError(t, c.SetTTL(time.Duration(1+key)*time.Millisecond))
				case n < 20:
					assert.NoError(t, c.DeleteTag(t.Context(), fmt.Sprint(key%50)))
				case n < 200:
					assert.NoError(t, c.Delete(t.Context(), random.IntN(keys)))
				}
			}
		})
	}
	wg.Wait()
	require.NoError(t, c.Check(0))
	require.NoError(t, c.Close())
	for value := range reports {
		require.EqualValues(t, 1, reports[value].Load(), "reports of value %d", value)
	}
}
