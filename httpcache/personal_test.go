package httpcache

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// membersOnly sends a member's page with these fields, and refuses a guest.
func membersOnly(pairs ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		respond(w, r.Header.Get("Cookie"), pairs...)
	}
}

func TestGuestNeverGetsAMembersPage(t *testing.T) {
	modified := []string{"Last-Modified", date(-1000 * time.Hour)}
	for name, c := range map[string]struct {
		options    Options
		directives string
	}{
		"s-maxage":              {Options{}, "s-maxage=31536000"},
		"DefaultTTL":            {Options{DefaultTTL: time.Hour}, "public"},
		"Heuristic":             {Options{Heuristic: true}, "public"},
		"default_ttl":           {Options{Rules: []Rule{{DefaultTTL: time.Hour}}}, "public"},
		"ttl":                   {Options{Rules: []Rule{{TTL: time.Hour}}}, "public"},
		"ttl over max-age=0":    {Options{Rules: []Rule{{TTL: time.Hour}}}, "public, max-age=0"},
		"ttl over no-cache":     {Options{Rules: []Rule{{TTL: time.Hour}}}, "public, no-cache"},
		"ttl past max-age":      {Options{Rules: []Rule{{TTL: time.Hour}}}, "public, max-age=5"},
		"window over max-age=0": {Options{Rules: []Rule{{StaleWhileRevalidate: time.Hour}}}, "public, max-age=0"},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, c.options, func(t *testing.T, start func(http.HandlerFunc) *rig) {
				g := start(membersOnly(append(modified, cc, c.directives)...))
				assert.Equal(t, "sid=alice", g.get("/", "Cookie", "sid=alice").body)
				g.clock.Advance(10 * time.Second)
				assert.Equal(t, http.StatusUnauthorized, g.get("/").code)
				assert.Equal(t, "sid=bob", g.get("/", "Cookie", "sid=bob").body)
			})
		})
	}
}

func TestMemberGetsAGuestsPageOnlyIfItIsPublic(t *testing.T) {
	for directives, want := range map[string]bool{"s-maxage=60": false, "public": true} {
		g := newRig(t, aroundRouter, Options{DefaultTTL: time.Minute}, counting(cc, directives), nil)
		g.get("/")
		assert.Equal(t, want, g.isHit("/", "Cookie", "sid=alice"), directives)
		assert.True(t, g.isHit("/"), directives)
	}
}

func TestOriginsStaleWindowsHoldBesideSMaxAge(t *testing.T) {
	for _, window := range []string{"stale-while-revalidate", "stale-if-error"} {
		everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
			g := start(failingAfter(cc, "s-maxage=4, "+window+"=600"))
			want := g.get("/").body
			g.clock.Advance(time.Minute)
			got := g.get("/")
			assert.Equal(t, []any{http.StatusOK, want}, []any{got.code, got.body}, window)
		})
	}
}

func TestFieldThatTellsTheSchemeIsInTheKey(t *testing.T) {
	for _, name := range []string{"CloudFront-Forwarded-Proto", "CF-Visitor", "Front-End-Https", "Ssl-Offloaded", "X-ARR-SSL", "X_Forwarded_Proto"} {
		g := newRig(t, aroundRouter, Options{}, echoing(name, cc, minute), nil)
		for range 2 {
			for _, value := range []string{"http", "https", ""} {
				assert.Equal(t, value, g.get("/", name, value, "X-Secure", "1").body, name)
			}
		}
		assert.EqualValues(t, 3, g.calls.Load(), name)
	}
}

func TestQuotasAndTokensGoToTheFirstClientAlone(t *testing.T) {
	personal := []string{
		"RateLimit", "RateLimit-Remaining", "X-RateLimit-Remaining", "X-Rate-Limit-Reset", "X-Quota-Left", "X-Shopify-Shop-Api-Call-Limit",
		"X-OAuth-Scopes", "X-CSRF-Token", "Access-Token", "X-Request-Id",
	}
	fields := []string{cc, "public, max-age=60", "X-Next-Page-Token", "2"}
	for _, name := range personal {
		fields = append(fields, name, "7")
	}
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(counting(fields...))
		first, second := g.get("/", "X-Api-Key", "a"), g.get("/", "X-Api-Key", "b")
		assert.Equal(t, []string{"1", "2"}, []string{second.body, second.header.Get("X-Next-Page-Token")})
		for _, name := range personal {
			assert.Equal(t, []string{"7", ""}, []string{first.header.Get(name), second.header.Get(name)}, name)
		}
	})
}

func TestRefreshNamesNoClientsRequest(t *testing.T) {
	ids := []string{"Traceparent", "Tracestate", "Baggage", "X-Request-Id", "X-Correlation-Id", "X-B3-Spanid", "X-Amzn-Trace-Id", "Cf-Ray", "Sentry-Trace"}
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		var mu sync.Mutex
		var sent []http.Header
		route := routeTo(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			sent = append(sent, r.Header.Clone())
			mu.Unlock()
			time.Sleep(50 * time.Millisecond)
			respond(w, "page", cc, minute, "Vary", "Baggage")
		})
		fields := []string{"Accept", "text/html"}
		for _, name := range ids {
			fields = append(fields, name, "1")
		}
		refreshes := 0
		for range 100 {
			g.get(route, "/", fields...)
			time.Sleep(3 * time.Second)
		}
		mu.Lock()
		defer mu.Unlock()
		assert.Len(t, sent[0], len(ids)+1, "a client's own request is as it came")
		for _, h := range sent {
			if len(h) != len(ids)+1 {
				refreshes++
				assert.Equal(t, header("Accept", "text/html", "Baggage", "1"), h, "a field that selects the variant stays")
			}
		}
		assert.GreaterOrEqual(t, refreshes, 3)
		assert.EqualValues(t, g.Stats().EarlyRefreshes, refreshes)
	})
}

func TestCacheStatusNamesTheCredentialAndNeverItsValue(t *testing.T) {
	var last Report
	inBubble(t, Options{OnRequest: func(_ *http.Request, r Report) { last = r }}, func(t *testing.T, g gateway) {
		route := routeTo(counting(cc, minute))
		for i, c := range []struct {
			user   string
			fields []string
			want   string
		}{
			{"", []string{"Cookie", "_ga=1; sid=hunter2"}, "cookie:sid"},
			{"", []string{"Cookie", "sid=hunter2", "X-Api-Key", "hunter2", "Authorization", "hunter2"}, "header:Authorization"},
			{"", []string{"Cookie", "hunter2"}, "cookie"},
			{"", []string{"Cookie", "hunter2=="}, "cookie"},
			{"", []string{"Cookie", `a"b=hunter2`}, "cookie"},
			{"", []string{"Cookie", strings.Repeat("a", 500) + "=hunter2"}, "cookie"},
			{"hunter2", nil, "user"},
		} {
			route.User = c.user
			for range 5 { // also once it passes without a wait
				status := g.get(route, fmt.Sprint("/", i), c.fields...).Header().Get("Cache-Status")
				assert.True(t, strings.HasSuffix(status, `; detail=credentials; credential="`+c.want+`"`), status)
				assert.Equal(t, c.want, last.Credential)
			}
		}
	})
}

var perUser = []Rule{{PerUser: true}}

func TestPerUser(t *testing.T) {
	users := [][]string{
		{"Authorization", "a"}, {"Authorization", "b"}, {"X-Api-Key", "a"}, {"X-Who", "a"}, {"Cookie", "sid=a"}, {"Cookie", "sid=b"},
		{"Authorization", "a", "Cookie", "sid=a"}, {"Authorization", "a", "X-Who", "a"}, {"Authorization", "a", "Authorization", "b"},
	}
	everywhere(t, Options{Rules: perUser, CredentialHeaders: []string{"X-Who"}}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(counting(cc, "private, max-age=60"))
		for round := range 2 {
			for i, fields := range users {
				assert.Equal(t, fmt.Sprint(i+1), g.get("/", append(fields, "Cookie", fmt.Sprint("_ga=", round))...).body, fields)
			}
		}
		assert.NotEqual(t, g.get("/").body, g.get("/").body, "guests are not one user")
		g.do(http.MethodPut, "/", users[0]...)
		assert.False(t, g.isHit("/", users[1]...), "a write purges the URL for all users")
	})
}

func TestPerUserCountsWhomTheGatewayAuthenticated(t *testing.T) {
	inBubble(t, Options{Rules: perUser}, func(t *testing.T, g gateway) {
		route := routeTo(counting(cc, "private, max-age=60"))
		var got []string
		for _, route.User = range []string{"alice", "bob", "alice", ""} {
			got = append(got, g.get(route, "/").Body.String())
		}
		assert.Equal(t, []string{"1", "2", "1", "3"}, got)
	})
}

func TestOneUserCannotEvictTheOthers(t *testing.T) {
	const maxBytes, others = 1 << 20, 100
	for _, vary := range []string{"", "Accept"} {
		inBubble(t, Options{Rules: perUser, MaxBytes: maxBytes}, func(t *testing.T, g gateway) {
			route := routeTo(page(cc, "private, max-age=600", "Vary", vary))
			isHit := func(path string, user any) bool {
				return strings.Contains(g.get(route, path, "Authorization", fmt.Sprint(user)).Header().Get("Cache-Status"), "hit")
			}
			for user := range others {
				isHit("/me", user)
			}
			for i := range 3 * minSweep {
				isHit(fmt.Sprint("/", i), "greedy")
				for range 3 { // so that they look worth keeping
					require.True(t, isHit(fmt.Sprint("/", i), "greedy"))
				}
			}
			for user := range others {
				assert.True(t, isHit("/me", user), user)
			}
			assert.Greater(t, g.Stats().Bytes, int64(maxBytes*3/4), "room that others do not need is used")

			for user := range 5 * minSweep {
				isHit("/new", user)
			}
			assert.LessOrEqual(t, len(g.shares.charges), 2*minSweep, "evicted entries are forgotten")
		})
	}
}

func TestCredentialsThatTheBaseTransportAddsCount(t *testing.T) {
	for _, c := range []struct {
		rules      []Rule
		directives string
		want       string
	}{{nil, minute, "bob"}, {nil, "public, max-age=60", "alice"}, {[]Rule{{KeyHeaders: []string{"Authorization"}}}, minute, "alice"}} {
		url, network := serve(t, echoing("Authorization", cc, c.directives)), newClient(t).Transport
		users := []string{"alice", "bob"}
		transport, err := NewTransport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.Header["authorization"], users = users[:1], users[1:]
			return network.RoundTrip(r)
		}), Options{Rules: c.rules})
		require.NoError(t, err)
		g := &rig{t: t, url: url, client: &http.Client{Transport: transport}}
		assert.Equal(t, []string{"alice", c.want}, []string{g.get("/").body, g.get("/").body})
		require.NoError(t, transport.Close())
	}
}
