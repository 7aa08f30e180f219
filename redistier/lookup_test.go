package redistier_test

import (
	"context"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/goroutine"
	"github.com/xfetch/xfetch/xfetch"
)

func (n *node) lookUp(key string) string {
	value, _ := n.Lookup(n.t.Context(), key)
	return value
}

func TestLookupAsksRedisAndNeverTheOrigin(t *testing.T) {
	f := newFleet(t)
	a, b := f.node(), f.node()
	require.Empty(t, b.lookUp("k"))
	loading := a.begin("k").awaitLoading() // so Lookup left no lock
	require.Empty(t, b.lookUp("k"), "it does not wait for another node")
	loading.give("loaded", "t").get()

	require.Equal(t, "loaded", b.lookUp("k"))
	require.True(t, b.holds("k"))
	require.EqualValues(t, 1, b.remote().Hits)
	require.Zero(t, b.Stats().Loads)

	require.NoError(t, a.Delete(t.Context(), "k"))
	b.awaitHeard(1)
	require.Empty(t, b.lookUp("k"))
}

// inSize has a node call pause once it has a value from Redis, and before it stores it.
func inSize(pause func(value string)) func(*config) {
	return func(c *config) { c.Size = func(_, value string) int64 { pause(value); return 1 } }
}

func TestAnInvalidationWinsOverALookup(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		for _, remotely := range []bool{false, true} {
			fetched, proceed, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
			a := f.node()
			require.NoError(f, a.SetResult(f.Context(), "k", old))
			b := f.node(inSize(func(value string) {
				if value == old.Value {
					close(fetched)
					<-proceed
				}
			}))
			go func() {
				defer close(done)
				b.lookUp("k")
			}()
			await(f.T, "the old value is fetched", fetched)
			if remotely {
				heard := b.remote().Invalidations
				require.NoError(f, invalidate(a))
				b.awaitHeard(heard + 1)
			} else {
				require.NoError(f, invalidate(b))
			}
			close(proceed)
			await(f.T, "Lookup returns", done)
			require.NotEqual(f, old.Value, b.lookUp("k"))
			require.NoError(f, b.Close())
		}
	})
}

func TestALookupOutlastsNeitherItsContextNorAPanic(t *testing.T) {
	f := newFleet(t)
	require.NoError(t, f.node().Set(t.Context(), "k", "v"))
	panicky := f.node(inSize(func(string) { panic("in Size") }))
	require.Empty(t, panicky.lookUp("k"))
	require.Contains(t, panicky.log.String(), "panicked")

	n, link := f.linkedNode()
	link.Freeze()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, ok := n.Lookup(ctx, "k")
	require.False(t, ok)
	require.Zero(t, n.remote().Errors, "it left before Redis timed out")
	link.Mend()
	require.Equal(t, "v", n.lookUp("k"))
}

func TestReloadIfOlderLoadsOnceForTheFleet(t *testing.T) {
	f := newFleet(t)
	const age = time.Minute
	nodes := []*node{f.node(), f.node(), f.node()}
	require.NoError(t, nodes[0].SetResult(t.Context(), "k", old))
	nodes[1].awaitHeard(1)
	nodes[2].awaitHeard(1)
	value, err := nodes[1].ReloadIfOlder(t.Context(), "k", age)
	require.NoError(t, err)
	require.Equal(t, old.Value, value, "the value in Redis is young enough")

	// Redis's clock cannot be faked, so the value is aged by hand, for nodes that do not hold it.
	item := nodes[0].keyName("k")
	state := regexp.MustCompile(`"born":\d+`).ReplaceAllString(f.admin.HGet(t.Context(), item, "state").Val(),
		fmt.Sprint(`"born":`, time.Now().Add(-2*age).UnixMilli()))
	require.NoError(t, f.admin.HSet(t.Context(), item, "state", state).Err())
	nodes = []*node{f.node(), f.node(), f.node()}
	var wg sync.WaitGroup
	for i := range 60 {
		wg.Go(func() {
			value, err := nodes[i%len(nodes)].ReloadIfOlder(t.Context(), "k", age)
			assert.NoError(t, err)
			assert.Equal(t, "v1", value)
		})
	}
	wg.Wait()
	require.EqualValues(t, 1, f.loads.Load())
}

func TestReloadIfOlderKeepsTheTagsOfAValueThatTheNodeNeverHeld(t *testing.T) {
	f := newFleet(t)
	require.NoError(t, f.node().SetResult(t.Context(), "k", old))
	time.Sleep(5 * time.Millisecond)
	n := f.node()
	value, err := n.ReloadIfOlder(t.Context(), "k", 0)
	require.NoError(t, err)
	require.Equal(t, "v1", value)
	info, _ := n.Inspect("k")
	require.Equal(t, old.Tags, info.Tags)
}

func TestTagsAndExpiresReachOtherNodes(t *testing.T) {
	f := newFleet(t)
	a := f.node(func(c *config) {
		c.Tags = func(key, _ string) []string { return []string{"of " + key} }
		c.Expires = func(_, _ string) time.Time { return time.Now().Add(10 * time.Minute) }
	})
	require.Equal(t, "v1", a.get("loaded"))
	require.NoError(t, a.Set(t.Context(), "set", "v"))
	b := f.node()
	for _, key := range []string{"loaded", "set"} {
		require.NotEmpty(t, b.lookUp(key))
		info, _ := b.Inspect(key)
		require.LessOrEqual(t, info.ExpiresIn, 10*time.Minute)
		require.NoError(t, b.DeleteTag(t.Context(), "of "+key))
		require.Empty(t, b.lookUp(key))
		eventually(t, "the tag's deletion reaches the first node", func() bool { return !a.holds(key) })
	}
}

func TestAnExpiredResultDeletesTheKeyOnEveryNode(t *testing.T) {
	f := newFleet(t)
	a, b := f.node(), f.node()
	require.Equal(t, "v1", b.get("k"))
	require.NoError(t, a.SetResult(t.Context(), "k", result{Value: "expired", Expires: time.Now().Add(-time.Second)}))
	b.awaitHeard(1)
	require.Empty(t, a.lookUp("k")+b.lookUp("k"))
}

func TestAShorterTTLAppliesToValuesFromRedis(t *testing.T) {
	f := newFleet(t)
	expires := func(c *config) { c.Expires = func(_, _ string) time.Time { return time.Now().Add(30 * time.Minute) } }
	a, b := f.node(expires), f.node(expires)
	require.Equal(t, "v1", a.get("k"))
	require.Equal(t, "v1", b.get("k"))
	time.Sleep(5 * time.Millisecond)
	require.NoError(t, b.SetTTL(time.Millisecond))
	require.Empty(t, b.lookUp("k"))
	require.Equal(t, "v2", b.get("k"))
}

func TestOnRemoveMayCallTheCacheOfAFleet(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		var nodes [2]atomic.Pointer[node]
		var reported atomic.Int64
		for i := range nodes {
			nodes[i].Store(f.node(func(c *config) {
				c.OnRemove = func(key, value string, _ xfetch.Removal) {
					if value == old.Value {
						assert.NoError(f, nodes[i].Load().Delete(f.Context(), key))
						assert.NotEqual(f, old.Value, nodes[i].Load().get(key))
						reported.Add(1)
					}
				}
			}))
			nodes[i].Load().fetch("k", old)
		}
		require.NoError(f, invalidate(nodes[0].Load()))
		eventually(f.T, "both nodes have reported the value", func() bool { return reported.Load() == 2 })
	})
}

func TestASetInAFleetLeavesOnRemoveToTheBackground(t *testing.T) {
	blocked := make(chan struct{})
	n := newFleet(t).node(func(c *config) { c.OnRemove = func(string, string, xfetch.Removal) { <-blocked } })
	var sets atomic.Int64
	go func() {
		for range 10 {
			assert.NoError(t, n.Set(t.Context(), "k", "v"))
			sets.Add(1)
		}
	}()
	defer close(blocked)
	eventually(t, "every Set has returned", func() bool { return sets.Load() == 10 })
}

func TestOnRemoveThatSetsDoesNotNest(t *testing.T) {
	const keys = 1500 // more than may wait before a Set is held back
	var n atomic.Pointer[node]
	var reported atomic.Int64
	var running sync.Map // by goroutine, since a load that has just ended may deliver some too
	n.Store(newFleet(t).node(func(c *config) {
		c.OnRemove = func(key, _ string, why xfetch.Removal) {
			if why == xfetch.RemovalCleared {
				_, nested := running.LoadOrStore(goroutine.Current(), true)
				assert.False(t, nested)
				assert.NoError(t, n.Load().Set(t.Context(), key, "again"))
				running.Delete(goroutine.Current())
				reported.Add(1)
			}
		}
	}))
	n.Load().getAll(numbered("k", keys))
	require.NoError(t, n.Load().Clear(t.Context()))
	eventually(t, "every value is reported", func() bool { return reported.Load() == keys })
}

type requestKey struct{}

func TestPipelinesHaveTheValuesThatLoadContextKept(t *testing.T) {
	f := newFleet(t)
	var seen sync.Map
	n := f.node(func(c *config) {
		c.LoadContext = func(caller context.Context) context.Context {
			return context.WithValue(context.Background(), requestKey{}, "copy of "+caller.Value(requestKey{}).(string))
		}
		c.tier.PipelineContext = func(causes []context.Context) context.Context {
			for _, cause := range causes {
				seen.Store(cause.Value(requestKey{}), true)
			}
			return context.Background()
		}
	})
	calls := map[string]func(context.Context, *node) error{
		"Get":    func(ctx context.Context, n *node) error { _, err := n.Get(ctx, "missing"); return err },
		"Lookup": func(ctx context.Context, n *node) error { n.Lookup(ctx, "absent"); return nil },
	}
	for _, group := range []map[string]func(context.Context, *node) error{calls, invalidations} {
		for name, call := range group {
			require.NoError(t, call(context.WithValue(t.Context(), requestKey{}, name), n))
			_, ok := seen.Load("copy of " + name)
			require.True(t, ok, name)
		}
	}
}
