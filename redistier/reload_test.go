package redistier_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

// reloads lets a test end each call of Options.Load, which only Reload makes.
type reloads chan *read

func (rs reloads) option(c *config) {
	c.Load = func(ctx context.Context, _ string) (string, error) {
		r := <-rs
		close(r.loading)
		select {
		case end := <-r.ending:
			res, err := end()
			return res.Value, err
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (rs reloads) begin(n *node) *read {
	r := newRead(n.t)
	go func() {
		defer close(r.done)
		r.value, r.err = n.Reload(context.Background(), "k")
	}()
	rs <- r
	return r.awaitLoading()
}

// loseOld waits until the nodes no longer answer with the old value, from memory or from Redis.
func loseOld(f *fleet, nodes ...*node) {
	f.Helper()
	for _, n := range nodes {
		eventually(f.T, "the old value is gone", func() bool {
			value, _ := n.fetch("k", result{Value: "new"})
			return value != "old"
		})
	}
}

func TestOldValueDoesNotOutliveAReloadThatLostItsLock(t *testing.T) {
	t.Parallel()
	for _, on := range []string{"the same node", "another"} {
		t.Run(on, func(t *testing.T) {
			f, rs := newFleet(t), make(reloads)
			a, b := f.node(rs.option), f.node(rs.option)
			a.fetch("k", old)
			b.fetch("k", old)
			first := rs.begin(a)
			second := rs.begin(map[string]*node{"the same node": a, "another": b}[on])
			require.Equal(t, "new", first.give("new").get())
			_, err := second.end(result{}, errors.New("down")).outcome()
			require.Error(t, err)

			value, _ := a.fetch("k", result{Value: "new"})
			require.Equal(t, "new", value)
			loseOld(f, b, f.node())
		})
	}
}

func TestLateReloadLeavesANewerValue(t *testing.T) {
	f, rs := newFleet(t), make(reloads)
	a, b := f.node(rs.option), f.node(rs.option)
	a.fetch("k", old)
	first := rs.begin(a)
	rs.begin(b).give("newest").get()
	first.give("new").get()
	for _, n := range []*node{a, b, f.node()} {
		value, _ := n.fetch("k", result{Value: "loaded again"})
		require.Equal(t, "newest", value)
	}
}

func TestOldValueFetchedDuringAReloadDoesNotOutliveIt(t *testing.T) {
	f, rs := newFleet(t), make(reloads)
	f.node().fetch("k", old)
	a := f.node(rs.option)
	first := rs.begin(a)
	_, err := rs.begin(a).end(result{}, errors.New("down")).outcome()
	require.Error(t, err)
	require.Equal(t, "old", a.get("k"))
	first.give("new").get()
	value, _ := a.fetch("k", result{Value: "new"})
	require.Equal(t, "new", value)
}

func TestReloadDuringAnOutageReachesTheFleetAfterIt(t *testing.T) {
	t.Parallel()
	for _, cut := range []string{"before its lock", "during its load"} {
		t.Run(cut, func(t *testing.T) {
			f, rs := newFleet(t), make(reloads)
			a, link := f.linkedNode(rs.option, impatient, shortLease)
			b := f.node()
			b.fetch("k", old)
			if cut == "before its lock" {
				link.Cut()
			}
			reload := rs.begin(a)
			link.Cut()
			require.Equal(t, "new", reload.give("new").get())
			link.Mend()
			a.awaitOnline()
			value, _ := a.fetch("k", result{Value: "new"})
			require.Equal(t, "new", value)
			loseOld(f, b)
		})
	}
}

func TestReloadReachesTheFleet(t *testing.T) {
	f := newFleet(t)
	a, b := f.node(), f.node(eager)
	require.Equal(t, a.get("k"), b.get("k"))
	stuck := b.begin("k").awaitLoading()
	value, err := a.Reload(t.Context(), "k")
	require.NoError(t, err)
	require.Equal(t, "v2", value)
	b.awaitHeard(1)
	stuck.give("late")
	require.Equal(t, "v2", b.get("k"))
	require.Equal(t, "v2", f.node().get("k"))
}
