package xfetch_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

func TestLoadManyServesSingleKeysToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls journal[batchCall]
		c := open(t, textOptions{LoadMany: noteBatches(&calls, time.Millisecond)})
		for _, read := range []func(context.Context, string) (string, error){
			c.Get, c.Reload, func(ctx context.Context, key string) (string, error) { return c.ReloadIfOlder(ctx, key, 0) },
		} {
			elapse(time.Second)
			value, err := read(t.Context(), "k")
			require.NoError(t, err)
			require.Equal(t, "k", value)
			require.Equal(t, []batchCall{{keys: []string{"k"}}}, calls.take())
		}
		readSteadily(time.Second, 2*ttl, func() { _, _ = c.Get(t.Context(), "k") })
		assert.EqualValues(t, 2, c.Stats().EarlyRefreshes)
	})
}

func TestLoadResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxAge = 10 * ttl
		var olds journal[string]
		version := 0
		c := open(t, textOptions{LoadResult: func(_ context.Context, _ string, old *string) (textResult, error) {
			if old != nil {
				olds.add(*old)
			}
			version++
			return textResult{Value: fmt.Sprint("v", version), Expires: time.Now().Add(maxAge), Tags: []string{"keys"}}, nil
		}})
		expect := func(want string) func(string, error) {
			return func(value string, err error) {
				t.Helper()
				require.NoError(t, err)
				require.Equal(t, want, value)
				info, _ := c.Inspect("k")
				require.Equal(t, maxAge, info.Age+info.ExpiresIn)
			}
		}
		expect("v1")(c.Get(t.Context(), "k"))
		elapse(2 * ttl)
		expect("v1")(c.ReloadIfOlder(t.Context(), "k", 3*ttl))
		expect("v2")(c.ReloadIfOlder(t.Context(), "k", ttl))
		expect("v3")(c.Reload(t.Context(), "k"))
		readSteadily(time.Second, maxAge, func() { _, _ = c.Get(t.Context(), "k") })
		expect("v4")(c.Get(t.Context(), "k"))
		require.Equal(t, []string{"v1", "v2", "v3"}, olds.take())
		require.EqualValues(t, 1, c.Stats().EarlyRefreshes)

		require.NoError(t, c.DeleteTag(t.Context(), "keys"))
		values, err := c.GetMany(t.Context(), []string{"k"})
		expect("v5")(values["k"], err)
	})
}

func TestKeyErrors(t *testing.T) {
	type byKey = xfetch.KeyErrors[string]
	errOther := errors.New("another shard is down")
	// Each key has a stale value. The loader returns a value for "granted" only.
	for name, tc := range map[string]struct {
		err  error
		want string
	}{
		"bare":                  {byKey{"down": errDown}, "map[down:stale granted:new]"},
		"wrapped":               {fmt.Errorf("shards: %w", byKey{"down": errDown}), "map[down:stale granted:new]"},
		"joined with another":   {errors.Join(byKey{"down": errDown}, byKey{"revoked": errOther}), "map[down:stale granted:new revoked:stale]"},
		"joined with a failure": {errors.Join(byKey{"down": xfetch.ErrNotFound}, errOther), "map[granted:new revoked:stale]"},
		"over a value":          {byKey{"granted": errDown}, "map[granted:stale]"},
		"empty":                 {byKey(nil), "map[granted:new]"},
		"with a nil error":      {byKey{"granted": nil, "down": nil}, "map[granted:new]"},
		"of another key type":   {xfetch.KeyErrors[int]{1: errDown}, "map[down:stale granted:new revoked:stale]"},
		"one of them private":   {errors.Join(byKey{"down": xfetch.PrivateError(xfetch.ErrNotFound)}, errOther), "map[granted:new revoked:stale]"},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := newBatchRig(t, textOptions{StaleIfError: time.Hour})
			for _, key := range []string{"granted", "revoked", "down"} {
				r.set(key, "stale")
			}
			elapse(ttl)
			reader := r.getMany("granted revoked down")
			r.next().ends(textResult{Value: "granted=new"}, tc.err)
			reader.got(tc.want)
			value, _ := r.Peek("granted")
			assert.Equal(t, name != "over a value", value == "new")
		})
	}
	inBubble(t, "each caller gets its own key's error, and only that key counts as failed", func(t *testing.T) {
		r := newBatchRig(t, textOptions{})
		r.getMany("a b c")
		a, b, c := r.get("a"), r.get("b"), r.get("c")
		r.next().fails(byKey{"a": errDown, "b": errOther})
		assert.Same(t, errDown, a.error())
		assert.Same(t, errOther, b.error())
		c.failed(xfetch.ErrNotFound)
		assert.EqualValues(t, 2, r.Stats().LoadErrors)
	})
	t.Run("the message has no key", func(t *testing.T) {
		err := byKey{"secret": errDown, "token": errOther}
		assert.EqualError(t, err, "xfetch: 2 of a batch's keys failed, one with: another shard is down")
		assert.ErrorIs(t, err, errDown)
	})
}
