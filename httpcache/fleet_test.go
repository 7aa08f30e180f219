package httpcache

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/testrig/redistest"
	"github.com/xfetch/xfetch/redistier"
)

// newFleet returns nodes that share one Redis. They are on the real clock, as Redis is.
func newFleet(t *testing.T, nodes int, origin http.HandlerFunc, clocks ...clock.Clock) (fleet []*rig, server *redistest.Server) {
	server = redistest.Start(t)
	for i := range nodes {
		var options Options
		if i < len(clocks) {
			options.Clock = clocks[i]
		}
		fleet = append(fleet, newNode(t, server.Client(t), options, origin))
	}
	return fleet, server
}

func newNode(t *testing.T, client *redis.Client, options Options, origin http.HandlerFunc) *rig {
	tier, err := redistier.New(client, redistier.Options{Namespace: "pages", Timeout: patience})
	require.NoError(t, err)
	options.Remote, options.Logger = tier, slog.New(slog.NewTextHandler(io.Discard, nil))
	g := &rig{t: t, client: newClient(t)}
	handler, err := NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.calls.Add(1)
		origin(w, r)
	}), options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = handler.Close() })
	g.Cache, g.url = handler.Cache, serve(t, handler)
	g.until("the node has subscribed", func() bool { return g.Stats().Remote.Subscribed })
	return g
}

func TestFleetSharesResponsesAndPurges(t *testing.T) {
	for _, vary := range []string{"", "Accept"} {
		var version atomic.Int64
		fleet, _ := newFleet(t, 2, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == "GET" {
				respond(w, fmt.Sprint(version.Add(1)), cc, "max-age=600", "Vary", vary, "Cache-Tag", "a")
			}
		})
		a, b := fleet[0], fleet[1]
		assert.Equal(t, []string{"1", "1"}, []string{a.get("/").body, b.get("/").body})
		for i, purge := range []func() error{
			func() error { return a.Purge(t.Context(), "http://shop.example/") },
			func() error { return a.PurgeTag(t.Context(), "a") },
			func() error { return a.Purge(t.Context(), "http://shop.example/*") },
			func() error { return a.SoftPurge(t.Context(), "/") },
			func() error { return a.PurgeAll(t.Context()) },
			func() error { return a.do("PUT", "/").err },
		} {
			require.NoError(t, purge())
			want := strconv.Itoa(i + 2)
			b.until("the other node hears of the purge", func() bool { return b.get("/").body == want })
			assert.Equal(t, want, a.get("/").body)
		}
	}
}

func TestAgeHoldsOnEveryNode(t *testing.T) {
	fleet, _ := newFleet(t, 2, counting(cc, minute, "Age", "58"))
	fleet[0].get("/")
	stored := time.Now()
	time.Sleep(time.Second)
	if got := fleet[1].get("/"); got.body == "1" { // unless the machine stalled for another second
		assert.Contains(t, []string{"59", "60"}, got.header.Get("Age"))
	}
	time.Sleep(time.Until(stored.Add(2 * time.Second)))
	assert.NotEqual(t, "1", fleet[1].get("/").body)
}

func TestFleetSharesNothingOfOneUsers(t *testing.T) {
	held := newGate()
	fleet, server := newFleet(t, 3, func(w http.ResponseWriter, r *http.Request) {
		held.wait(r)
		if r.URL.Path == "/public" {
			respond(w, "page", cc, "public, max-age=600", "Set-Cookie", r.Header.Get("Cookie"), "Vary", "X-Theme")
			return
		}
		respond(w, r.Header.Get("Cookie"), cc, "max-age=600")
	})
	var replies [12]<-chan reply
	for i := range replies {
		replies[i] = fleet[i%3].later(t.Context(), "GET", "/?secret", "Cookie", fmt.Sprint("secret", i))
	}
	for _, g := range fleet {
		g.untilWaiting(4)
	}
	held.open()
	for i := range replies {
		assert.Equal(t, fmt.Sprint("secret", i), (<-replies[i]).body)
	}

	assert.Equal(t, "secret", fleet[0].get("/public?secret", "Cookie", "secret", "X-Theme", "secret").header.Get("Set-Cookie"))
	shared := fleet[1].get("/public?secret", "Cookie", "secret", "X-Theme", "secret")
	assert.Contains(t, shared.cacheStatus(), "hit")
	assert.NotContains(t, shared.header, "Set-Cookie")

	client := server.Client(t)
	keys, err := client.Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	require.NotEmpty(t, keys)
	for _, key := range keys {
		fields, _ := client.HGetAll(t.Context(), key).Result()
		assert.NotContains(t, fmt.Sprint(key, fields, client.Get(t.Context(), key).Val()), "secret")
	}
}

// failingAfter is an origin that answers once, and then fails.
func failingAfter(pairs ...string) http.HandlerFunc {
	var n atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) {
		if n.Add(1) > 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		respond(w, "page", pairs...)
	}
}

func TestNodeWhoseCalendarIsAheadStillServesStale(t *testing.T) {
	ahead := clock.NewFake(time.Now().Add(15 * time.Minute))
	fleet, _ := newFleet(t, 2, failingAfter(cc, "max-age=60, stale-if-error=300"), clock.Real{}, ahead)
	fleet[0].get("/")
	assert.True(t, fleet[1].isHit("/"))
	require.NoError(t, fleet[1].SoftPurge(t.Context(), "/"))
	ahead.Advance(2 * time.Minute)
	got := fleet[1].get("/")
	assert.Equal(t, "200 XFetch; fwd=stale; detail=stale-if-error", fmt.Sprint(got.code, " ", got.cacheStatus()))
}

func TestSoftPurgeInAFleetKeepsThisNodesCopy(t *testing.T) {
	fleet, _ := newFleet(t, 2, failingAfter(cc, "max-age=600, stale-if-error=600", "Vary", "Accept"))
	fleet[0].get("/")
	fleet[1].get("/")
	require.NoError(t, fleet[0].SoftPurge(t.Context(), "/"))
	fleet[1].until("the other node hears of the purge", func() bool { return fleet[1].Stats().Entries == 0 })
	assert.Contains(t, fleet[0].get("/").cacheStatus(), "stale-if-error")
}
