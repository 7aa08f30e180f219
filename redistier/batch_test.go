package redistier_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
	"github.com/xfetch/xfetch/xfetch"
)

func TestAFleetWithMaxBatchLoadsEachKeyOnce(t *testing.T) {
	redistest.NeedReal(t, "a crowd")
	const keys = 300
	f := newFleet(t)
	var calls, loaded atomic.Int64
	batched := func(c *config) {
		c.tier.MaxWait = patience
		c.MaxBatch, c.LoadMany = 50, func(_ context.Context, keys []string) (map[string]string, error) {
			calls.Add(1)
			loaded.Add(int64(len(keys)))
			values := map[string]string{}
			for _, key := range keys {
				values[key] = key
			}
			return values, nil
		}
	}
	var wg sync.WaitGroup
	for _, n := range []*node{f.node(batched), f.node(batched), f.node(batched)} {
		for _, key := range numbered("k", keys) {
			wg.Go(func() {
				value, err := n.Get(t.Context(), key)
				assert.NoError(t, err)
				assert.Equal(t, key, value)
			})
		}
	}
	wg.Wait()
	assert.EqualValues(t, keys, loaded.Load())
	assert.Less(t, calls.Load(), int64(keys/2))
}

func TestShutdownLetsALoadReachTheFleet(t *testing.T) {
	f := newFleet(t)
	began, proceed := make(chan struct{}), make(chan struct{})
	stopping := f.node(func(c *config) {
		c.Load = func(_ context.Context, key string) (string, error) {
			if key == "k" {
				close(began)
				<-proceed
			}
			return "from the node that stopped", nil
		}
	})
	ctx, leave := context.WithCancel(t.Context())
	go func() { <-began; leave() }()
	_, err := stopping.Get(ctx, "k")
	require.ErrorIs(t, err, context.Canceled)

	ended := make(chan error, 1)
	go func() { ended <- stopping.Shutdown(t.Context()) }()
	eventually(t, "it refuses new loads", func() bool {
		_, err := stopping.Get(t.Context(), fmt.Sprint(time.Now()))
		return err == xfetch.ErrClosed //nolint:errorlint // it is bare
	})
	close(proceed)
	require.NoError(t, <-ended)
	require.Equal(t, "from the node that stopped", f.node().get("k"))
}
