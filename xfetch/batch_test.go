package xfetch_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// newBatchRig holds a batch as one load of its keys, "a b". An answer of "a=1 b=2"
// gives the values.
func newBatchRig(t *testing.T, opts textOptions) (r *rig) {
	opts.LoadMany = func(ctx context.Context, keys []string) (map[string]string, error) {
		result, err := r.load(ctx, strings.Join(keys, " "), nil)
		clear(keys) // a loader may do as it likes with them
		values := map[string]string{}
		for pair := range strings.FieldsSeq(result.Value) {
			key, value, _ := strings.Cut(pair, "=")
			values[key] = value
		}
		return values, err
	}
	r = newRig(t, opts)
	return r
}

func (r *rig) getManyWith(ctx context.Context, keys string) *call {
	return r.start(func(c *call) {
		values, err := r.GetMany(ctx, strings.Fields(keys))
		c.value, c.err = fmt.Sprint(values), err
	})
}

func (r *rig) getMany(keys string) *call { return r.getManyWith(context.Background(), keys) }

func (r *rig) nextFor(keys string) *heldLoad {
	r.t.Helper()
	load := r.next()
	require.Equal(r.t, keys, load.key)
	return load
}

// nextOf returns loads that may have begun in any order.
func (r *rig) nextOf(batches ...string) []*heldLoad {
	r.t.Helper()
	loads := make([]*heldLoad, len(batches))
	for range batches {
		load := r.next()
		require.Contains(r.t, batches, load.key)
		loads[slices.Index(batches, load.key)] = load
	}
	require.NotContains(r.t, loads, (*heldLoad)(nil))
	return loads
}

func TestGetMany(t *testing.T) {
	inBubble(t, "makes one call for just the missing keys", func(t *testing.T) {
		r := newBatchRig(t, textOptions{NotFoundTTL: time.Second, MaxConcurrentLoads: 1})
		r.fill("a", textResult{Value: "1"})
		reader := r.getMany("a b gone b c")
		r.nextFor("b gone c").returns("b=2 c=3 unasked=4")
		reader.got("map[a:1 b:2 c:3]")
		r.getMany("a b gone c").got("map[a:1 b:2 c:3]")
		r.getMany("").got("map[]")
		r.get("gone").failed(xfetch.ErrNotFound)
		r.requireNoLoad()
		assert.Equal(t, 4, r.Len())
	})

	inBubble(t, "shares loads with Get and other batches", func(t *testing.T) {
		r := newBatchRig(t, textOptions{})
		r.get("a")
		first, second, single := r.getMany("a b c"), r.getMany("d c b"), r.get("c")
		r.nextFor("a").returns("1")
		r.nextFor("b c").returns("b=2 c=3")
		first.got("map[a:1 b:2 c:3]")
		single.got("3")
		second.waits()
		r.nextFor("d").returns("d=4")
		second.got("map[b:2 c:3 d:4]")
	})

	inBubble(t, "refreshes due keys in one background batch", func(t *testing.T) {
		r := newBatchRig(t, textOptions{})
		r.getMany("a b")
		r.next().returns("a=1 b=2")
		elapse(lastMoment)
		r.getMany("a b a").got("map[a:1 b:2]")
		r.nextFor("a b").returns("a=3")
		r.requireNoLoad()
		r.getMany("a").got("map[a:3]")
		assert.Equal(t, 1, r.Len(), "b is gone from the origin")
	})

	inBubble(t, "returns what it has with an error, and backs off", func(t *testing.T) {
		r := newBatchRig(t, textOptions{})
		r.fill("a", textResult{Value: "1"})
		for _, keys := range []string{"b c", "c", "c"} {
			reader := r.getMany("a b c")
			r.nextFor(keys).ends(textResult{Value: "b=2"}, errDown)
			assert.ErrorIs(t, reader.err, errDown)
			assert.Equal(t, "map[a:1 b:2]", reader.value)
		}
		assert.ErrorIs(t, r.getMany("a b c").err, xfetch.ErrBackoff)
	})

	inBubble(t, "takes not-founds joined with a failure for a failure", func(t *testing.T) {
		r := newBatchRig(t, textOptions{NotFoundTTL: time.Hour})
		reader := r.getMany("a b")
		r.next().fails(fmt.Errorf("batch: %w", errors.Join(xfetch.ErrNotFound, errDown)))
		assert.ErrorIs(t, reader.err, errDown)
		assert.Zero(t, r.Len())

		reader = r.getMany("a b")
		r.next().fails(errors.Join(xfetch.ErrNotFound, fmt.Errorf("b: %w", xfetch.ErrNotFound)))
		reader.got("map[]")
	})

	inBubble(t, "reads again a hit that expires during the wait", func(t *testing.T) {
		r := newBatchRig(t, textOptions{})
		r.fill("brief", textResult{Value: "old", Expires: time.Now().Add(time.Second)})
		r.fill("lasting", textResult{Value: "1"})
		reader := r.getMany("brief lasting slow")
		elapse(time.Second)
		r.nextFor("slow").returns("slow=2")
		r.nextFor("brief").returns("brief=new")
		reader.got("map[brief:new lasting:1 slow:2]")
	})

	inBubble(t, "leaves on its deadline with the loads that are done", func(t *testing.T) {
		r := newBatchRig(t, textOptions{})
		r.get("b")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		reader := r.getManyWith(ctx, "a b")
		r.nextFor("b").returns("2")
		elapse(time.Second)
		assert.ErrorIs(t, reader.err, context.DeadlineExceeded)
		assert.Equal(t, "map[b:2]", reader.value)
		r.nextFor("a").returns("a=1")
		r.get("a").got("1")
	})

	inBubble(t, "has one soft timeout for all keys", func(t *testing.T) {
		r := newBatchRig(t, textOptions{StaleIfError: window, SoftTimeout: time.Second})
		r.getMany("a b")
		r.next().returns("a=1 b=2")
		elapse(ttl)
		reader := r.getMany("a b").waits()
		elapse(time.Second)
		reader.got("map[a:1 b:2]")
	})

	inBubble(t, "yields to an invalidation of one key", func(t *testing.T) {
		r := newBatchRig(t, textOptions{})
		r.getMany("a b")
		require.NoError(t, r.Delete(t.Context(), "a"))
		r.next().returns("a=1 b=2")
		r.get("b").got("2")
		r.get("a").waits()
	})

	inBubble(t, "loads again, together, the keys whose results were private or superseded", func(t *testing.T) {
		r := newBatchRig(t, textOptions{})
		r.fetch("a")
		r.fetch("b")
		require.NoError(t, r.DeleteTag(t.Context(), "team"))
		reader := r.getMany("a b")
		r.nextFor("a").ends(textResult{Value: "mine", Private: true}, nil)
		r.nextFor("b").ends(allowed, nil)
		r.nextFor("a b").returns("a=1 b=2")
		reader.got("map[a:1 b:2]")
	})

	inBubble(t, "turns a panic into an error for every key", func(t *testing.T) {
		r := newBatchRig(t, textOptions{})
		reader, single := r.getMany("a b"), r.get("b")
		r.next().does(func() (textResult, error) { panic("boom") })
		assert.ErrorContains(t, reader.err, "boom")
		assert.ErrorContains(t, single.error(), "boom")
	})

	inBubble(t, "calls Load for each key at once, without LoadMany", func(t *testing.T) {
		r := newRig(t, textOptions{})
		for _, want := range []string{"loaded", "refreshed"} {
			r.getMany("a b")
			for _, load := range []*heldLoad{r.next(), r.next()} {
				load.returns(want)
			}
			r.getMany("a b").got(fmt.Sprintf("map[a:%s b:%[1]s]", want))
			elapse(lastMoment)
		}
	})
}

func TestAStaleValueFoundAfterAVoidLoadIsRevalidated(t *testing.T) {
	for name, read := range map[string]func(*rig, string) *call{"Get": (*rig).get, "GetMany": (*rig).getMany} {
		inBubble(t, name, func(t *testing.T) {
			r := newBatchRig(t, textOptions{TTL: time.Second, StaleWhileRevalidate: window})
			r.fetch("k")
			superseded := r.next()
			require.NoError(t, r.DeleteTag(t.Context(), "team"))
			reader := read(r, "k")
			require.NoError(t, r.Set(t.Context(), "k", "set"))
			elapse(time.Second)
			superseded.ends(allowed, nil)
			r.nextFor("k")
			require.True(t, reader.done.Load())
			assert.Contains(t, reader.value, "set")
		})
	}
}
