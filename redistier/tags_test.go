package redistier_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

// bucketMate returns another tag that shares the bucket of tag.
func bucketMate(tag string) string {
	bucket := func(tag string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(tag)))[:3] }
	for i := 0; ; i++ {
		if other := fmt.Sprint("mate", i); bucket(other) == bucket(tag) {
			return other
		}
	}
}

// The loading node hears nothing, so only Redis decides.
func TestOnlyItsOwnTagSupersedesALoad(t *testing.T) {
	t.Parallel()
	mate, others := []string{bucketMate("t")}, numbered("other", 300)
	for name, c := range map[string]struct {
		before, during [][]string
		stored         bool
	}{
		"another of its bucket":       {during: [][]string{mate}, stored: true},
		"pages of others":             {during: [][]string{mate, others, mate, others[:5]}, stored: true},
		"its own, before the load":    {before: [][]string{others[:5], {"t"}}, during: [][]string{mate, others}, stored: true},
		"its own, first":              {before: [][]string{others[:5]}, during: [][]string{{"t"}, others, mate}},
		"its own, at the end of page": {during: [][]string{others[:127], {"t"}, mate}},
		"its own, last":               {during: [][]string{others, {"t"}}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			a := f.node()
			b, link := f.linkedNode()
			b.begin("k").end(result{NoStore: true}, nil).get() // the partition now has a guard
			deleteAll := func(calls [][]string) {
				for _, tags := range calls {
					require.NoError(t, a.DeleteTags(t.Context(), tags...))
				}
			}
			deleteAll(c.before)
			b.awaitHeard(uint64(len(slices.Concat(c.before...)))) // each tag is a message
			load := b.begin("k").awaitLoading()
			link.Deafen()
			deleteAll(c.during)
			load.end(old, nil).get()
			require.Equal(t, c.stored, a.get("k") == "old")
		})
	}
}

func (f *fleet) commands() int {
	_, rest, _ := strings.Cut(f.admin.Info(f.Context(), "stats").Val(), "total_commands_processed:")
	var n int
	_, err := fmt.Sscan(rest, &n)
	require.NoError(f, err)
	return n
}

func TestALoneDeletionOfATagReadsAndWritesEachGuardAndLittleElse(t *testing.T) {
	redistest.NeedReal(t, "INFO")
	f := newFleet(t)
	n := f.node()
	n.getAll(numbered("in every partition", 200))
	least := 1000 // a heartbeat may come in between
	for range 5 {
		before := f.commands()
		require.NoError(t, n.DeleteTag(t.Context(), "t"))
		least = min(least, f.commands()-before-1) // less the INFO
	}
	require.LessOrEqual(t, least, 2*32+9)
}

func TestTagsShareABatchAndHoldUpNoOtherLookup(t *testing.T) {
	redistest.NeedReal(t, "INFO")
	f := newFleet(t)
	b, client := f.node(), f.client()
	b.getAll(numbered("in every partition", 200))
	b.fetch("tagged", result{Value: "b's", Tags: []string{"u"}})
	g := addGate(t, client, false, " droptags ")
	a := f.nodeOn(client)
	tags := numbered("t", 50)
	for _, tag := range tags {
		a.fetch(tag, result{Tags: []string{tag}})
	}

	var calls sync.WaitGroup
	calls.Go(func() { assert.NoError(t, a.DeleteTag(t.Context(), "first")) })
	await(t, "the first batch is on its way", g.reached)
	for _, tag := range tags {
		calls.Go(func() { assert.NoError(t, a.DeleteTag(t.Context(), tag)) })
	}
	eventually(t, "all have joined the second", func() bool { return a.Len() == 0 })
	require.Equal(t, "b's", a.get("tagged"))
	require.Equal(t, a.get("cold"), b.get("cold"))

	before := f.commands()
	g.open()
	calls.Wait()
	require.Less(t, f.commands()-before, 15*len(tags))
	b.awaitHeard(uint64(len(tags) + 1))
}

func TestANoticeBringsNoValueWhoseTagIsBeingDeleted(t *testing.T) {
	f := newFleet(t)
	client := f.client()
	g := addGate(t, client, false, " droptags ")
	a := f.nodeOn(client)
	holder := f.node().begin("k").awaitLoading()
	deleted := make(chan error)
	go func() { deleted <- a.DeleteTag(t.Context(), "t") }()
	await(t, "the deletion is on its way", g.reached)
	waiter := a.begin("k").give("new")
	a.awaitWaiting(1)
	holder.end(old, nil).get()
	g.open()
	require.NoError(t, <-deleted)
	require.Equal(t, "new", waiter.get())
}

func TestReloadKeepsTheTagsOfAValueThatItsNodeNeverHeld(t *testing.T) {
	f := newFleet(t)
	a, b := f.node(), f.node()
	a.fetch("k", old)
	_, err := b.Reload(t.Context(), "k")
	require.NoError(t, err)
	require.NoError(t, b.DeleteTag(t.Context(), "t"))
	require.False(t, b.holds("k"))
	require.Equal(t, "v2", f.node().get("k"))
}

// strictScripts notes any key that a script touches and its call did not declare.
type strictScripts struct{ gate }

const strictPrelude = `
local declared, server = {}, redis
for _, key in ipairs(KEYS) do declared[key] = true end
local redis = {call = function(command, key, ...)
  if command == 'TIME' then return server.call(command) end
  for _, touched in ipairs(command == 'DEL' and {key, ...} or {key}) do
    if command ~= 'PUBLISH' and not declared[touched] then server.call('SET', 'undeclared', touched) end
  end
  return server.call(command, key, ...)
end}
`

func (*strictScripts) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			if cmd.Name() == "eval" { // with another hash, so that every call comes this way
				cmd.Args()[1] = fmt.Sprint(strictPrelude, cmd.Args()[1])
			}
		}
		return next(ctx, cmds)
	}
}

func TestScriptsTouchOnlyDeclaredKeys(t *testing.T) {
	redistest.NeedReal(t, "so many scripts")
	f := newFleet(t)
	f.client = func() redis.UniversalClient {
		client := f.server.Client(t)
		client.AddHook(&strictScripts{})
		return client
	}
	useEveryStep(f)
	require.Empty(t, f.admin.Get(t.Context(), "undeclared").Val())
}

// useEveryStep runs each step of the scripts, with tags where it takes any.
func useEveryStep(f *fleet) {
	ctx := f.Context()
	a, b := f.node(), f.node()
	holder := a.begin("k").awaitLoading()
	waiter := b.begin("k")
	b.awaitWaiting(1)
	require.NoError(f, b.DeleteTag(ctx, bucketMate("t")))
	holder.end(old, nil)
	require.Equal(f, "old", waiter.get())
	a.fetch("second", old)
	require.Equal(f, "old", b.get("second"))
	_, err := b.Reload(ctx, "second")
	require.NoError(f, err)

	b.get("sentinel")
	require.NoError(f, f.admin.Del(ctx, b.keyName("sentinel")).Err())
	require.NoError(f, f.admin.ClientKillByFilter(ctx, "type", "pubsub").Err())
	require.NoError(f, a.Set(ctx, "set", "set"))
	b.awaitLosing("sentinel")
	require.True(f, b.holds("k"))
	for _, invalidate := range invalidations {
		require.NoError(f, invalidate(ctx, a))
	}
	require.Zero(f, a.remote().Errors+b.remote().Errors)
}
