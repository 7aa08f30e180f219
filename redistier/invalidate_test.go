package redistier_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/xfetch"
)

func TestInvalidationReachesEveryNodeOfItsNamespace(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		a, loaded, adopted := f.node(), f.node(), f.node()
		elsewhere := func(c *config) { c.tier.Namespace = "test:other" }
		other := f.node(elsewhere)
		for _, n := range []*node{loaded, adopted, other} {
			n.fetch("k", old)
		}
		require.NoError(f, invalidate(a))
		for _, n := range []*node{loaded, adopted} {
			n.awaitHeard(1)
			require.False(f, n.holds("k"))
			require.Equal(f, a.get("k"), n.get("k"))
			require.NotEqual(f, "old", n.get("k"))
		}
		require.True(f, other.holds("k"))
		require.Equal(f, "old", f.node(elsewhere).get("k"))
	})
}

func TestSetIsReadByOtherNodesAndKeptByItsOwn(t *testing.T) {
	f := newFleet(t)
	a, b := f.node(), f.node()
	require.NoError(t, a.Set(t.Context(), "k", "first"))
	require.NoError(t, a.Set(t.Context(), "k", "second"))
	require.NoError(t, b.Delete(t.Context(), "another"))
	a.awaitHeard(1) // and so its own before that
	require.True(t, a.holds("k"))
	require.Equal(t, "second", b.get("k"))
	require.Zero(t, f.loads.Load())

	require.NoError(t, b.Delete(t.Context(), "k"))
	a.awaitHeard(2)
	require.False(t, a.holds("k"))
}

func TestSetThatCannotBeKeptDeletesEverywhere(t *testing.T) {
	f := newFleet(t)
	a, b := f.node(func(c *config) {
		c.MaxBytes, c.Size = 10, func(_, value string) int64 { return int64(len(value)) }
	}), f.node()
	b.get("k")
	require.ErrorContains(t, a.Set(t.Context(), "k", strings.Repeat("x", 11)), "MaxBytes")
	b.awaitHeard(1)
	require.Equal(t, "v2", b.get("k"))
}

func TestDeleteTagSparesOtherEntries(t *testing.T) {
	f := newFleet(t)
	a := f.node()
	a.fetch("both", result{Value: "old", Tags: []string{"t", "u"}})
	a.fetch("spared", result{Value: "old", Tags: []string{"u"}})
	inFlight := a.begin("loading").awaitLoading()
	require.NoError(t, a.DeleteTag(t.Context(), "t"))
	inFlight.give("old", "u").get()
	a.fetch("later", result{Value: "new", Tags: []string{"t"}})

	b := f.node()
	for key, want := range map[string]string{"both": "v1", "spared": "old", "loading": "old", "later": "new"} {
		require.Equal(t, want, b.get(key), key)
	}
}

// The slow node hears nothing, so only Redis can stop it.
func TestSlowLoadThatEndsAfterAnInvalidationIsStoredNowhere(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		a := f.node()
		b, link := f.linkedNode()
		link.Deafen()
		slow := b.begin("k").awaitLoading()
		require.NoError(f, invalidate(a))
		require.Equal(f, "old", slow.end(old, nil).get())
		require.False(f, b.holds("k"))
		require.NotEqual(f, "old", a.get("k"))
	})
}

func TestReadAfterAnInvalidationDoesNotJoinAnOlderLoad(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		a, b, c := f.node(), f.node(), f.node()
		slow := b.begin("k").awaitLoading()
		c.begin("k").give("new")
		c.awaitWaiting(1)
		require.NoError(f, invalidate(a))
		b.awaitHeard(1)
		c.awaitHeard(1)
		later := []*read{a.begin("k").give("new"), b.begin("k").give("new"), c.begin("k").give("new")}
		slow.end(old, nil)
		for _, r := range later {
			require.NotEqual(f, "old", r.get())
		}
	})
}

// changes are words of the commands by which invalidations change Redis.
var changes = []string{" delete ", " replace ", " droptags ", "[del "}

// mentions reports whether a command has one of the words. Any may, since a heartbeat can
// share the pipeline. An EVAL only repeats a command, and has every word in its script.
func mentions(cmds []redis.Cmder, words []string) bool {
	return slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool {
		args := fmt.Sprint(cmd.Args())
		return cmd.Name() != "eval" && slices.ContainsFunc(words, func(word string) bool { return strings.Contains(args, word) })
	})
}

// gate holds back the first pipeline that mentions one of its words.
type gate struct {
	words            []string
	afterReply       bool
	taken            atomic.Bool
	reached, proceed chan struct{}
	passed           chan struct{}
}

func addGate(t *testing.T, client redis.UniversalClient, afterReply bool, words ...string) *gate {
	g := &gate{words: words, afterReply: afterReply, reached: make(chan struct{}), proceed: make(chan struct{}, 1), passed: make(chan struct{})}
	client.AddHook(g)
	t.Cleanup(func() { close(g.proceed) })
	return g
}

func (g *gate) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (g *gate) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (g *gate) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) (err error) {
		if !mentions(cmds, g.words) || g.taken.Swap(true) {
			return next(ctx, cmds)
		}
		defer close(g.passed)
		if g.afterReply {
			err = next(ctx, cmds)
		}
		close(g.reached)
		if <-g.proceed; !g.afterReply {
			err = next(context.WithoutCancel(ctx), cmds)
		}
		return err
	}
}

func (g *gate) open() { g.proceed <- struct{}{} }

func TestGetDuringAnInvalidationDoesNotFetchTheOldValue(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		client := f.client()
		g := addGate(f.T, client, false, changes...)
		a := f.nodeOn(client)
		a.fetch("k", old)
		done := make(chan error)
		go func() { done <- invalidate(a) }()
		await(f.T, "the invalidation is on its way", g.reached)

		during := a.begin("k").give("new")
		select { // time enough to go wrong
		case <-during.done:
		case <-time.After(50 * time.Millisecond):
		}
		g.open()
		require.NoError(f, <-done)
		require.NotEqual(f, "old", during.get())
		require.NotEqual(f, "old", a.get("k"))
	})
}

func TestOldValueOnItsWayFromRedisIsNotKept(t *testing.T) {
	for _, by := range []string{"this node", "another"} {
		t.Run(by, func(t *testing.T) {
			eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
				client := f.client()
				g := addGate(f.T, client, true, ":guard:e3b9") // the look that declares the tag
				a, b := f.nodeOn(client), f.node()
				b.fetch("k", old)
				before := a.begin("k")
				await(f.T, "Redis has answered", g.reached)
				if by == "this node" {
					require.NoError(f, invalidate(a))
				} else {
					require.NoError(f, invalidate(b))
					a.awaitHeard(1)
				}
				g.open()
				require.Equal(f, "old", before.get())
				require.NotEqual(f, "old", a.get("k"))
			})
		})
	}
}

func TestRacingSetsLeaveMemoryAndRedisAgreed(t *testing.T) {
	f := newFleet(t)
	client := f.client()
	g := addGate(t, client, false, " replace ")
	a := f.nodeOn(client)
	var sets sync.WaitGroup
	sets.Go(func() { assert.NoError(t, a.Set(t.Context(), "k", "first")) })
	await(t, "the first is on its way", g.reached)
	sets.Go(func() { assert.NoError(t, a.Set(t.Context(), "k", "second")) })
	eventually(t, "the second is in memory", func() bool { return a.get("k") == "second" })
	g.open()
	sets.Wait()
	require.Equal(t, "second", f.node().get("k"))
}

// Each writer moves the origin on, invalidates, and must then never read an
// earlier state on its own node. In the end no node may hold one.
func TestInvalidationWinsUnderLoad(t *testing.T) { invalidateUnderLoad(newFleet(t)) }

func invalidateUnderLoad(f *fleet) {
	var origin [4]atomic.Int64
	read := func(n *node, key int) string {
		value, _, err := n.Fetch(context.Background(), fmt.Sprint(key), func(context.Context, string, *string) (result, error) {
			return result{Value: fmt.Sprintf("%09d", origin[key].Load()), Tags: []string{fmt.Sprint("tag", key)}}, nil
		})
		assert.NoError(f, err)
		return value
	}
	nodes := []*node{f.node(), f.node(eager), f.node()}
	var workers sync.WaitGroup
	for _, n := range nodes {
		for worker := range 3 {
			workers.Go(func() {
				for i := range 40 {
					key := (i + worker) % len(origin)
					state := fmt.Sprintf("%09d", origin[key].Add(1))
					switch i % 10 {
					case 0:
						assert.NoError(f, n.Clear(f.Context()))
					case 3, 5:
						assert.NoError(f, n.DeleteTag(f.Context(), fmt.Sprint("tag", key)))
					default:
						assert.NoError(f, n.Delete(f.Context(), fmt.Sprint(key)))
					}
					assert.GreaterOrEqual(f, read(n, key), state)
					read(n, (key+1)%len(origin))
				}
			})
		}
	}
	workers.Wait()
	for _, n := range append(nodes, f.node()) {
		for key := range origin {
			eventually(f.T, "the node is up to date", func() bool { return read(n, key) == fmt.Sprintf("%09d", origin[key].Load()) })
		}
	}
}

func TestRestoreChecksItsEntries(t *testing.T) {
	f := newFleet(t)
	ctx := t.Context()
	a := f.node()
	for _, key := range []string{"kept", "deleted", "replaced"} {
		a.fetch(key, result{Value: "old"})
	}
	var snapshot bytes.Buffer
	require.NoError(t, a.Save(&snapshot))
	require.NoError(t, a.Delete(ctx, "deleted"))
	require.NoError(t, a.Set(ctx, "replaced", "new"))

	b := f.node()
	require.NoError(t, b.Restore(bytes.NewReader(snapshot.Bytes())))
	require.Equal(t, 2, b.Len())
	require.Equal(t, "old", b.get("kept"))
	require.Equal(t, "new", b.get("replaced"))
	require.Zero(t, b.Stats().Misses)
	require.NoError(t, a.Delete(ctx, "kept"))
	b.awaitHeard(1)
	require.False(t, b.holds("kept"))

	link := f.server.Link(t)
	link.Cut()
	cutOff := f.startNode(link.Client, impatient)
	require.NoError(t, cutOff.Restore(&snapshot))
	require.Equal(t, 3, cutOff.Len(), "without Redis, a snapshot is as good as a copy in memory")
	link.Mend()
	cutOff.awaitOnline()
	eventually(t, "the copies are checked", func() bool { return cutOff.get("deleted") == "v1" && cutOff.get("replaced") == "new" })
}

func TestClosedCacheLeavesRedisAlone(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		a := f.node()
		a.fetch("k", old)
		require.NoError(f, a.Close())
		require.NoError(f, a.Close())
		require.ErrorIs(f, invalidate(a), xfetch.ErrClosed)
		require.Equal(f, "old", f.node().get("k"))
	})
}

func TestInvalidationClearsAnotherNodesBackoffAfterPanics(t *testing.T) {
	f := newFleet(t)
	stopped := clock.NewFake(time.Now()) // so that the back-off cannot run out
	a, b := f.node(), f.node(func(c *config) { c.Clock = stopped })
	for range 3 {
		r := b.begin("k")
		r.ending <- func() (result, error) { panic("bug") }
		_, err := r.outcome()
		require.Error(t, err)
	}
	_, err := b.Get(t.Context(), "k")
	require.ErrorIs(t, err, xfetch.ErrBackoff)
	require.NoError(t, a.Set(t.Context(), "k", "set"))
	b.awaitHeard(1)
	require.Equal(t, "set", b.get("k"))
}
