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

func TestChooseIsToldTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, err := xfetch.New(xfetch.Options[string, xfetch.Cause]{TTL: time.Minute, StaleWhileRevalidate: time.Hour})
		require.NoError(t, err)
		defer cache.Close()
		choose := func(cause xfetch.Cause) xfetch.Loader[string, xfetch.Cause] {
			return func(_ context.Context, key string, _ *xfetch.Cause) (xfetch.Result[xfetch.Cause], error) {
				time.Sleep(time.Second)
				return xfetch.Result[xfetch.Cause]{Value: cause, Private: key == "private"}, nil
			}
		}
		fetch := func(key string) xfetch.Cause {
			cause, _, err := cache.FetchWith(t.Context(), key, choose)
			assert.NoError(t, err)
			return cause
		}

		assert.Equal(t, xfetch.CauseMiss, fetch("a"))
		_, _, err = cache.FetchWith(t.Context(), "a", nil) // a hit does not choose
		assert.NoError(t, err)
		time.Sleep(2 * time.Minute)
		assert.Equal(t, xfetch.CauseMiss, fetch("a"))
		time.Sleep(2 * time.Second)
		assert.Equal(t, xfetch.CauseRefresh, fetch("a"))
		_, _, err = cache.ReloadWith(t.Context(), "a", choose)
		assert.NoError(t, err)
		assert.Equal(t, xfetch.CauseReload, fetch("a"))

		go fetch("private")
		synctest.Wait()
		assert.Equal(t, xfetch.CauseAlone, fetch("private"))

		_, _, err = cache.FetchWith(t.Context(), "b", nil)
		assert.ErrorContains(t, err, "panicked")
		assert.Equal(t, xfetch.CauseMiss, fetch("b"), "a panic in choose leaves no load to wait for")
	})
}

func TestLoadTimeStandsInForTheMeasuredOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, err := xfetch.New(xfetch.Options[string, int]{TTL: time.Minute, Refresh: xfetch.Classic})
		require.NoError(t, err)
		defer cache.Close()
		for range 100 {
			_, _, err := cache.Fetch(t.Context(), "a", func(context.Context, string, *int) (xfetch.Result[int], error) {
				return xfetch.Result[int]{LoadTime: time.Hour}, nil
			})
			require.NoError(t, err)
		}
		assert.NotZero(t, cache.Stats().EarlyRefreshes)
	})
}
