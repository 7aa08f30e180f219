// Package congested makes a cache whose origin is congested, for tests of what reports that.
package congested

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// Cache floods a small pool from one class until the cache limits it, on synctest's fake time.
// calm ends the flood, and returns once the limit has been lifted.
func Cache(t *testing.T, class string) (_ *xfetch.Cache[int, int], calm func()) {
	pool := make(chan struct{}, 4)
	cache, err := xfetch.New(xfetch.Options[int, int]{
		TTL: time.Hour, Class: func(int) string { return class }, Logger: slog.New(slog.DiscardHandler),
		Load: func(ctx context.Context, key int) (int, error) {
			select {
			case pool <- struct{}{}:
			case <-ctx.Done():
				return 0, ctx.Err()
			}
			time.Sleep(40 * time.Millisecond)
			<-pool
			return key, nil
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = cache.Close()
		time.Sleep(time.Second) // for the loaders
	})

	key := 0
	readUntil := func(congested bool, interval time.Duration) {
		for end := time.Now().Add(time.Minute); cache.Stats().Congested != congested; key++ {
			require.True(t, time.Now().Before(end), "the origin's state does not change")
			go func(key int) {
				ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
				defer cancel()
				_, _ = cache.Get(ctx, key)
			}(key)
			time.Sleep(interval)
		}
	}
	readUntil(true, 2*time.Millisecond)
	return cache, func() { readUntil(false, 100*time.Millisecond) }
}
