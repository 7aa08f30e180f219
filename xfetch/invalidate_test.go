package xfetch_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var allowed = textResult{Value: "allow", Tags: []string{"other", "team"}}

// Promise 5.
func TestInvalidationWins(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, invalidate := range map[string]func(*rig) error{
		"Delete":    func(r *rig) error { return r.Delete(ended, "k") },
		"Set":       func(r *rig) error { return r.Set(ended, "k", "deny") },
		"Clear":     func(r *rig) error { return r.Clear(ended) },
		"DeleteTag": func(r *rig) error { return r.DeleteTag(ended, "team") },
	} {
		// requireDenied answers any new load as the origin now would.
		requireDenied := func(r *rig, reader *call) {
			if !reader.done.Load() {
				r.next().returns("deny")
			}
			reader.got("deny")
			r.get("k").got("deny")
		}

		inBubble(t, name+" over a load, for a caller that comes before it ends", func(t *testing.T) {
			r := newRig(t, textOptions{})
			earlier, load := r.fetch("k"), r.next()
			require.NoError(t, invalidate(r))
			later := r.get("k")
			load.ends(allowed, nil)
			earlier.got("allow")
			requireDenied(r, later)
		})

		inBubble(t, name+" over a refresh, for a caller that comes after it ends", func(t *testing.T) {
			r := newRig(t, textOptions{StaleWhileRevalidate: time.Hour})
			r.fill("k", allowed)
			elapse(lastMoment)
			r.fetch("k").got("allow")
			refresh := r.next()
			require.NoError(t, invalidate(r))
			refresh.returns("allow") // revalidated, with no tags given
			requireDenied(r, r.get("k"))
		})

		inBubble(t, name+" leaves no stale copy for a failing load", func(t *testing.T) {
			r := newRig(t, textOptions{StaleIfError: time.Hour})
			r.fill("k", allowed)
			elapse(ttl)
			reader := r.get("k")
			require.NoError(t, invalidate(r))
			r.next().fails(errDown)
			require.True(t, reader.done.Load())
			assert.NotEqual(t, "allow", reader.value)
		})

		inBubble(t, name+" clears back-off", func(t *testing.T) {
			r := newRig(t, textOptions{})
			r.fill("k", allowed)
			for range 3 {
				r.reload("k")
				r.next().fails(errDown)
			}
			require.NoError(t, invalidate(r))
			if name == "Set" {
				elapse(ttl)
			}
			for range 3 { // the count of failures starts again
				reader := r.get("k")
				r.next().fails(errDown)
				reader.failed(errDown)
			}
		})
	}
}

func TestASupersededLoadLeavesItsSuccessorAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, textOptions{})
		first, load1 := r.get("k"), r.next()
		require.NoError(t, r.Delete(t.Context(), "k"))
		second, load2 := r.get("k"), r.next()
		load1.returns("v1")
		first.got("v1")
		third := r.get("k").waits()
		r.requireNoLoad()
		load2.returns("v2")
		second.got("v2")
		third.got("v2")
	})
}

func TestDeleteTag(t *testing.T) {
	inBubble(t, "drops what has the tag now, and nothing else", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.fill("a", textResult{Value: "a", Tags: []string{"x", "x"}})
		r.fill("b", textResult{Value: "b", Tags: []string{"x", "y"}})
		r.fill("c", textResult{Value: "c", Tags: []string{"y"}})
		r.fill("d", textResult{Value: "d", Tags: []string{"x"}})
		require.NoError(t, r.Set(t.Context(), "d", "untagged"))
		require.NoError(t, r.DeleteTag(t.Context(), "x"))
		assert.Equal(t, 2, r.Len())
		r.get("c").got("c")
		r.get("d").got("untagged")
	})

	inBubble(t, "spares a load with other tags, and a later one with this", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.fetch("k")
		require.NoError(t, r.DeleteTag(t.Context(), "x"))
		later := r.get("k")
		r.next().ends(textResult{Value: "v", Tags: []string{"y"}}, nil)
		later.got("v")
		r.fill("next", textResult{Value: "v", Tags: []string{"x"}})
		assert.Equal(t, 2, r.Len())
	})

	inBubble(t, "makes those who joined after it share one new load", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.fetch("k")
		require.NoError(t, r.DeleteTag(t.Context(), "unrelated"))
		before := r.get("k")
		require.NoError(t, r.DeleteTag(t.Context(), "team"))
		after1, after2 := r.get("k"), r.get("k")
		r.next().ends(allowed, nil)
		before.got("allow")
		r.next().returns("deny")
		after1.got("deny")
		after2.got("deny")
	})

	inBubble(t, "is not fooled by a loader that reuses its slice of tags", func(t *testing.T) {
		r := newRig(t, textOptions{})
		tags := []string{"x"}
		r.fill("k", textResult{Value: "v", Tags: tags})
		tags[0] = "y"
		require.NoError(t, r.Delete(t.Context(), "k"))
		r.fill("k", textResult{Value: "v"})
		require.NoError(t, r.DeleteTag(t.Context(), "x"))
		r.get("k").got("v")
	})
}
