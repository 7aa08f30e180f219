package redistier_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
	"github.com/xfetch/xfetch/xfetch"
)

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	on := func(t *testing.T) *fleet { return clusterFleet(t, cluster) }

	t.Run("keys spread over the masters, and load once", func(t *testing.T) {
		raceOverColdKeys(on(t))
		for _, master := range cluster.Masters {
			require.Greater(t, master.Client(t).DBSize(t.Context()).Val(), int64(25))
		}
	})
	t.Run("braces cause no CROSSSLOT", func(t *testing.T) {
		f := on(t)
		a, b := f.node(), f.node()
		keys := []string{"{", "}", "}{", "{}", "a{b}c", "}x", ""}
		for _, key := range keys {
			a.fetch(key, result{Value: "a's", Tags: keys})
		}
		values, err := b.GetMany(t.Context(), keys)
		require.NoError(t, err)
		require.Len(t, values, len(keys))
		require.Zero(t, f.loads.Load())
		require.NoError(t, a.DeleteTag(t.Context(), "}{"))
		b.awaitHeard(1)
		require.Zero(t, b.Len())
		require.Zero(t, a.remote().Errors+b.remote().Errors)
	})
	for name, invalidate := range invalidations {
		t.Run(name, func(t *testing.T) {
			f := on(t)
			own := func(c *config) { c.tier.Namespace = name }
			a, b := f.node(own), f.node(own)
			b.fetch("k", old)
			require.NoError(t, invalidate(t.Context(), a))
			b.awaitHeard(1)
			require.NotEqual(t, "old", b.get("k"))
		})
	}
	t.Run("invalidation wins under load", func(t *testing.T) { invalidateUnderLoad(on(t)) })
	t.Run("a dead master fails no read", func(t *testing.T) {
		n := on(t).node(impatient)
		cluster.Masters[0].Kill()
		for i := range 200 {
			n.get(fmt.Sprint("after", i))
		}
		require.True(t, n.remote().BreakerOpen)
	})
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	f := &fleet{T: t, client: func() redis.UniversalClient { return sentinel.Client(t) }}
	a, b := f.node(impatient), f.node(impatient)
	a.fetch("k", old)
	require.Equal(t, "old", b.get("k"))
	kept := a.get("kept")
	replica := sentinel.Replica.Client(t)
	eventually(t, "the replica has the values", func() bool { return replica.HLen(t.Context(), a.keyName("kept")).Val() == 2 })

	sentinel.Master.Kill()
	if err := a.Delete(t.Context(), "k"); err != nil { // unless this machine is slower than the failover
		require.ErrorIs(t, err, xfetch.ErrRemote)
	}
	require.NotEmpty(t, b.get("during"))
	require.NotEqual(t, "old", a.get("k"))

	eventually(t, "b has the Delete", func() bool { return b.remote().Resubscribes > 0 && b.get("k") != "old" })
	i := 0
	eventually(t, "the nodes share again", func() bool {
		i++
		return a.get(fmt.Sprint(i)) == b.get(fmt.Sprint(i))
	})
	require.Equal(t, kept, f.node().get("kept"))
}

// The former master keeps its connections, and refuses their writes. Redis 6.2 does so with
// an error of the script's, by which older releases of go-redis did not know to connect again.
func TestFailoverBehindOneAddress(t *testing.T) {
	f := newFleet(t, "repl-diskless-sync-delay 0")
	ctx, successor := t.Context(), redistest.Start(t, "repl-diskless-sync-delay 0")
	follow := func(replica, master *redistest.Server) {
		host, port, _ := strings.Cut(master.Addr, ":")
		require.NoError(t, replica.Client(t).Do(ctx, "replicaof", host, port).Err())
	}
	a, aLink := f.linkedNode(impatient)
	b, bLink := f.linkedNode(impatient)
	kept := a.get("kept")
	follow(successor, f.server)
	replica := successor.Client(t)
	eventually(t, "the replica has the value", func() bool { return replica.Exists(ctx, a.keyName("kept")).Val() == 1 })
	var busy sync.WaitGroup // so that the pools hold several connections
	for _, key := range numbered("before", 40) {
		busy.Go(func() { _, _ = a.Get(ctx, key) })
	}
	busy.Wait()

	require.NoError(t, replica.Do(ctx, "replicaof", "no", "one").Err())
	follow(f.server, successor)
	aLink.Redirect(successor)
	bLink.Redirect(successor)
	began, i := time.Now(), 0
	eventually(t, "the nodes share again", func() bool {
		i++
		return a.get(fmt.Sprint(i)) == b.get(fmt.Sprint(i))
	})
	t.Log("healthy after", time.Since(began))
	a.awaitOnline()
	b.awaitOnline()
	require.Equal(t, kept, b.get("kept"))
	if err := a.Delete(ctx, "kept"); err != nil { // it may have met one last old connection
		require.ErrorIs(t, err, xfetch.ErrRemote)
	}
	b.awaitLosing("kept")
}

// misrouter sends the probe's marks to another server, as a proxy over several would.
type misrouter struct {
	gate
	elsewhere *redis.Client
	spans     atomic.Bool // another call has had keys of several partitions
}

func (m *misrouter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if strings.Count(fmt.Sprint(cmds[0].Args()...), ":probe") < 2 {
			m.spans.Store(m.spans.Load() || slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool {
				return strings.Count(fmt.Sprintln(cmd.Args()...), "}:guard ") > 1
			}))
			return next(ctx, cmds)
		}
		return m.elsewhere.Process(ctx, cmds[0])
	}
}

func TestOneCallSpansPartitionsOnlyOnOneServer(t *testing.T) {
	f := newFleet(t)
	for _, behind := range []*redistest.Server{f.server, redistest.Start(t)} {
		client, proxy := f.client(), &misrouter{elsewhere: behind.Client(t)}
		client.AddHook(proxy)
		reachesAll(f, []*node{f.nodeOn(client), f.node()})
		require.Equal(t, behind == f.server, proxy.spans.Load())
	}
}

func clusterFleet(t *testing.T, cluster *redistest.Cluster, edits ...func(*redis.ClusterOptions)) *fleet {
	return &fleet{T: t, client: func() redis.UniversalClient { return cluster.Client(t, edits...) }}
}

// reachesAll has one node invalidate what some others hold, in each way.
func reachesAll(f *fleet, nodes []*node) {
	for _, invalidate := range invalidations {
		require.NoError(f, nodes[0].Delete(f.Context(), "k"))
		for _, n := range nodes {
			eventually(f.T, "the node has the value", func() bool { value, _ := n.fetch("k", old); return value == "old" && n.holds("k") })
		}
		require.NoError(f, invalidate(f.Context(), nodes[0]))
		loseOld(f, nodes...)
	}
}

func TestClientsThatReadFromReplicasSubscribeOnTheMaster(t *testing.T) {
	t.Parallel()
	check := func(f *fleet, master, replica *redistest.Server) {
		var nodes []*node
		for range 6 {
			nodes = append(nodes, f.node())
		}
		require.Zero(f, replica.Client(f.T).PubSubNumSub(f.Context(), "xfetch:test").Val()["xfetch:test"])
		require.NoError(f, replica.Client(f.T).ConfigSet(f.Context(), "masterauth", "wrong").Err())
		require.NoError(f, master.Client(f.T).ClientKillByFilter(f.Context(), "type", "replica").Err())
		reachesAll(f, nodes)
	}
	t.Run("Sentinel", func(t *testing.T) {
		s := redistest.StartSentinel(t)
		check(&fleet{T: t, client: func() redis.UniversalClient { return s.RoutingClient(t) }}, s.Master, s.Replica)
	})
	t.Run("Cluster", func(t *testing.T) {
		cluster := redistest.StartCluster(t)
		master := cluster.MasterOf(t, "xfetch:test")
		replica := cluster.AddReplica(t, master)
		f := clusterFleet(t, cluster, func(o *redis.ClusterOptions) { o.ReadOnly = true })

		// The two change places, and the subscription follows.
		n := f.node()
		require.NoError(t, replica.Client(t).Do(t.Context(), "cluster", "failover", "takeover").Err())
		former := master.Client(t)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			subscribers := former.PubSubNumSub(t.Context(), "xfetch:test").Val()["xfetch:test"]
			if n.remote().Resubscribes == 0 || subscribers > 0 {
				c.Errorf("%d on the former master; %+v\n%s%s", subscribers, n.remote(), n.log, former.ClusterNodes(t.Context()).Val())
			}
		}, patience, 10*time.Millisecond, "the node is on the new master")
		require.NoError(t, n.Close())
		for _, s := range cluster.Masters {
			client, id := s.Client(t), replica.ID(t)
			eventually(t, "all know the new master", func() bool {
				return strings.Contains(client.ClusterNodes(t.Context()).Val(), "slave "+id)
			})
		}
		check(f, replica, master)
	})
}

func TestServerWhosePublishIsSharded(t *testing.T) {
	t.Parallel()
	redistest.NeedReal(t, "Cluster")
	if redistest.Start(t).Client(t).Do(t.Context(), "spublish", "channel", "message").Err() != nil {
		t.Skip("this server has no sharded channels")
	}
	f := clusterFleet(t, redistest.StartCluster(t,
		`rename-command PUBLISH ""`, "rename-command SPUBLISH PUBLISH", `rename-command SUBSCRIBE ""`, "rename-command SSUBSCRIBE SUBSCRIBE"))
	a, b := f.node(), f.node()
	reachesAll(f, []*node{a, b})
	for _, key := range numbered("key", 20) {
		holder := a.begin(key).awaitLoading()
		waits := b.remote().Waits
		waiter := b.begin(key)
		b.awaitWaiting(waits + 1)
		holder.end(result{Value: "brief", Expires: time.Now().Add(-time.Second)}, nil)
		require.Equal(t, "brief", waiter.get(), "only a notice can bring a value that Redis does not keep")
		require.NoError(t, a.Delete(t.Context(), key))
	}
	require.Zero(t, a.remote().Errors+b.remote().Errors+b.remote().Resubscribes)
}

func TestASlotMovesWhileItsTagsAreInUse(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), redistest.StartCluster(t)
	f := clusterFleet(t, cluster)
	a := f.node()
	a.fetch("k", old)
	item := a.keyName("k")
	partition, _, _ := strings.Cut(item, "}")
	neighbour := 0
	for !strings.HasPrefix(a.keyName(fmt.Sprint(neighbour)), partition) {
		neighbour++
	}
	load := a.begin(fmt.Sprint(neighbour)).awaitLoading()

	source := cluster.MasterOf(t, item)
	target := cluster.Masters[(slices.Index(cluster.Masters, source)+1)%len(cluster.Masters)]
	from, to := source.Client(t), target.Client(t)
	slot := from.ClusterKeySlot(ctx, item).Val()
	require.NoError(t, to.Do(ctx, "cluster", "setslot", slot, "importing", source.ID(t)).Err())
	require.NoError(t, from.Do(ctx, "cluster", "setslot", slot, "migrating", target.ID(t)).Err())
	host, port, _ := strings.Cut(target.Addr, ":")
	move := func(keys []string) {
		for _, key := range keys {
			require.NoError(t, from.Migrate(ctx, host, port, key, 0, patience).Err(), key)
		}
	}
	move(from.Keys(ctx, partition+"}:guard:*").Val())
	require.Equal(t, "old", load.end(old, nil).get()) // a script that found the tag's key gone would make it again
	move(from.ClusterGetKeysInSlot(ctx, int(slot), 100).Val())
	for _, client := range []*redis.Client{to, from} {
		require.NoError(t, client.Do(ctx, "cluster", "setslot", slot, "node", target.ID(t)).Err())
	}
	require.Equal(t, "old", f.node().get("k"))
}

func TestAPlainClientOnAClusterIsNamed(t *testing.T) {
	t.Parallel()
	f := &fleet{T: t}
	n := f.startRefusedNode(redistest.StartCluster(t).Masters[0].Client(t))
	eventually(t, "it is logged", func() bool { return strings.Contains(n.log.String(), "use a ClusterClient") })
}

func (f *fleet) clientFor(user string, db int) redis.UniversalClient {
	client := redis.NewClient(&redis.Options{Addr: f.server.Addr, Username: user, Password: "test", DB: db})
	f.Cleanup(func() { _ = client.Close() })
	return client
}

func TestTheDocumentedACL(t *testing.T) {
	docs, err := os.ReadFile("../docs/redis.md")
	require.NoError(t, err)
	rule := regexp.MustCompile(`ACL SETUSER (.*)`).FindSubmatch(docs)[1]
	f := newFleet(t, "user "+strings.NewReplacer("PASSWORD", "test", "users", "test").Replace(string(rule)))
	f.client = func() redis.UniversalClient { return f.clientFor("cache", 1) }
	f.admin = redis.NewClient(&redis.Options{Addr: f.server.Addr, DB: 1})
	defer f.admin.Close()
	useEveryStep(f)
	raceOverColdKeys(f)
	invalidateUnderLoad(f)
	require.NotContains(t, fmt.Sprint(f.admin.Do(t.Context(), "acl", "log").Val()), "context:lua")
}
