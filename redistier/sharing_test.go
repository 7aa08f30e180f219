package redistier_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

func inNamespace(name string) func(*config) { return func(c *config) { c.tier.Namespace = name } }

func (f *fleet) subscribers() int {
	return strings.Count(f.admin.Do(f.Context(), "client", "list", "type", "pubsub").Val().(string), "\n")
}

// hears has a new node delete a key that n holds.
func (f *fleet) hears(n *node, namespace string) {
	f.Helper()
	sender := f.node(inNamespace(namespace))
	defer sender.Close()
	n.get("k")
	require.NoError(f, sender.Delete(f.Context(), "k"))
	n.awaitLosing("k")
}

func TestIdleCachesOnOneClientCostLittleMoreThanOne(t *testing.T) {
	redistest.NeedReal(t, "INFO")
	f := newFleet(t)
	client, nodes := f.client(), map[string]*node{}
	for _, name := range numbered("cache", 50) {
		nodes[name] = f.nodeOn(client, inNamespace(name))
	}
	require.Equal(t, 1, f.subscribers())
	began, before := time.Now(), f.commands()
	time.Sleep(3 * time.Second)
	require.Less(t, float64(f.commands()-before)/time.Since(began).Seconds(), 31.0)

	require.NoError(t, f.admin.ClientKillByFilter(t.Context(), "type", "pubsub").Err())
	for name, n := range nodes {
		n.awaitBack(1)
		f.hears(n, name)
		require.EqualValues(t, 1, n.remote().Invalidations, "it hears only its own namespace")
		require.NoError(t, n.Close())
	}
	eventually(t, "the last to close has ended the connection", func() bool { return f.subscribers() == 0 })
}

func TestCachesComeAndGoOnOneChannelWithoutDisturbingAnother(t *testing.T) {
	f := newFleet(t)
	client := f.client()
	staying := f.nodeOn(client)
	var churn sync.WaitGroup
	for _, name := range []string{"test", "other", "other"} {
		churn.Go(func() {
			for range 10 {
				n := f.startNode(client, inNamespace(name))
				assert.True(t, n.remote().Subscribed)
				assert.NoError(t, n.Close())
			}
		})
	}
	churn.Wait()
	f.hears(staying, "test")
	require.Zero(t, staying.remote().Resubscribes)
	eventually(t, "the other channel is left", func() bool {
		return f.admin.PubSubNumSub(t.Context(), "xfetch:other").Val()["xfetch:other"] == 0
	})
}

func TestARefusedChannelDisturbsNoOther(t *testing.T) {
	f := newFleet(t, "user narrow on >test ~* resetchannels &xfetch:test +@all -unsubscribe")
	client := f.clientFor("narrow", 0)
	allowed, refused := f.nodeOn(client), f.startNode(client, inNamespace("other"))
	f.hears(refused, "other") // through the journal
	f.hears(allowed, "test")
	require.False(t, refused.remote().Subscribed)
	require.Zero(t, allowed.remote().Resubscribes)
}

func TestACacheThatIsCatchingUpHoldsUpNoOther(t *testing.T) {
	f := newFleet(t)
	client := f.client()
	g := addGate(t, client, true, "{xfetch:slow}:journal")
	quick := f.nodeOn(client)
	started := make(chan *node)
	go func() { started <- f.startNode(client, inNamespace("slow")) }()
	await(t, "it has asked", g.reached)
	require.NoError(t, f.server.Client(t).Publish(t.Context(), "xfetch:slow", "a message that has to wait").Err())
	f.hears(quick, "test")
	g.open()
	f.hears(<-started, "slow")
}

func TestEachCacheOnAClientHasItsJournalChecked(t *testing.T) {
	f := newFleet(t)
	client := f.client()
	for _, name := range numbered("cache", 7) {
		f.nodeOn(client, inNamespace(name))
	}
	last := f.nodeOn(client)
	last.fetch("k", old)
	require.NoError(t, f.admin.HSet(t.Context(), journalKey, "head", 1, 1, "1 t+another01000001t").Err())
	last.awaitLosing("k")
}

func TestAClientWrapperThatIsNotComparable(t *testing.T) {
	type wrapper struct {
		redis.UniversalClient
		_ func(context.Context)
	}
	f := newFleet(t)
	n := f.nodeOn(wrapper{UniversalClient: f.client()})
	n.fetch("k", old)
	require.NoError(t, f.admin.HSet(t.Context(), journalKey, "head", 1, 1, "1 t+another01000001t").Err())
	n.awaitLosing("k")
}
