package xfetch_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/xfetch"
)

type (
	snapshotOptions = xfetch.Options[string, int]
	snapshotCache   = xfetch.Cache[string, int]
	snapshotResult  = xfetch.Result[int]
)

var snapshotEpoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// snapshotAt returns the clock of a process that starts d after the epoch.
func snapshotAt(d time.Duration) *clock.Fake { return clock.NewFake(snapshotEpoch.Add(d)) }

func snapshotNew[K comparable, V any](t testing.TB, opts xfetch.Options[K, V]) *xfetch.Cache[K, V] {
	opts.TTL = cmp.Or(opts.TTL, time.Minute)
	c, err := xfetch.New(opts)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func snapshotOf[K comparable, V any](t testing.TB, c *xfetch.Cache[K, V]) []byte {
	var buf bytes.Buffer
	require.NoError(t, c.Save(&buf))
	return buf.Bytes()
}

func snapshotRestored[K comparable, V any](t testing.TB, data []byte, opts xfetch.Options[K, V]) *xfetch.Cache[K, V] {
	c := snapshotNew(t, opts)
	require.NoError(t, c.Restore(bytes.NewReader(data)))
	return c
}

// snapshotNumbered returns a cache in which the key "7" has the value 7.
func snapshotNumbered(t testing.TB, n int, opts snapshotOptions) *snapshotCache {
	c := snapshotNew(t, opts)
	for i := range n {
		require.NoError(t, c.Set(t.Context(), fmt.Sprint(i), i))
	}
	return c
}

func snapshotFetch[K comparable, V any](c *xfetch.Cache[K, V], key K, r xfetch.Result[V], err error) (V, xfetch.Info, error) {
	return c.Fetch(context.Background(), key, func(context.Context, K, *V) (xfetch.Result[V], error) { return r, err })
}

func snapshotPut[K comparable, V any](t testing.TB, c *xfetch.Cache[K, V], key K, r xfetch.Result[V]) {
	_, _, err := snapshotFetch(c, key, r, nil)
	require.NoError(t, err)
}

func snapshotHas[K comparable, V any](c *xfetch.Cache[K, V], key K) bool {
	_, ok := c.Peek(key)
	return ok
}

// snapshotExpiresIn advances the clock by d, and checks that key lives just that long.
func snapshotExpiresIn[K comparable, V any](t *testing.T, c *xfetch.Cache[K, V], fake *clock.Fake, key K, d time.Duration) {
	t.Helper()
	fake.Advance(d - 1)
	assert.True(t, snapshotHas(c, key), "%v expired early", key)
	fake.Advance(1)
	assert.False(t, snapshotHas(c, key), "%v outlived its expiry", key)
}

// snapshotHook is a reader or writer that calls a function.
type snapshotHook func()

func (h snapshotHook) Read([]byte) (int, error)    { h(); return 0, io.EOF }
func (h snapshotHook) Write(p []byte) (int, error) { h(); return len(p), nil }

// snapshotPaused reads data, and calls meanwhile at a position.
func snapshotPaused(data []byte, at int, meanwhile func()) io.Reader {
	return io.MultiReader(bytes.NewReader(data[:at]), snapshotHook(meanwhile), bytes.NewReader(data[at:]))
}

func TestRestoreBringsBackEveryEntry(t *testing.T) {
	for _, n := range []int{0, 1, 20_000} {
		c := snapshotNew(t, snapshotOptions{})
		data := snapshotOf(t, snapshotNumbered(t, n, snapshotOptions{}))
		require.NoError(t, c.Restore(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(data)))))
		require.Equal(t, n, c.Len())
		for i := range n {
			value, _ := c.Peek(fmt.Sprint(i))
			require.Equal(t, i, value)
		}
		assert.Equal(t, xfetch.Stats{Entries: n}, c.Stats(), "restoring is neither a read nor a load")
	}
}

func TestSnapshotsShareAStream(t *testing.T) {
	var stream bytes.Buffer
	for n := range 3 {
		require.NoError(t, snapshotNumbered(t, n, snapshotOptions{}).Save(&stream))
	}
	for n := range 3 {
		c := snapshotNew(t, snapshotOptions{})
		require.NoError(t, c.Restore(&stream))
		assert.Equal(t, n, c.Len())
	}
}

func TestRestoredLifetimes(t *testing.T) {
	// The value is loaded at 0 with a TTL of 60 s, and saved at 10 s.
	for name, tc := range map[string]struct {
		own, restart, ttl, left time.Duration
	}{
		"time down counts":             {restart: 30 * time.Second, left: 30 * time.Second},
		"down past expiry":             {restart: time.Minute},
		"down for centuries":           {restart: math.MaxInt64},
		"calendar set back":            {restart: -time.Hour, left: 50 * time.Second},
		"longer TTL":                   {restart: 30 * time.Second, ttl: time.Hour, left: 30 * time.Second},
		"shorter TTL":                  {restart: 15 * time.Second, ttl: 20 * time.Second, left: 5 * time.Second},
		"older than the shorter TTL":   {restart: 10 * time.Second, ttl: 5 * time.Second},
		"own expiry":                   {own: 20 * time.Second, restart: 15 * time.Second, left: 5 * time.Second},
		"own expiry beyond either TTL": {own: time.Hour, restart: 30 * time.Minute, ttl: time.Second, left: 30 * time.Minute},
		"own expiry passed":            {own: time.Hour, restart: 2 * time.Hour, ttl: 24 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := snapshotAt(0), snapshotAt(tc.restart)
			old := snapshotNew(t, snapshotOptions{Clock: before})
			var result snapshotResult
			if tc.own != 0 {
				result.Expires = snapshotEpoch.Add(tc.own)
			}
			snapshotPut(t, old, "k", result)
			before.Advance(10 * time.Second)

			c := snapshotRestored(t, snapshotOf(t, old), snapshotOptions{Clock: after, TTL: tc.ttl, Refresh: xfetch.Never})
			if tc.left == 0 {
				assert.Zero(t, c.Len())
				return
			}
			_, info, err := snapshotFetch(c, "k", result, assert.AnError)
			require.NoError(t, err)
			assert.Equal(t, max(tc.restart, 10*time.Second), info.Age)
			snapshotExpiresIn(t, c, after, "k", tc.left)
		})
	}
}

func TestRestoreKeepsAnEndlessTTL(t *testing.T) {
	data := snapshotOf(t, snapshotNumbered(t, 1, snapshotOptions{TTL: math.MaxInt64, Clock: snapshotAt(0)}))
	assert.True(t, snapshotHas(snapshotRestored(t, data, snapshotOptions{TTL: math.MaxInt64, Clock: snapshotAt(time.Hour)}), "0"))
	assert.False(t, snapshotHas(snapshotRestored(t, data, snapshotOptions{Clock: snapshotAt(time.Hour)}), "0"))
}

func TestTimeSpentSavingAndRestoringCounts(t *testing.T) {
	fake := snapshotAt(0)
	var buf bytes.Buffer
	slow := snapshotHook(func() { fake.Advance(time.Second) })
	require.NoError(t, snapshotNumbered(t, 1, snapshotOptions{Clock: fake}).Save(io.MultiWriter(slow, &buf)))
	c := snapshotNew(t, snapshotOptions{Clock: fake})
	require.NoError(t, c.Restore(snapshotPaused(buf.Bytes(), buf.Len()-1, slow)))
	snapshotExpiresIn(t, c, fake, "0", time.Minute-fake.Elapsed())
}

func TestRestoredNotFoundsFollowTheNewOptions(t *testing.T) {
	old := snapshotNew(t, snapshotOptions{Clock: snapshotAt(0), NotFoundTTL: time.Minute})
	_, _, err := snapshotFetch(old, "gone", snapshotResult{}, xfetch.ErrNotFound)
	require.ErrorIs(t, err, xfetch.ErrNotFound)

	for ttl, want := range map[time.Duration]error{time.Minute: xfetch.ErrNotFound, time.Second: nil, 0: nil} {
		c := snapshotRestored(t, snapshotOf(t, old), snapshotOptions{
			Clock: snapshotAt(time.Second), NotFoundTTL: ttl,
			MaxBytes: 1000, Size: func(string, int) int64 { return 1 },
		})
		assert.Equal(t, want != nil, c.Stats().Bytes > 1, "a not-found weighs what its entry takes")
		_, _, err = snapshotFetch(c, "gone", snapshotResult{}, nil)
		assert.Equal(t, want, err)
	}
}

func TestRestoredStaleValuesFollowTheNewOptions(t *testing.T) {
	data := snapshotOf(t, snapshotNumbered(t, 2, snapshotOptions{Clock: snapshotAt(0), StaleIfError: time.Hour}))
	assert.Zero(t, snapshotRestored(t, data, snapshotOptions{Clock: snapshotAt(2 * time.Minute)}).Len())

	c := snapshotRestored(t, data, snapshotOptions{Clock: snapshotAt(2 * time.Minute), StaleIfError: time.Hour})
	value, info, err := snapshotFetch(c, "1", snapshotResult{}, assert.AnError)
	require.NoError(t, err)
	assert.Equal(t, 1, value)
	assert.Equal(t, xfetch.Info{Age: 2 * time.Minute, Stale: true}, info)
}

func TestRestoreNeitherReplacesNorEvicts(t *testing.T) {
	data := snapshotOf(t, snapshotNumbered(t, 100, snapshotOptions{}))
	c := snapshotNew(t, snapshotOptions{MaxEntries: 10})
	require.NoError(t, c.Set(t.Context(), "99", -1))
	require.NoError(t, c.Restore(snapshotPaused(data, len(data)-1, func() {
		snapshotPut(t, c, "98", snapshotResult{Value: -1})
		snapshotPut(t, c, "new", snapshotResult{Value: -1})
	})))
	for _, key := range []string{"99", "98", "new"} {
		value, _ := c.Peek(key)
		assert.Equal(t, -1, value, key)
	}
	assert.Equal(t, 10, c.Len())
	assert.Zero(t, c.Stats().Evictions)
}

func TestInvalidationWinsOverRestore(t *testing.T) {
	ctx := t.Context()
	old := snapshotNew(t, snapshotOptions{})
	snapshotPut(t, old, "revoked", snapshotResult{Value: 1, Tags: []string{"tenant", "user"}})
	snapshotPut(t, old, "other", snapshotResult{Value: 1, Tags: []string{"tenant"}})
	data := snapshotOf(t, old)

	for name, invalidate := range map[string]func(*snapshotCache) error{
		"Delete":    func(c *snapshotCache) error { return c.Delete(ctx, "revoked") },
		"DeleteTag": func(c *snapshotCache) error { return c.DeleteTag(ctx, "user") },
		"Clear":     func(c *snapshotCache) error { return c.Clear(ctx) },
		"a load that finds nothing": func(c *snapshotCache) error {
			_, _, _ = snapshotFetch(c, "revoked", snapshotResult{}, xfetch.ErrNotFound)
			return nil
		},
		"Set, and the new value leaves": func(c *snapshotCache) error {
			err := c.Set(ctx, "revoked", 10)
			return errors.Join(err, c.Set(ctx, "evicts it", 10), c.Delete(ctx, "evicts it"))
		},
	} {
		for _, at := range []int{0, len(data) - 1} { // before the entry is read, and after
			c := snapshotNew(t, snapshotOptions{MaxBytes: 10, Size: func(_ string, v int) int64 { return int64(v) }})
			require.NoError(t, c.Restore(snapshotPaused(data, at, func() { require.NoError(t, invalidate(c)) })))
			assert.False(t, snapshotHas(c, "revoked"), name)
			assert.Equal(t, name != "Clear", snapshotHas(c, "other"), name)

			require.NoError(t, c.Restore(bytes.NewReader(data)))
			assert.True(t, snapshotHas(c, "revoked"), "%s is forgotten once the restore ends", name)
		}
	}
}

func TestAFloodOfInvalidationsStillWinsOverRestore(t *testing.T) {
	if testing.Short() {
		t.Skip("deletes a million keys")
	}
	const flood = 1<<20 + 1 // more than a restore remembers
	old := snapshotNew(t, xfetch.Options[int, int]{})
	require.NoError(t, errors.Join(old.Set(t.Context(), 0, 1), old.Set(t.Context(), flood-1, 1)))
	c := snapshotNew(t, xfetch.Options[int, int]{MaxEntries: 10})
	require.NoError(t, c.Restore(snapshotPaused(snapshotOf(t, old), 0, func() {
		for key := range flood {
			_ = c.Delete(t.Context(), key)
		}
	})))
	assert.Zero(t, c.Len())
}

func TestRestoresRaceWithSavesAndInvalidations(t *testing.T) {
	const n = 5000
	data := snapshotOf(t, snapshotNumbered(t, n, snapshotOptions{}))
	c := snapshotNew(t, snapshotOptions{})
	var all, begun sync.WaitGroup
	for range 2 {
		begun.Add(1)
		all.Go(func() { assert.NoError(t, c.Restore(snapshotPaused(data, len(data)-1, begun.Done))) })
	}
	begun.Wait()
	all.Go(func() { assert.NoError(t, c.Save(io.Discard)) })
	for i := 0; i < n; i += 2 {
		require.NoError(t, c.Delete(t.Context(), fmt.Sprint(i)))
	}
	all.Wait()
	for i := range n {
		require.Equal(t, i%2 == 1, snapshotHas(c, fmt.Sprint(i)), i)
	}
}

func TestASmallerCacheRestoresWhatWasRead(t *testing.T) {
	const n, hotEvery = 20_000, 20
	old := snapshotNumbered(t, n, snapshotOptions{})
	for range 3 {
		for i := 0; i < n; i += hotEvery {
			_, err := old.Get(t.Context(), fmt.Sprint(i))
			require.NoError(t, err)
		}
	}
	data := snapshotOf(t, old)

	for _, opts := range []snapshotOptions{
		{MaxEntries: 1500},
		{MaxBytes: 15_005, Size: func(string, int) int64 { return 10 }},
	} {
		c := snapshotRestored(t, data, opts)
		require.Equal(t, 1500, c.Len())
		for i := range 3000 { // they keep their standing through a scan, too
			require.NoError(t, c.Set(t.Context(), fmt.Sprint("scan", i), i))
		}
		for i := 0; i < n; i += hotEvery {
			require.True(t, snapshotHas(c, fmt.Sprint(i)), i)
		}
	}
}

func TestRestoreWeighsOutsideLocksAndSkipsWhatCannotFit(t *testing.T) {
	var c *snapshotCache
	c = snapshotNew(t, snapshotOptions{MaxBytes: 100, Size: func(_ string, v int) int64 {
		c.Stats() // takes every lock
		return []int64{10, math.MaxInt64, 20, 101}[v]
	}})
	require.NoError(t, c.Restore(bytes.NewReader(snapshotOf(t, snapshotNumbered(t, 4, snapshotOptions{})))))
	assert.Equal(t, xfetch.Stats{Entries: 2, Bytes: 30}, c.Stats())
}

func TestSaveHoldsNoLockWhileItWrites(t *testing.T) {
	c := snapshotNumbered(t, 10_000, snapshotOptions{})
	var buf bytes.Buffer
	require.NoError(t, c.Save(io.MultiWriter(&buf, snapshotHook(func() {
		require.NoError(t, c.Clear(t.Context()))
		snapshotPut(t, c, "miss", snapshotResult{})
	}))))
	assert.Equal(t, 10_000, snapshotRestored(t, buf.Bytes(), snapshotOptions{}).Len())
}

func TestAClosedCacheNeitherSavesNorRestores(t *testing.T) {
	c := snapshotNumbered(t, 1, snapshotOptions{})
	data := snapshotOf(t, c)
	require.NoError(t, c.Clear(t.Context()))
	assert.Equal(t, xfetch.ErrClosed, c.Restore(snapshotPaused(data, len(data)-1, func() { c.Close() })))
	assert.Equal(t, xfetch.ErrClosed, c.Restore(bytes.NewReader(data)))
	assert.Equal(t, xfetch.ErrClosed, c.Save(snapshotHook(func() { t.Error("wrote an empty snapshot") })))
	assert.Zero(t, c.Len())
}

func TestADeployCausesNoStampede(t *testing.T) {
	// All keys were loaded together, and each is read five times a second.
	const keys, tick = 500, 200 * time.Millisecond
	for _, age := range []time.Duration{5 * time.Second, 29 * time.Second, 35 * time.Second, 45 * time.Second, 50 * time.Second, 55 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			opts := xfetch.Options[int, int]{Load: func(context.Context, int) (int, error) {
				time.Sleep(50 * time.Millisecond)
				return 0, nil
			}}
			old := snapshotNew(t, opts)
			var loading sync.WaitGroup
			for key := range keys {
				loading.Go(func() { _, _ = old.Get(t.Context(), key) })
			}
			loading.Wait()
			data := snapshotOf(t, old)
			time.Sleep(age)

			c := snapshotRestored(t, data, opts)
			var peak, loads uint64
			for range (62*time.Second - age) / tick {
				for key := range keys {
					_, _ = c.Get(t.Context(), key)
				}
				time.Sleep(tick)
				total := c.Stats().Loads
				peak, loads = max(peak, total-loads), total
			}
			t.Logf("restored at %v: at most %d loads in %v", age, peak, tick)
			assert.Zero(t, c.Stats().Waits, age)
			assert.EqualValues(t, keys, loads, age)
			assert.Less(t, peak, uint64(keys/4), age)
		})
	}
}

func TestRestoreKeepsTheLoadTime(t *testing.T) {
	// Under Classic, the load time alone decides how early a refresh may come.
	for took, refreshes := range map[time.Duration]uint64{time.Millisecond: 0, 20 * time.Second: 1} {
		synctest.Test(t, func(t *testing.T) {
			opts := snapshotOptions{Refresh: xfetch.Classic, Load: func(ctx context.Context, _ string) (int, error) {
				time.Sleep(took)
				return 0, nil
			}}
			old := snapshotNew(t, opts)
			_, err := old.Get(t.Context(), "k")
			require.NoError(t, err)
			time.Sleep(50 * time.Second)

			c := snapshotRestored(t, snapshotOf(t, old), opts)
			for range 100 {
				_, err = c.Get(t.Context(), "k")
				require.NoError(t, err)
			}
			assert.Equal(t, refreshes, c.Stats().EarlyRefreshes)
			time.Sleep(took + time.Second)
		})
	}
}
