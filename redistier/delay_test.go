package redistier_test

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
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

// As after a failover to a server whose clock is behind.
func TestRedisClockThatGoesBackBlocksNoKey(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*read){
		"a lock":     func(r *read) { r.awaitLoading() },
		"a back-off": func(r *read) { _, _ = r.end(result{}, errors.New("down")).outcome() },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			a := f.node()
			leave(a.begin("k"))
			state := f.admin.HGet(t.Context(), a.keyName("k"), "state").Val()
			ahead := regexp.MustCompile(`\d{13}[",}]`).ReplaceAllStringFunc(state, func(found string) string {
				millis, err := strconv.ParseInt(found[:13], 10, 64)
				require.NoError(t, err)
				return fmt.Sprint(millis+time.Hour.Milliseconds()) + found[13:]
			})
			require.NotEqual(t, state, ahead)
			// The epoch ends in a time too, but must still match the guard's.
			epoch := regexp.MustCompile(`"epoch":"\w+"`)
			ahead = epoch.ReplaceAllString(ahead, epoch.FindString(state))
			require.NoError(t, f.admin.HSet(t.Context(), a.keyName("k"), "state", ahead).Err())
			require.Equal(t, "b's", f.node().begin("k").give("b's").get())
		})
	}
}
