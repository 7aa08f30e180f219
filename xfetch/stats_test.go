package xfetch_test

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/xfetch"
)

func TestStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.get("k")
		r.get("k")
		elapse(40 * time.Millisecond)
		r.next().returns("v1")
		r.get("k")
		r.Peek("k")
		elapse(ttl - time.Microsecond)
		r.get("k")
		r.next().returns("v2")
		for range 3 {
			r.failOnce("bad", errDown)
		}
		r.get("bad").failed(xfetch.ErrBackoff)

		s := r.Stats()
		assert.Equal(t, []uint64{2, 6, 5, 1}, []uint64{s.Hits, s.Misses, s.Waits, s.Backoffs})
		assert.Equal(t, []uint64{5, 3, 1}, []uint64{s.Loads, s.LoadErrors, s.EarlyRefreshes})
		assert.Equal(t, 1, s.Entries)
		loadTimes := maps.Collect(s.LoadTime.Buckets())
		assert.EqualValues(t, 4, loadTimes[25*time.Millisecond])
		assert.EqualValues(t, 5, loadTimes[50*time.Millisecond])
		assert.EqualValues(t, 1, s.RefreshGap.Count)
		assert.InDelta(t, 1e-6, s.RefreshGap.Seconds, 1e-12)
	})
}

func missesOf(s xfetch.Stats) map[string]uint64 {
	return map[string]uint64{"cold": s.ColdMisses, "expired": s.ExpiredMisses, "evicted": s.EvictedMisses, "invalidated": s.InvalidatedMisses}
}

func TestMissesAreCountedByCause(t *testing.T) {
	ctx := context.Background()
	for name, c := range map[string]struct {
		leave func(*rig)
		cause string
	}{
		"expiry":               {func(*rig) { elapse(ttl) }, "expired"},
		"release":              {func(*rig) { elapse(3 * ttl) }, "expired"},
		"eviction":             {func(r *rig) { _ = r.Set(ctx, "other", "v") }, "evicted"},
		"Delete":               {func(r *rig) { _ = r.Delete(ctx, "k") }, "invalidated"},
		"DeleteTag":            {func(r *rig) { _ = r.DeleteTag(ctx, "tag") }, "invalidated"},
		"ExpireTag":            {func(r *rig) { _ = r.ExpireTag(ctx, "tag") }, "invalidated"},
		"ExpireTag, and later": {func(r *rig) { _ = r.ExpireTag(ctx, "tag"); elapse(3 * ttl) }, "invalidated"},
		"Clear":                {func(r *rig) { _ = r.Clear(ctx) }, "invalidated"},
		"eviction, after an earlier Delete": {func(r *rig) {
			_, _, _ = r.Delete(ctx, "k"), r.Set(ctx, "k", "v"), r.Set(ctx, "other", "v")
		}, "evicted"},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := newRig(t, textOptions{MaxEntries: 1, StaleIfError: ttl})
			r.fill("k", textResult{Value: "v", Tags: []string{"tag"}})
			c.leave(r)
			r.Lookup(ctx, "k")
			r.get("k")
			r.get("k") // joins the load
			want := missesOf(xfetch.Stats{ColdMisses: 1})
			want[c.cause] = 3
			assert.Equal(t, want, missesOf(r.Stats()))
			assert.EqualValues(t, 4, r.Stats().Misses)
		})
	}
}

func TestTheCausesOfManyMissesAreCloseToTheTruth(t *testing.T) {
	for _, read := range []string{"Get", "Lookup"} {
		inBubble(t, read, func(t *testing.T) {
			const keys, bound = 4000, 2000
			ctx, random := t.Context(), rand.New(rand.NewPCG(1, 2))
			left := map[string]string{} // why each key last did
			var mu sync.Mutex
			c := open(t, textOptions{MaxEntries: bound, Refresh: xfetch.Never, Load: taking(0), OnRemove: func(key, _ string, why xfetch.Removal) {
				mu.Lock()
				defer mu.Unlock()
				left[key] = map[xfetch.Removal]string{xfetch.RemovalEvicted: "evicted", xfetch.RemovalExpired: "expired", xfetch.RemovalDeleted: "invalidated"}[why]
			}})
			truth := map[string]float64{}
			for i := range 40_000 {
				key := strconv.Itoa(random.IntN(keys))
				if i%10 == 0 {
					elapse(ttl / 600)
					_ = c.Delete(ctx, key)
					continue
				}
				if _, live := c.Peek(key); !live {
					mu.Lock()
					if _, held := c.Inspect(key); held {
						truth["expired"]++
					} else {
						truth[cmp.Or(left[key], "cold")]++
					}
					mu.Unlock()
				}
				if read == "Get" {
					_, _ = c.Get(ctx, key)
				} else if _, found := c.Lookup(ctx, key); !found {
					_ = c.Set(ctx, key, "v")
				}
			}
			s := c.Stats()
			for cause, n := range missesOf(s) {
				assert.InDelta(t, truth[cause], n, 0.1*float64(s.Misses), cause)
			}
		})
	}
}

func TestRefreshesAreCountedAsReadOrUnread(t *testing.T) {
	for name, rule := range map[string]xfetch.Refresh{"Adaptive": xfetch.Adaptive, "Classic": xfetch.Classic} {
		inBubble(t, name, func(t *testing.T) {
			r := newRig(t, textOptions{Refresh: rule, StaleIfError: time.Second})
			keys := []string{"read", "deleted", "expired by tag", "released"}
			for _, key := range keys {
				r.fill(key, textResult{Value: "v1", Tags: []string{key}})
			}
			elapse(ttl - 1)
			for _, key := range keys {
				r.get(key).got("v1")
				r.next().returns("v2")
			}
			counts := func() []uint64 { return []uint64{r.Stats().RefreshesRead, r.Stats().RefreshesUnread} }
			assert.Equal(t, []uint64{0, 0}, counts())
			r.get("read").got("v2")
			r.get("read").got("v2")
			_ = r.Delete(t.Context(), "deleted")
			assert.Equal(t, []uint64{1, 1}, counts())
			_ = r.ExpireTag(t.Context(), "expired by tag")
			assert.Equal(t, []uint64{1, 2}, counts())
			_ = r.Delete(t.Context(), "read")
			elapse(2 * ttl)
			assert.Equal(t, []uint64{1, 3}, counts())
		})
	}
}
