package xfetch_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tenantOf takes a key such as "a/1" to be tenant a's.
func tenantOf(key string) string {
	tenant, _, _ := strings.Cut(key, "/")
	return tenant
}

func keysOf(tenant string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint(tenant, "/", i))
	}
	return keys
}

type callersTenant struct{}

// batchCall is one call of LoadMany, and the tenant that its context named, if any.
type batchCall struct {
	tenant any
	keys   []string
}

// noteBatches returns a LoadMany that takes so long to give each key itself as its value.
func noteBatches(calls *journal[batchCall], took time.Duration) func(context.Context, []string) (map[string]string, error) {
	return func(ctx context.Context, keys []string) (map[string]string, error) {
		calls.add(batchCall{ctx.Value(callersTenant{}), keys})
		time.Sleep(took)
		values := map[string]string{}
		for _, key := range keys {
			values[key] = key
		}
		return values, nil
	}
}

func TestARefreshKeepsToOneCallAndOneClass(t *testing.T) {
	const perTenant, lives = 20, 4
	tenants := []string{"a", "b", "c"}
	check := func(t *testing.T, calls []batchCall) {
		assert.InDelta(t, len(tenants)*(lives+1), len(calls), float64(len(tenants)), "refreshes are still batched")
		for _, call := range calls {
			for _, key := range call.keys {
				require.Equal(t, tenantOf(call.keys[0]), tenantOf(key))
			}
		}
	}
	for name, loadContext := range map[string]func(context.Context) context.Context{
		"calls": nil, "calls, with their values": func(caller context.Context) context.Context { return caller },
	} {
		inBubble(t, name, func(t *testing.T) {
			var journal journal[batchCall]
			c := open(t, textOptions{LoadMany: noteBatches(&journal, 0), LoadContext: loadContext})
			readSteadily(time.Second, lives*ttl, func() {
				for _, tenant := range tenants {
					_, _ = c.GetMany(context.WithValue(t.Context(), callersTenant{}, tenant), keysOf(tenant, perTenant))
				}
			})
			calls := journal.take()
			check(t, calls)
			for _, call := range calls {
				require.True(t, loadContext == nil || call.tenant == tenantOf(call.keys[0]))
			}
		})
	}
	inBubble(t, "classes of one call", func(t *testing.T) {
		var calls journal[batchCall]
		c := open(t, textOptions{LoadMany: noteBatches(&calls, 0), Class: tenantOf})
		var keys []string
		for _, tenant := range tenants {
			keys = append(keys, keysOf(tenant, perTenant)...)
		}
		readSteadily(time.Second, lives*ttl, func() { _, _ = c.GetMany(t.Context(), keys) })
		check(t, calls.take())
	})
}

func TestGetManyOverClasses(t *testing.T) {
	inBubble(t, "a class that hangs delays no other's keys", func(t *testing.T) {
		r := newBatchRig(t, textOptions{Class: tenantOf})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		reader, other := r.getManyWith(ctx, "hung/1 well/1 hung/2 well/2"), r.get("well/2")
		r.nextOf("hung/1 hung/2", "well/1 well/2")[1].returns("well/1=1 well/2=2")
		other.got("2")
		elapse(time.Second)
		assert.ErrorIs(t, reader.err, context.DeadlineExceeded)
		assert.Equal(t, "map[well/1:1 well/2:2]", reader.value)
	})
	inBubble(t, "a caller that has left begins no load for a hit that expired meanwhile", func(t *testing.T) {
		r := newBatchRig(t, textOptions{Class: tenantOf})
		r.fill("well/1", textResult{Value: "1", Expires: time.Now().Add(time.Millisecond)})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		reader := r.getManyWith(ctx, "hung/1 well/1")
		r.nextFor("hung/1")
		elapse(time.Second)
		assert.ErrorIs(t, reader.err, context.DeadlineExceeded)
		assert.Equal(t, "map[]", reader.value)
		r.requireNoLoad()
	})
	inBubble(t, "refreshes that a read starts are apart too", func(t *testing.T) {
		r := newBatchRig(t, textOptions{Class: tenantOf})
		r.set("a/1", "1")
		r.set("b/1", "2")
		elapse(lastMoment)
		r.getMany("a/1 b/1").got("map[a/1:1 b/1:2]")
		r.nextOf("a/1", "b/1")
	})
	inBubble(t, "a panic in Class fails no read", func(t *testing.T) {
		r := newBatchRig(t, textOptions{Class: func(string) string { panic("in Class") }})
		reader := r.getMany("a b")
		r.nextFor("a b").returns("a=1 b=2")
		reader.got("map[a:1 b:2]")
	})
}

// A shard hangs, with more keys than may be refreshed at once. Its readers also ask for the
// healthy shard's keys in the same calls, and give up on them all together.
func TestAClassThatHangsCostsAnotherNothing(t *testing.T) {
	const warmKeys, took, patience = 400, 10 * time.Millisecond, time.Second
	for _, maxBatch := range []int{0, 10} {
		inBubble(t, fmt.Sprint("MaxBatch ", maxBatch), func(t *testing.T) {
			hangs, healthy := time.Now().Add(ttl/2), noteBatches(new(journal[batchCall]), took)
			c := open(t, textOptions{
				MaxBatch: maxBatch, Class: tenantOf, LoadTimeout: 2 * ttl,
				LoadMany: func(ctx context.Context, keys []string) (map[string]string, error) {
					if tenantOf(keys[0]) == "hung" && time.Now().After(hangs) {
						<-ctx.Done()
						return nil, ctx.Err()
					}
					return healthy(ctx, keys)
				},
			})
			var wg sync.WaitGroup
			read := func(keys ...string) (waited time.Duration) {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				began := time.Now()
				values, _ := c.GetMany(ctx, keys) // the hung shard's error, if any
				assert.Contains(t, values, keys[len(keys)-1])
				return time.Since(began)
			}
			for i := range warmKeys {
				wg.Go(func() {
					time.Sleep(time.Duration(i) * took)
					warm := fmt.Sprint("well/", i)
					read(warm)
					readSteadily(3*time.Second, 2*ttl, func() {
						assert.Zero(t, read(warm), "its refresh was not held up")

						cold := fmt.Sprint(warm, "/", time.Now().UnixNano())
						assert.LessOrEqual(t, read(cold), 2*took)
						read(fmt.Sprint("hung/", i), cold+"/more")
					})
				})
			}
			wg.Wait()
		})
	}
}
