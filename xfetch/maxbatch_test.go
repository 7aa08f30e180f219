package xfetch_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

const linger = 10 * time.Millisecond

// busyRig has a call running, so that the next misses gather.
func busyRig(t *testing.T, opts textOptions) (*rig, *heldLoad) {
	r := newBatchRig(t, opts)
	r.get("first")
	return r, r.nextFor("first")
}

func TestMaxBatch(t *testing.T) {
	inBubble(t, "delays no lone miss", func(t *testing.T) {
		var calls journal[batchCall]
		c, began := open(t, textOptions{MaxBatch: 3, LoadMany: noteBatches(&calls, time.Millisecond)}), time.Now()
		for _, key := range keysOf("a", 10) {
			value, err := c.Get(t.Context(), key)
			require.NoError(t, err)
			require.Equal(t, key, value)
		}
		require.Equal(t, 10*time.Millisecond, time.Since(began))
		values, err := c.GetMany(t.Context(), keysOf("b", 7))
		require.NoError(t, err)
		require.Len(t, values, 7)
		require.Equal(t, 11*time.Millisecond, time.Since(began))
		require.Len(t, calls.take(), 10+3)
	})
	inBubble(t, "starts a batch when the call ahead ends", func(t *testing.T) {
		r, ahead := busyRig(t, textOptions{MaxBatch: 10})
		single, many := r.get("a"), r.getMany("b gone a")
		r.requireNoLoad()
		ahead.returns("")
		r.nextFor("a b gone").returns("a=1 b=2")
		single.got("1")
		many.got("map[a:1 b:2]")
	})
	inBubble(t, "or when it is full, or has lingered", func(t *testing.T) {
		r, _ := busyRig(t, textOptions{MaxBatch: 3})
		r.get("a")
		r.getMany("b c d")
		r.nextFor("a b c")
		elapse(linger - 1)
		r.get("e")
		r.requireNoLoad()
		elapse(1)
		r.nextFor("d e")
	})
	inBubble(t, "takes one turn, and grows while there is none", func(t *testing.T) {
		r, ahead := busyRig(t, textOptions{MaxBatch: 10, MaxConcurrentLoads: 1})
		for _, key := range []string{"a", "b", "c", "d"} {
			r.get(key)
			elapse(time.Second)
		}
		ahead.returns("")
		r.nextFor("a").returns("")
		r.nextFor("b c d")
		assert.Equal(t, 1, r.Stats().LoadsInFlight)
	})
	inBubble(t, "keeps classes apart, and one that hangs delays no other", func(t *testing.T) {
		r := newBatchRig(t, textOptions{MaxBatch: 10, Class: tenantOf})
		r.get("a/1")
		r.nextFor("a/1")
		r.getMany("a/2 b/1")
		r.nextFor("b/1")
		r.getMany("b/2 a/3")
		elapse(linger)
		r.nextOf("a/2 a/3", "b/2")
	})
	inBubble(t, "lets each caller leave, the first too", func(t *testing.T) {
		r, ahead := busyRig(t, textOptions{MaxBatch: 10})
		ctx, leave := context.WithCancel(t.Context())
		impatient, patient := r.getWith(ctx, "a"), r.get("b")
		leave()
		synctest.Wait()
		impatient.failed(context.Canceled)
		ahead.returns("")
		load := r.nextFor("a b")
		require.NoError(t, load.ctx.Err())
		load.returns("a=1 b=2")
		patient.got("2")
		r.get("a").got("1")
	})
	inBubble(t, "times out from the first key's read", func(t *testing.T) {
		r, _ := busyRig(t, textOptions{MaxBatch: 10, LoadTimeout: time.Second})
		reader := r.get("a")
		elapse(time.Second)
		reader.failed(context.DeadlineExceeded)
	})
	inBubble(t, "yields to an invalidation for its key alone", func(t *testing.T) {
		r, ahead := busyRig(t, textOptions{MaxBatch: 10})
		early := r.get("a")
		r.get("b")
		ahead.returns("")
		load := r.nextFor("a b")
		require.NoError(t, r.Delete(t.Context(), "a"))
		late := r.get("a")
		load.returns("a=old b=2")
		early.got("old")
		r.get("b").got("2")
		r.nextFor("a").returns("a=new")
		late.got("new")
	})
	inBubble(t, "never has a key twice in a call", func(t *testing.T) {
		r, _ := busyRig(t, textOptions{MaxBatch: 10})
		r.get("a")
		require.NoError(t, r.Delete(t.Context(), "a"))
		r.get("a")
		r.nextFor("a")
		elapse(linger)
		r.nextFor("a")
	})
	inBubble(t, "gives a private result only to the caller whose context it had", func(t *testing.T) {
		r, ahead := busyRig(t, textOptions{MaxBatch: 10, LoadContext: func(caller context.Context) context.Context { return caller }})
		as := func(user string) context.Context { return context.WithValue(t.Context(), callersTenant{}, user) }
		owner, guest := r.getWith(as("owner"), "a"), r.getWith(as("guest"), "b")
		ahead.returns("")
		load := r.nextFor("a b")
		require.Equal(t, "owner", load.ctx.Value(callersTenant{}))
		load.ends(textResult{Value: "b=owner's"}, xfetch.PrivateError(errDown))
		owner.failed(errDown)
		load = r.nextFor("b")
		require.Equal(t, "guest", load.ctx.Value(callersTenant{}))
		load.returns("b=2")
		guest.got("2")
	})
	inBubble(t, "leaves a Reload and a Fetch to themselves", func(t *testing.T) {
		r, _ := busyRig(t, textOptions{MaxBatch: 10})
		r.get("a")
		reload := r.reload("b")
		r.nextFor("b").returns("b=2")
		reload.got("2")
		r.fill("c", textResult{Value: "3"})
	})
	inBubble(t, "turns a panic in LoadContext into that caller's error", func(t *testing.T) {
		r, ahead := busyRig(t, textOptions{MaxBatch: 10, LoadContext: func(caller context.Context) context.Context {
			if caller.Value(callersTenant{}) != nil {
				panic("in LoadContext")
			}
			return caller
		}})
		require.ErrorAs(t, r.getWith(context.WithValue(t.Context(), callersTenant{}, ""), "a").error(), new(*xfetch.PanicError))
		r.get("a")
		ahead.returns("")
		r.nextFor("a")
	})
	inBubble(t, "releases a batch that is gathering at Close", func(t *testing.T) {
		r, _ := busyRig(t, textOptions{MaxBatch: 10})
		reader := r.get("a")
		require.NoError(t, r.Close())
		r.requireNoLoad()
		reader.failed(xfetch.ErrClosed)
	})
	inBubble(t, "loads it at Shutdown, and takes no more", func(t *testing.T) {
		r, ahead := busyRig(t, textOptions{MaxBatch: 10})
		reader, shutdown := r.get("a"), r.shutdown(t.Context())
		r.get("b").failed(xfetch.ErrClosed)
		ahead.returns("")
		shutdown.waits()
		r.nextFor("a").returns("a=1")
		reader.got("1")
		shutdown.got("")
	})
	inBubble(t, "gathers the refreshes that reads start, and no miss waits for them", func(t *testing.T) {
		r := newBatchRig(t, textOptions{MaxBatch: 10, StaleWhileRevalidate: time.Hour})
		keys := []string{"a", "b", "c"}
		for _, key := range keys {
			r.set(key, "old")
		}
		elapse(ttl)
		for _, key := range keys {
			r.get(key).got("old")
		}
		ahead := r.nextFor("a")
		r.get("missing")
		r.nextFor("missing")
		ahead.returns("")
		r.nextFor("b c")
	})
}

func TestMaxBatchGathersBookedRefreshes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const perTenant, lives, maxBatch = 600, 3, 30
		var journal journal[batchCall]
		c := open(t, textOptions{MaxBatch: maxBatch, Class: tenantOf, LoadMany: noteBatches(&journal, time.Millisecond)})
		var wg sync.WaitGroup
		for _, tenant := range []string{"a", "b"} {
			for i, key := range keysOf(tenant, perTenant) {
				wg.Go(func() {
					time.Sleep(time.Duration(i) * ttl / perTenant)
					readSteadily(3*time.Second, lives*ttl+ttl/2, func() { _, _ = c.Get(t.Context(), key) })
				})
			}
		}
		wg.Wait()
		stats, calls := c.Stats(), journal.take()
		assert.EqualValues(t, 2*perTenant, stats.Waits)
		assert.GreaterOrEqual(t, stats.EarlyRefreshes, uint64(2*perTenant*lives))
		assert.Less(t, len(calls)-2*perTenant, int(stats.EarlyRefreshes/20))
		for _, call := range calls {
			require.LessOrEqual(t, len(call.keys), maxBatch)
			for _, key := range call.keys {
				require.Equal(t, tenantOf(call.keys[0]), tenantOf(key))
			}
		}
	})
}

// Promise 9.
func TestABatchsLoaderReadsTheCache(t *testing.T) {
	inBubble(t, "a key that is gathering behind the queue", func(t *testing.T) {
		r, outer := busyRig(t, textOptions{MaxBatch: 10, MaxConcurrentLoads: 1})
		r.get("queued")
		elapse(linger)
		r.get("inner")
		elapse(linger)
		inner := r.getWith(outer.ctx, "inner")
		r.nextFor("inner").returns("inner=1")
		inner.got("1")
	})
	inBubble(t, "a missing key, which waits for no batch", func(t *testing.T) {
		r, outer := busyRig(t, textOptions{MaxBatch: 10})
		r.get("gathering")
		r.getWith(outer.ctx, "inner")
		r.nextFor("inner")
	})
	inBubble(t, "a key that happens to be in its batch", func(t *testing.T) {
		r, ahead := busyRig(t, textOptions{MaxBatch: 10})
		r.get("child")
		r.get("parent")
		ahead.returns("")
		batch := r.nextFor("child parent")
		single := r.getWith(batch.ctx, "parent")
		r.nextFor("parent").returns("parent=1")
		single.got("1")
		many := r.getManyWith(batch.ctx, "parent")
		r.nextFor("parent").returns("parent=2")
		many.got("map[parent:2]")
	})
	inBubble(t, "but not in a true cycle", func(t *testing.T) {
		var c *xfetch.Cache[string, string]
		c = open(t, textOptions{MaxBatch: 10, LoadMany: func(ctx context.Context, keys []string) (map[string]string, error) {
			return c.GetMany(ctx, keys)
		}})
		_, err := c.GetMany(t.Context(), []string{"a", "b"})
		assert.ErrorContains(t, err, "its own key")
	})
}

// Each key's value is its parent's followed by its own version, so loaders read the cache, and
// children and parents meet in every way. No read may fail, hang, or miss an invalidation.
func TestBatchedReadsUnderRandomTraffic(t *testing.T) {
	for seed := range uint64(12) {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			const keys = 32
			var written, invalidated [keys]atomic.Int64
			var c *xfetch.Cache[int, string]
			c = open(t, xfetch.Options[int, string]{
				MaxBatch: 2 + int(seed), MaxConcurrentLoads: int(seed % 3), MaxEntries: 16, LoadTimeout: time.Hour, DisableAdaptiveLimit: true,
				LoadMany: func(ctx context.Context, batch []int) (map[int]string, error) {
					values := map[int]string{}
					for _, key := range batch {
						if values[key] = fmt.Sprint(" ", written[key].Load()); key > 0 {
							parent, err := c.Get(ctx, key/2)
							if err != nil {
								return nil, err
							}
							values[key] = parent + values[key]
						}
					}
					time.Sleep(time.Duration(batch[0]%3) * linger)
					return values, nil
				},
			})
			var wg sync.WaitGroup
			for client := range uint64(16) {
				wg.Go(func() {
					random := rand.New(rand.NewPCG(seed, client))
					for range 60 {
						dawdle(random.IntN(12))
						key := random.IntN(keys)
						if key%16 == int(client) {
							version := written[key].Add(1)
							assert.NoError(t, c.Delete(t.Context(), key))
							invalidated[key].Store(version)
						}
						atLeast := invalidated[key].Load()
						value, err := c.Get(t.Context(), key)
						if assert.NoError(t, err) {
							var version int64
							_, _ = fmt.Sscan(value[strings.LastIndex(value, " "):], &version)
							assert.GreaterOrEqual(t, version, atLeast)
						}
					}
				})
			}
			wg.Wait()
			require.NoError(t, c.Shutdown(t.Context()))
		})
	}
}
