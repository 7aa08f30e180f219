package redistier_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

func TestRedisThatNeverAnswersFromTheStart(t *testing.T) {
	f := newFleet(t)
	link := f.server.Link(t)
	link.Freeze()
	n := f.startNode(link.Client, impatient)
	require.Equal(t, "v1", n.get("k"))
	require.True(t, n.remote().BreakerOpen)
	require.EqualValues(t, 1, n.remote().Bypasses)

	link.Mend()
	n.awaitOnline()
	require.Equal(t, n.get("later"), f.node().get("later"))
}

func TestRedisThatIsDownFromTheStart(t *testing.T) {
	f := newFleet(t)
	f.server.Kill()
	n := f.startNode(f.client(), impatient)
	require.Equal(t, "v1", n.get("k"))
	require.NoError(t, f.server.Restart())
	n.awaitOnline()
	require.Equal(t, n.get("later"), f.node().get("later"))
}

func TestBreakerOpensAndRecovers(t *testing.T) {
	f := newFleet(t)
	// This client would wait for ever, so only the tier's own timeout can end a read.
	link := f.server.Link(t)
	n := f.nodeOn(link.Client.WithTimeout(time.Hour), impatient)
	link.Freeze()
	for i := range 3 {
		n.get(fmt.Sprint("secret", i))
	}
	require.True(t, n.remote().BreakerOpen)
	before := n.remote().Errors
	for i := range 100 {
		n.get(fmt.Sprint("more", i))
	}
	require.Less(t, n.remote().Errors-before, uint64(patience/time.Second), "only probes are sent")
	require.EqualValues(t, 103, n.remote().Bypasses)
	require.Contains(t, n.log.String(), "no answer from Redis within 1s")
	require.NotContains(t, n.log.String(), "secret")

	link.Mend()
	n.awaitOnline()
	b := f.node()
	require.Equal(t, n.get("later"), b.get("later"))
	require.Equal(t, "b's", b.begin("secret0").give("b's").get(), "a lock that was granted too late is freed")
	eventually(t, "the recovery is logged", func() bool { return strings.Contains(n.log.String(), "in use again") })
}

func TestRedisDiesDuringALoad(t *testing.T) {
	f := newFleet(t)
	a, b := f.node(impatient), f.node(impatient)
	holder := a.begin("k").awaitLoading()
	waiter := b.begin("k").give("b's")
	b.awaitWaiting(1)
	f.server.Kill()
	require.Equal(t, "b's", waiter.get())
	require.Equal(t, "a's", holder.give("a's").get())
	require.True(t, a.holds("k") && b.holds("k"))
}

func TestInvalidationThatFailsIsSentAgain(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		a, link := f.linkedNode(impatient)
		b := f.node()
		a.fetch("k", old)
		require.Equal(f, "old", b.get("k"))

		link.Cut()
		require.ErrorIs(f, invalidate(a), xfetch.ErrRemote)
		require.Equal(f, 1, a.remote().Pending)
		require.NotEqual(f, "old", a.get("k"))

		link.Mend()
		b.awaitHeard(1)
		require.NotEqual(f, "old", b.get("k"))
		a.awaitOnline()
	})
}

// refuser fails invalidations, and lets all else through.
type refuser struct{ gate }

func (*refuser) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if mentions(cmds, changes) {
			return context.Canceled
		}
		return next(ctx, cmds)
	}
}

func TestOldValueIsNotReadBackWhileAnInvalidationIsPending(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		client := f.client()
		client.AddHook(&refuser{})
		a := f.nodeOn(client)
		a.fetch("k", old)
		require.ErrorIs(f, invalidate(a), xfetch.ErrRemote)
		require.NotEqual(f, "old", a.get("k"))
		require.Equal(f, "old", f.node().get("k"), "it was there to be read")
		require.ErrorIs(f, a.Close(), xfetch.ErrRemote)
	})
}

func TestErrorsNameTheFaultOfAPausedRedis(t *testing.T) {
	f := newFleet(t)
	link := f.server.Link(t)
	n := f.nodeOn(link.Client, impatient)
	n.begin("k").awaitLoading() // Close spends a timeout on freeing its lock
	link.Freeze()
	deleted := make(chan error)
	go func() { deleted <- n.Delete(t.Context(), "other") }()
	time.Sleep(500 * time.Millisecond) // the Delete fails while Close is under way
	for _, err := range []error{n.Close(), <-deleted} {
		require.ErrorIs(t, err, xfetch.ErrRemote)
		require.ErrorContains(t, err, "no answer from Redis within")
	}
}

func TestPendingInvalidationsAreBounded(t *testing.T) {
	f := newFleet(t)
	b := f.node()
	b.get("k")
	link := f.server.Link(t)
	link.Cut()
	a := f.startNode(link.Client, impatient)
	for i := range 100_010 {
		if a.Delete(t.Context(), fmt.Sprint(i)) == nil {
			t.Fatal("a Delete claims to have reached Redis")
		}
	}
	require.Equal(t, 1, a.remote().Pending)
	link.Mend()
	b.awaitHeard(1)
	require.Equal(t, "v2", b.get("k"), "they became a Clear")
}

func TestLostReplies(t *testing.T) {
	for _, step := range []string{"look", "settle"} {
		t.Run(step, func(t *testing.T) {
			f := newFleet(t)
			a, link := f.linkedNode()
			link.LoseReply("\r\n" + step + "\r\n")
			before := link.Writes()
			require.Equal(t, "v1", a.get("k"))
			require.Greater(t, link.Writes()-before, 2, "go-redis has sent it again")
			require.True(t, a.holds("k"))
			require.Zero(t, a.remote().Waits+a.remote().Bypasses)
			require.Equal(t, "v1", f.node().get("k"))
		})
	}
}

func TestLateSetCannotUndoADelete(t *testing.T) {
	for _, step := range []string{" replace ", " settle "} {
		t.Run(step, func(t *testing.T) {
			f := newFleet(t)
			client := f.client()
			g := addGate(t, client, false, step)
			a := f.nodeOn(client, impatient, func(c *config) { c.tier.Lease = 2 * time.Second })
			require.ErrorIs(t, a.Set(t.Context(), "k", "allow"), xfetch.ErrRemote)
			a.awaitOnline()
			b := f.node()
			require.NoError(t, b.Delete(t.Context(), "k"))
			g.open()
			await(t, "the late request has run", g.passed)
			require.Equal(t, "v1", b.get("k"))
		})
	}
}

func shortLease(c *config) { c.tier.Lease = 100 * time.Millisecond }

func TestHolderThatOutlivesItsLease(t *testing.T) {
	for _, when := range []string{"during the next load", "after it"} {
		t.Run(when, func(t *testing.T) {
			f := newFleet(t)
			a, link := f.linkedNode(shortLease)
			b, c := f.node(), f.node()
			first := a.begin("k").awaitLoading()
			link.Freeze()
			second := b.begin("k").awaitLoading()
			if when == "after it" {
				second.give("newer").get()
			}
			link.Mend()
			require.Equal(t, "older", first.give("older").get())
			require.False(t, a.holds("k"))

			third := c.begin("k").give("a third load")
			if when != "after it" {
				c.awaitWaiting(1) // so the lock is still b's
				second.give("newer")
			}
			require.Equal(t, "newer", third.get())
		})
	}
}

func TestOneNodeTakesOverFromADeadHolder(t *testing.T) {
	f := newFleet(t)
	a, link := f.linkedNode(shortLease, impatient)
	b, c := f.node(), f.node()
	a.begin("k").awaitLoading()
	link.Cut()
	got := make(chan string)
	for _, n := range []*node{b, c} {
		go func() {
			value, _ := n.Get(t.Context(), "k")
			got <- value
		}()
	}
	require.Equal(t, "v1", <-got)
	require.Equal(t, "v1", <-got)
	require.Zero(t, b.remote().WaitTimeouts+c.remote().WaitTimeouts)
}

func TestLeaseIsRenewedWhileTheLoadRuns(t *testing.T) {
	f := newFleet(t)
	const lease = 2 * time.Second
	holder := f.node(func(c *config) { c.tier.Lease = lease }).begin("k").awaitLoading()
	waiter := f.node().begin("k").give("b's")
	time.Sleep(lease + lease/4) // Redis's clock cannot be faked
	holder.give("a's")
	require.Equal(t, "a's", waiter.get())
}

func TestLeaseIsNoLongerThanTheLoadTimeout(t *testing.T) {
	f := newFleet(t)
	a := f.node(func(c *config) { c.LoadTimeout = patience })
	a.begin("k").awaitLoading()
	require.InDelta(t, patience/2, f.admin.PTTL(t.Context(), a.keyName("k")).Val(), float64(patience/2))
}

func TestCopiesAreCheckedAfterTheSubscriptionDrops(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		a := f.node()
		b, link := f.linkedNode()
		b.fetch("k", old)
		link.Cut()
		require.NoError(f, invalidate(a))
		valid := a.get("valid")
		require.Equal(f, "old", b.get("k"), "an outage fails no read")

		link.Mend()
		eventually(f.T, "b has subscribed again", func() bool { return b.remote().Resubscribes > 0 })
		b.awaitOnline()
		require.NotEqual(f, "old", b.get("k"))
		require.Equal(f, valid, b.get("valid"))
	})
}

func TestSilentSubscriptionIsGivenUp(t *testing.T) {
	f := newFleet(t)
	n, link := f.linkedNode()
	n.get("k")
	link.Deafen()
	eventually(t, "the silence is noticed", func() bool { return !n.remote().Subscribed })
	link.Mend()
	n.awaitOnline()
	require.True(t, n.holds("k"))
	require.Contains(t, n.log.String(), "not subscribed")
}

// Eviction may take any keys, at any time. Here it takes each subset, after an
// invalidation and the loads that would make the missing keys again.
func TestEvictionNeverBringsAValueBack(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		ctx, a := f.Context(), f.node()
		record := a.keyName("k")
		partition, _, _ := strings.Cut(record, "}")
		neighbour := 0
		for !strings.HasPrefix(a.keyName(fmt.Sprint(neighbour)), partition) {
			neighbour++
		}
		for subset := range 1 << 3 {
			require.NoError(f, a.Clear(ctx))
			// The journal stays. Nodes would find it gone at their next heartbeat, and reload.
			for _, key := range f.admin.Keys(ctx, partition+"*").Val() {
				require.NoError(f, f.admin.Del(ctx, key).Err())
			}
			a.fetch("k", old)
			keys := f.admin.Keys(ctx, partition+"*").Val()
			require.Len(f, keys, 3, "the item, the guard and the tag")
			require.NoError(f, invalidate(a))
			for i, key := range keys {
				if subset>>i&1 == 1 {
					require.NoError(f, f.admin.Del(ctx, key).Err())
				}
			}
			b := f.node()
			b.fetch(fmt.Sprint(neighbour), old)
			require.NotEqual(f, "old", b.get("k"))
		}
	})
}

func TestServerThatEvicts(t *testing.T) {
	for _, policy := range []string{"allkeys-random", "volatile-ttl", "noeviction"} {
		t.Run(policy, func(t *testing.T) {
			f := newFleet(t, "maxmemory 3mb", "maxmemory-policy "+policy)
			a, b := f.node(), f.node()
			const keys = 150
			for i := range keys {
				a.fetch(fmt.Sprint(i), result{Value: "old" + strings.Repeat("x", 30_000), Tags: []string{"t"}})
			}
			stats := f.admin.Info(t.Context(), "stats").Val()
			require.True(t, !strings.Contains(stats, "evicted_keys:0") || a.remote().Errors > 0, "the server is full")

			require.False(t, a.remote().BreakerOpen)
			require.NoError(t, a.DeleteTag(t.Context(), "t"))
			for i := range keys {
				value, _ := b.fetch(fmt.Sprint(i), result{Value: "new" + strings.Repeat("x", 30_000), Tags: []string{"t"}})
				require.Equal(t, "new", value[:3])
			}
			require.NoError(t, a.Delete(t.Context(), "0"))
			require.NoError(t, a.Clear(t.Context()))
		})
	}
}

func TestEverythingExpiresAndNamesNoKey(t *testing.T) {
	f := newFleet(t)
	ctx, a := t.Context(), f.node()
	a.fetch("secret-loaded", old)
	a.begin("secret-loading").awaitLoading()
	a.begin("secret-superseded").awaitLoading()
	_, err := a.begin("secret-failed").end(result{}, context.Canceled).outcome()
	require.Error(t, err)
	require.NoError(t, a.Delete(ctx, "secret-superseded"))
	require.NoError(t, a.Set(ctx, "secret-set", "set"))
	require.NoError(t, a.DeleteTag(ctx, "unused"))

	keys := f.admin.Keys(ctx, "*").Val()
	require.Contains(t, keys, a.keyName("secret-loaded"))
	for _, key := range keys {
		require.True(t, strings.HasPrefix(key, "xfetch:test:"), key)
		require.NotEqual(t, time.Duration(-1), f.admin.PTTL(ctx, key).Val(), "%s has no expiry", key)
	}
	require.NotContains(t, f.dump(), "secret")
}

func TestPendingInvalidationKeepsNoStringOfItsCallers(t *testing.T) {
	f := newFleet(t)
	a, link := f.linkedNode(impatient)
	b := f.node()
	b.fetch("k", old)
	link.Cut()
	buffer := []byte("t")
	require.ErrorIs(t, a.DeleteTag(t.Context(), unsafe.String(&buffer[0], len(buffer))), xfetch.ErrRemote)
	buffer[0] = 'x'
	link.Mend()
	b.awaitHeard(1)
	require.NotEqual(t, "old", b.get("k"))
}
