package xfetch_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/xfetch"
)

// booked has a value of k that was loaded half a life ago, and a read that has booked its refresh.
func booked(t *testing.T, opts textOptions) *rig {
	r := newRig(t, opts)
	r.fill("k", textResult{Value: "v1", Tags: []string{"tag"}})
	elapse(ttl / 2)
	r.get("k").got("v1")
	r.requireNoLoad()
	return r
}

// Promise 10.
func TestAReadBooksItsRefresh(t *testing.T) {
	inBubble(t, "which starts just before expiry, with no call in progress", func(t *testing.T) {
		r := booked(t, textOptions{})
		elapse(ttl/2 - ttl/100)
		r.requireNoLoad()
		elapse(ttl/100 - 1)
		r.next().returns("v2")
		elapse(ttl / 2)
		r.get("k").got("v2")
		assert.EqualValues(t, 1, r.Stats().EarlyRefreshes)
	})

	inBubble(t, "a key that is read once, or in one burst, is loaded once", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.fill("once", textResult{Value: "v"})
		r.fill("burst", textResult{Value: "v"})
		readSteadily(10*time.Millisecond, time.Second, func() { r.get("burst").got("v") })
		elapse(10 * ttl)
		r.requireNoLoad()
	})

	for name, rule := range map[string]xfetch.Refresh{"Classic": xfetch.Classic, "Never": xfetch.Never} {
		inBubble(t, name+" books nothing", func(t *testing.T) {
			r := booked(t, textOptions{Refresh: rule})
			elapse(ttl)
			r.requireNoLoad()
		})
	}

	inBubble(t, "a failed one is left to the next read", func(t *testing.T) {
		r := booked(t, textOptions{})
		elapse(ttl/2 - 2)
		r.next().fails(errDown)
		elapse(1)
		r.requireNoLoad()
		r.get("k").got("v1")
		r.next().returns("v2")
	})
}

func TestABookingIsCancelled(t *testing.T) {
	ctx := context.Background()
	for name, cancel := range map[string]func(*rig){
		"Delete":    func(r *rig) { _ = r.Delete(ctx, "k") },
		"DeleteTag": func(r *rig) { _ = r.DeleteTag(ctx, "tag") },
		"ExpireTag": func(r *rig) { _ = r.ExpireTag(ctx, "tag") },
		"Set":       func(r *rig) { _ = r.Set(ctx, "k", "set") },
		"Clear":     func(r *rig) { _ = r.Clear(ctx) },
		"Close":     func(r *rig) { _ = r.Close() },
		"eviction":  func(r *rig) { _ = r.Set(ctx, "other", "set") },
		"Reload":    func(r *rig) { r.reload("k"); r.next().returns("v2") },
	} {
		inBubble(t, "by "+name+", which releases its loader", func(t *testing.T) {
			r := newRig(t, textOptions{MaxEntries: 1, StaleIfError: time.Hour})
			r.fill("k", textResult{Value: "v1", Tags: []string{"tag"}})
			elapse(ttl / 2)
			request := new([1024]byte)
			held := weak.Make(request)
			_, _, err := r.Fetch(ctx, "k", func(ctx context.Context, key string, old *string) (textResult, error) {
				runtime.KeepAlive(request)
				return r.load(ctx, key, old)
			})
			require.NoError(t, err)
			runtime.GC()
			require.NotNil(t, held.Value())

			cancel(r)
			runtime.GC()
			assert.Nil(t, held.Value())
			require.NoError(t, r.Check(0))
			elapse(3 * ttl)
			r.requireNoLoad()
		})
	}
}

// timerCount is the real clock, with a count of its pending timers. While it is frozen
// they do not fire, as in a process that has been stopped.
type timerCount struct {
	clock.Real
	pending atomic.Int64
	thawed  atomic.Pointer[chan struct{}]
}

type countedTimer struct {
	clock.Timer
	clock *timerCount
}

func (c *timerCount) AfterFunc(d time.Duration, f func()) clock.Timer {
	c.pending.Add(1)
	return countedTimer{time.AfterFunc(d, func() {
		if thawed := c.thawed.Load(); thawed != nil {
			<-*thawed
		}
		c.pending.Add(-1)
		f()
	}), c}
}

func (t countedTimer) Stop() bool {
	stopped := t.Timer.Stop()
	if stopped {
		t.clock.pending.Add(-1)
	}
	return stopped
}

func TestRefreshesStopWithinTwoLivesOfTheLastRead(t *testing.T) {
	for pause, after := range map[time.Duration]int{time.Second: 1, 25 * time.Second: 2} {
		inBubble(t, fmt.Sprint("a read every ", pause), func(t *testing.T) {
			timers := new(timerCount)
			c := open(t, textOptions{Clock: timers, Load: taking(10 * time.Millisecond)})
			readSteadily(pause, 10*ttl-15*time.Second, func() { _, _ = c.Get(t.Context(), "k") })
			_, _ = c.Get(t.Context(), "k")
			before := c.Stats()
			assert.EqualValues(t, 1, before.Waits)

			elapse(2 * ttl)
			loads := c.Stats().Loads
			assert.LessOrEqual(t, loads, before.Loads+uint64(after))
			assert.GreaterOrEqual(t, loads, before.Loads+uint64(after)-1)
			elapse(ttl + time.Second)
			assert.Equal(t, loads, c.Stats().Loads)
			assert.Zero(t, c.Len())
			assert.Zero(t, timers.pending.Load())
		})
	}
}

func TestAQuietKeyOutlastsOneLifeWithoutARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, textOptions{Load: taking(10 * time.Millisecond)})
		readSteadily(25*time.Second, 10*ttl-20*time.Second, func() { _, _ = c.Get(t.Context(), "k") })
		elapse(ttl + ttl/2)
		_, _ = c.Get(t.Context(), "k")
		assert.EqualValues(t, 1, c.Stats().Waits)
	})
}

func TestALoaderThatCameWithACallRunsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, textOptions{})
		readSteadily(25*time.Second, 10*ttl, func() {
			var runs atomic.Int64
			_, _, _ = c.Fetch(t.Context(), "k", func(context.Context, string, *string) (textResult, error) {
				assert.EqualValues(t, 1, runs.Add(1))
				return textResult{}, nil
			})
		})
		elapse(3 * ttl)
		assert.EqualValues(t, 1, c.Stats().Waits)
	})
}

func TestABookingNeverRunsForAValueThatExpiredWhileFrozen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timers, thawed := new(timerCount), make(chan struct{})
		r := booked(t, textOptions{Clock: timers, StaleIfError: time.Hour})
		timers.thawed.Store(&thawed)
		elapse(ttl)
		close(thawed)
		elapse(ttl)
		r.requireNoLoad()
		require.NoError(t, r.Check(0))
	})
}

func TestABookedRefreshYieldsToAWaitingReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, textOptions{MaxConcurrentLoads: 1})
		r.fill("k", textResult{Value: "v1", LoadTime: time.Second})
		elapse(ttl - 15*time.Second)
		r.get("k").got("v1")
		r.get("running")
		running := r.next()
		elapse(14 * time.Second)
		r.get("queued")
		running.returns("v")
		elapse(ttl / 200)

		queued := r.next()
		assert.Equal(t, "queued", queued.key)
		r.requireNoLoad()
		queued.returns("v")
		elapse(ttl / 200)
		assert.Equal(t, "k", r.next().key, "it has waited for room")
	})
}

func TestABookedLoadHasTheValuesOfTheReadThatBookedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type trace struct{}
		r := newRig(t, textOptions{LoadContext: func(caller context.Context) context.Context {
			if id, _ := caller.Value(trace{}).(*string); id != nil {
				return context.WithValue(context.Background(), trace{}, *id)
			}
			return context.Background()
		}})
		r.fill("k", textResult{Value: "v1"})
		elapse(ttl / 2)
		id := "booker"
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), trace{}, &id))
		r.getWith(ctx, "k").got("v1")
		cancel()
		id = "recycled"
		elapse(ttl/2 - 1)
		load := r.next()
		assert.Equal(t, "booker", load.ctx.Value(trace{}))
		assert.NoError(t, load.ctx.Err())
	})
}

type textLoader = xfetch.Loader[string, string]

func TestFetchWithBooks(t *testing.T) {
	inBubble(t, "by calling choose during the read", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.fill("k", textResult{Value: "v1"})
		var causes []xfetch.Cause
		elapse(ttl / 2)
		for range 3 {
			_, _, _ = r.FetchWith(t.Context(), "k", func(cause xfetch.Cause) textLoader {
				causes = append(causes, cause)
				return r.load
			})
			assert.Equal(t, []xfetch.Cause{xfetch.CauseRefresh}, causes)
			elapse(ttl/6 - 1)
		}
		assert.Equal(t, "v1", *r.next().old)
	})

	inBubble(t, "nothing if choose panics", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.fill("k", textResult{Value: "v1"})
		elapse(ttl / 2)
		value, _, err := r.FetchWith(t.Context(), "k", func(xfetch.Cause) textLoader { panic("oops") })
		require.NoError(t, err)
		assert.Equal(t, "v1", value)
		require.NoError(t, r.Check(0))
	})
}

func TestWhatABookingHolds(t *testing.T) {
	const bound = 8000
	sized := textOptions{MaxBytes: bound, Size: func(_, value string) int64 { return int64(len(value)) }}
	read := func(r *rig, key string, later textLoader, holds int64) {
		_, _, err := r.FetchWithBooking(r.t.Context(), key, func(xfetch.Cause) textLoader { return r.load }, func() (textLoader, int64) { return later, holds })
		require.NoError(r.t, err)
	}

	inBubble(t, "counts against MaxBytes, up to an eighth of it", func(t *testing.T) {
		r := newRig(t, sized)
		keys := []string{"a", "b", "c"}
		for _, key := range keys {
			r.fill(key, textResult{Value: "v"})
		}
		elapse(ttl / 2)
		for _, key := range keys {
			read(r, key, r.load, 400)
		}
		assert.EqualValues(t, 3+2*400, r.Stats().Bytes)
		elapse(ttl/2 - 1)
		r.next().returns("v")
		r.next().returns("v")
		r.requireNoLoad()
		assert.EqualValues(t, 3, r.Stats().Bytes)
	})

	inBubble(t, "gives way to a value as large as the bound", func(t *testing.T) {
		for _, key := range []string{"k", "other"} {
			r := newRig(t, sized)
			r.fill("k", textResult{Value: "v"})
			elapse(ttl / 2)
			read(r, "k", r.load, 400)
			require.NoError(t, r.Set(t.Context(), key, string(make([]byte, bound))))
			require.NoError(t, r.Check(0))
		}
	})

	inBubble(t, "a loader that must not be kept runs at once or not at all", func(t *testing.T) {
		r := newRig(t, sized)
		r.fill("early", textResult{Value: "v"})
		r.fill("late", textResult{Value: "v"})
		elapse(ttl / 2)
		read(r, "early", nil, 0)
		elapse(ttl * 2 / 5)
		r.requireNoLoad()
		read(r, "late", nil, 0)
		assert.Equal(t, "late", r.next().key)
		elapse(ttl)
		r.requireNoLoad()
	})
}

func TestBookingsThatFallDueTogetherShareALoadMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys, page, lives = 400, 40, 5
		var mu sync.Mutex
		var sizes []int
		c := open(t, textOptions{LoadMany: func(_ context.Context, keys []string) (map[string]string, error) {
			mu.Lock()
			sizes = append(sizes, len(keys))
			mu.Unlock()
			time.Sleep(20 * time.Millisecond)
			values := map[string]string{}
			for _, key := range keys {
				values[key] = key
			}
			return values, nil
		}})
		// Each key begins its life at a time of its own.
		var all []string
		read := func() {
			for part := range slices.Chunk(all, page) {
				_, _ = c.GetMany(t.Context(), part)
			}
		}
		for i := range keys {
			all = append(all, fmt.Sprint(i))
			read()
			time.Sleep(ttl/keys - 20*time.Millisecond)
		}
		readSteadily(time.Second, ttl, read) // the last page has only now stopped changing
		mu.Lock()
		sizes = nil
		mu.Unlock()
		readSteadily(time.Second, lives*ttl, read)

		mu.Lock()
		defer mu.Unlock()
		assert.EqualValues(t, keys, c.Stats().Waits)
		assert.LessOrEqual(t, len(sizes), 2*keys/page*(lives+1), "two calls a page, since its keys span a tenth of a life")
		assert.LessOrEqual(t, slices.Max(sizes), page, "no more than a call has asked for")
	})
}

func TestACrowdedMomentIsLevelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 1000
		var perSecond [60]atomic.Int64
		start := time.Now()
		c := open(t, textOptions{Load: func(_ context.Context, key string) (string, error) {
			perSecond[time.Since(start)/time.Second].Add(1)
			return key, nil
		}})
		for i := range keys {
			require.NoError(t, c.Set(t.Context(), fmt.Sprint(i), "v"))
		}
		readSteadily(time.Second, ttl, func() {
			for i := range keys {
				_, _ = c.Get(t.Context(), fmt.Sprint(i))
			}
		})
		assert.EqualValues(t, keys, c.Stats().Loads)
		for second := range perSecond {
			assert.Less(t, perSecond[second].Load(), int64(4*keys/60), "second %d", second)
		}
	})
}
