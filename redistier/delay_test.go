package redistier_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// The tier's timeout is far longer than the load may take.
func TestPausedRedisDoesNotUseUpTheLoadTimeout(t *testing.T) {
	t.Parallel()
	for _, paused := range []string{"before the look", "during the load", "during a wait"} {
		t.Run(paused, func(t *testing.T) {
			f := newFleet(t)
			n, link := f.linkedNode(func(c *config) { c.LoadTimeout = 4 * time.Second })
			var r *read
			switch paused {
			case "before the look":
				link.Freeze()
				r = n.begin("k")
			case "during the load":
				r = n.begin("k").awaitLoading()
			default:
				f.node().begin("k").awaitLoading()
				r = n.begin("k")
				n.awaitWaiting(1)
			}
			link.Freeze()
			require.Equal(t, "own", r.give("own").get())
			require.True(t, n.holds("k"))
			link.Mend()
			if paused != "during a wait" {
				require.NotEmpty(t, f.node(endlessLease).get("k"), "no lock is left behind")
			}
		})
	}
}

// endlessLease puts both the end of a lease and the first renewal beyond the test's patience.
func endlessLease(c *config) { c.tier.Lease, c.LoadTimeout = time.Hour, time.Hour }

func TestLockThatIsGrantedTooLateIsFreedAtOnce(t *testing.T) {
	t.Parallel()
	for step, call := range map[string]func(*node){
		" look ":    func(n *node) { n.get("k") },
		" replace ": func(n *node) { require.ErrorIs(n.t, n.Set(n.t.Context(), "k", "set"), xfetch.ErrRemote) },
	} {
		t.Run(step, func(t *testing.T) {
			f := newFleet(t)
			client := f.client()
			g := addGate(t, client, false, step)
			a := f.nodeOn(client, impatient, endlessLease)
			call(a)
			a.awaitOnline()
			g.open()
			await(t, "the late request has run", g.passed)
			require.Equal(t, "b's", f.node(endlessLease).begin("k").give("b's").get())
		})
	}
}

func TestOnlyAPrivateValueEndsARunOfFailures(t *testing.T) {
	f := newFleet(t)
	a := f.node()
	state := func() string { return f.admin.HGet(t.Context(), a.keyName("k"), "state").Val() }
	for _, err := range []error{errors.New("down"), errors.New("down"), xfetch.PrivateError(errors.New("denied"))} {
		_, err = a.begin("k").end(result{}, err).outcome()
		require.Error(t, err)
	}
	require.Contains(t, state(), `"failures":2`)
	a.begin("k").end(result{Value: "mine", Private: true}, nil).get()
	require.Contains(t, state(), `"failures":0`)
}
