package httpcache

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUsersWhoAskAtOnceEachGetTheirOwn(t *testing.T) {
	const users = 50
	for name, c := range map[string]struct {
		identity string
		fields   []string
	}{
		"private":                  {"X-Who", []string{cc, "private, max-age=60"}},
		"no-store":                 {"X-Who", []string{cc, "no-store"}},
		"no-cache":                 {"X-Who", []string{cc, "no-cache", "Last-Modified", epoch.Format(http.TimeFormat)}},
		"no lifetime":              {"X-Who", nil},
		"Vary: *":                  {"X-Who", []string{cc, minute, "Vary", "*"}},
		"Vary: Cookie":             {"Cookie", []string{cc, "public, max-age=60", "Vary", "Cookie"}},
		"credentials, not public":  {"Authorization", []string{cc, minute}},
		"Set-Cookie, not public":   {"X-Who", []string{cc, minute, "Set-Cookie", "a=b"}},
		"private for a CDN":        {"X-Who", []string{cc, minute, "CDN-Cache-Control", "private"}},
		"private, badly separated": {"X-Who", []string{cc, "max-age=60, private; must-revalidate"}},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
				held := newGate()
				g := start(func(w http.ResponseWriter, r *http.Request) {
					held.wait(r)
					respond(w, r.Header.Get(c.identity), c.fields...)
				})
				var replies [users]<-chan reply
				for i := range replies {
					replies[i] = g.later(t.Context(), "GET", "/me", c.identity, fmt.Sprint("user=", i))
				}
				g.untilWaiting(users)
				held.open()
				for i := range replies {
					assert.Equal(t, fmt.Sprint("user=", i), (<-replies[i]).body)
				}
				assert.EqualValues(t, users, g.calls.Load())
			})
		})
	}
}

func TestCredentialsShareOnlyMarkedResponses(t *testing.T) {
	everywhere(t, Options{CredentialHeaders: []string{"x-session"}}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		for _, name := range []string{"Authorization", "Cookie", "X-API-Key", "X-Session"} {
			g := start(counting(cc, "max-age=60, must-revalidate"))
			assert.Equal(t, "1", g.get("/", name, "alice").body)
			assert.Equal(t, "2", g.get("/").body, "%s: alice's response was stored", name)
			assert.Equal(t, "3", g.get("/", name, "alice").body, "%s: alice got the anonymous response", name)
			assert.Equal(t, "2", g.get("/").body, "%s: alice's response displaced the anonymous one", name)

			for _, marked := range []string{"public, max-age=60", "public, s-maxage=60"} {
				g := start(counting(cc, marked))
				g.get("/", name, "alice")
				assert.Equal(t, "1", g.get("/", name, "bob").body)
				assert.Equal(t, "1", g.get("/").body)
			}
		}
	})
}

func TestCredentialsOutsideCanonicalHeaders(t *testing.T) {
	for name, identify := range map[string]func(*http.Request){
		"client certificate": func(r *http.Request) { r.TLS.PeerCertificates = []*x509.Certificate{{}} },
		"lower-case header":  func(r *http.Request) { r.Header["authorization"] = []string{"alice"} },
	} {
		handler, err := NewHandler(counting(cc, minute), Options{})
		require.NoError(t, err)
		get := func(prepare func(*http.Request)) string {
			r, w := httptest.NewRequest("GET", "/", nil), httptest.NewRecorder()
			r.TLS = &tls.ConnectionState{}
			prepare(r)
			handler.ServeHTTP(w, r)
			return w.Body.String()
		}
		assert.Equal(t, []string{"1", "2", "3"}, []string{get(identify), get(func(*http.Request) {}), get(identify)}, name)
		require.NoError(t, handler.Close())
	}
}

func TestAnonymousRequestsShareALoadAfterOneUsersPage(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		held := newGate()
		g := start(func(w http.ResponseWriter, r *http.Request) {
			held.wait(r)
			respond(w, "page for "+r.Header.Get("Cookie"), cc, minute)
		})
		alice := g.later(t.Context(), "GET", "/", "Cookie", "alice")
		g.untilCalls(1)
		var anonymous [20]<-chan reply
		for i := range anonymous {
			anonymous[i] = g.later(t.Context(), "GET", "/")
		}
		g.untilWaiting(21)
		held.open()
		assert.Equal(t, "page for alice", (<-alice).body)
		for _, got := range anonymous {
			assert.Equal(t, "page for ", (<-got).body)
		}
		assert.EqualValues(t, 2, g.calls.Load())
	})
}

func TestRequestsDoNotShareALoadThatOutlastedItsResponse(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		held, origin := newGate(), counting(cc, "max-age=1")
		g := start(func(w http.ResponseWriter, r *http.Request) {
			held.wait(r)
			origin(w, r)
		})
		first := g.later(t.Context(), "GET", "/")
		g.untilCalls(1)
		g.clock.Advance(10 * time.Second)
		var late [10]<-chan reply
		for i := range late {
			late[i] = g.later(t.Context(), "GET", "/")
		}
		g.untilWaiting(11)
		held.open()
		assert.Equal(t, "1", (<-first).body)
		for _, got := range late {
			assert.Equal(t, "2", (<-got).body)
		}
		assert.EqualValues(t, 2, g.calls.Load())
	})
}

func TestUserDoesNotValidateOrFallBackOnTheAnonymousPage(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("If-None-Match") != "":
				w.WriteHeader(http.StatusNotModified)
			case r.Header.Get("Cookie") == "bob":
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				respond(w, "page for "+r.Header.Get("Cookie"), cc, "max-age=60, stale-if-error=600", "ETag", `"a"`)
			}
		})
		g.get("/")
		g.clock.Advance(2 * time.Minute)
		assert.Equal(t, http.StatusServiceUnavailable, g.get("/", "Cookie", "bob").code)
		assert.Equal(t, "page for alice", g.get("/", "Cookie", "alice").body)
		assert.Contains(t, g.get("/").cacheStatus(), "fwd-status=304")
	})
}

func TestCookieGoesOnlyToTheClientThatFetchedIt(t *testing.T) {
	for _, directives := range []string{"public, max-age=60", minute} {
		everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
			held := newGate()
			g := start(func(w http.ResponseWriter, r *http.Request) {
				held.wait(r)
				w.Header()["set-cookie"] = []string{"id=" + r.Header.Get("X-Who")}
				respond(w, "page", cc, directives)
			})
			alice := g.later(t.Context(), "GET", "/", "X-Who", "alice")
			g.untilCalls(1)
			bob := g.later(t.Context(), "GET", "/", "X-Who", "bob")
			g.untilWaiting(2)
			held.open()
			assert.Equal(t, "id=alice", (<-alice).header.Get("Set-Cookie"))
			got := []string{(<-bob).header.Get("Set-Cookie"), g.get("/", "X-Who", "carol").header.Get("Set-Cookie")}
			if directives == minute {
				assert.Equal(t, []string{"id=bob", "id=carol"}, got)
			} else {
				assert.Equal(t, []string{"", ""}, got)
				assert.EqualValues(t, 1, g.calls.Load())
			}
		})
	}
}

func TestCookieOnA304ReachesNobodyElse(t *testing.T) {
	for _, directives := range []string{"public, max-age=60", minute} {
		// There is no room to book a refresh, so it is Carol's own request that revalidates.
		everywhere(t, Options{MaxBytes: 16 << 10}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
			g := start(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("If-None-Match") == "" {
					respond(w, "page", cc, directives, "ETag", `"a"`)
					return
				}
				w.Header().Set("Set-Cookie", "id="+r.Header.Get("X-Who"))
				w.WriteHeader(http.StatusNotModified)
			})
			g.get("/")
			g.refresh(time.Minute, "/", "X-Who", "alice")
			assert.Empty(t, g.get("/", "X-Who", "bob").header.Values("Set-Cookie"))

			g.clock.Advance(2 * time.Minute)
			carol := g.get("/", "X-Who", "carol")
			assert.Equal(t, "page", carol.body)
			assert.Equal(t, "id=carol", carol.header.Get("Set-Cookie"))
			assert.Empty(t, g.get("/", "X-Who", "dave").header.Values("Set-Cookie"))
		})
	}
}

func TestWithheldFieldsAreNotShared(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(counting(cc, `max-age=60, private="x-a", no-cache="X-B, X-C"`, "X-A", "a", "X-C", "c", "X-D", "d"))
		first, second := g.get("/").header, g.get("/").header
		assert.Equal(t, "acd", first.Get("X-A")+first.Get("X-C")+first.Get("X-D"))
		assert.Equal(t, "d", second.Get("X-A")+second.Get("X-C")+second.Get("X-D"))
	})
}

func TestUserKey(t *testing.T) {
	options := Options{UserKey: func(r *http.Request) string { return r.Header.Get("Authorization") }}
	everywhere(t, options, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		var n atomic.Int64
		g := start(func(w http.ResponseWriter, r *http.Request) {
			respond(w, fmt.Sprint(r.Header.Get("Authorization"), n.Add(1)), cc, "private, max-age=60")
		})
		alice, bob := []string{"Authorization", "alice"}, []string{"Authorization", "bob"}
		got := []string{g.get("/", alice...).body, g.get("/", bob...).body, g.get("/").body, g.get("/").body, g.get("/", bob...).body}
		assert.Equal(t, []string{"alice1", "bob2", "3", "4", "bob2"}, got)
		g.refresh(time.Minute, "/", alice...)
		assert.Equal(t, "alice5", g.get("/", alice...).body)

		require.NoError(t, g.Purge(t.Context(), "https://shop.example/"))
		assert.Equal(t, "alice6", g.get("/", alice...).body)
	})
}

type userValue struct{}

func userOf(ctx context.Context) string {
	user, _ := ctx.Value(userValue{}).(string)
	return user
}

func withUser(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userValue{}, r.Header.Get("X-Who"))))
	})
}

func TestUserKnownFromTheContextIsNotRefreshedAsNobody(t *testing.T) {
	carry := func(request context.Context) context.Context {
		return context.WithValue(context.Background(), userValue{}, userOf(request))
	}
	for want, refreshContext := range map[string]func(context.Context) context.Context{"alice1": nil, "alice2": carry} {
		var n atomic.Int64
		options := Options{UserKey: func(r *http.Request) string { return userOf(r.Context()) }, RefreshContext: refreshContext}
		g := newRig(t, aroundRouter, options, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			respond(w, fmt.Sprint(userOf(r.Context()), n.Add(1)), cc, minute)
		}), withUser)
		g.get("/", "X-Who", "alice")
		if refreshContext == nil {
			g.readNearExpiry(time.Minute, "/", "X-Who", "alice")
		} else {
			g.refresh(time.Minute, "/", "X-Who", "alice")
		}
		assert.Equal(t, want, g.get("/", "X-Who", "alice").body)
	}
}

func TestTenantsHaveSeparateEntries(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(counting(cc, minute))
		for range 2 {
			assert.Equal(t, "1", g.get("/", "Host", "a.example").body)
			assert.Equal(t, "2", g.get("/", "Host", "b.example").body)
		}
	})
}

func TestKeyTellsRequestsApart(t *testing.T) {
	cache, err := New(Options{})
	require.NoError(t, err)
	defer cache.Close()
	key := func(target, host string, pairs ...string) string {
		r := httptest.NewRequest("GET", target, nil)
		r.Host, r.Header = host, header(pairs...)
		q := cache.newLookup()
		require.Empty(t, q.prepare(r, nil))
		return q.key.text
	}
	seen := map[string]bool{}
	for i, k := range []string{
		key("/a/b", "h"), key("/a%2Fb", "h"), key("/a%2Fb|c", "h"), key("/a/b|c", "h"), key("/a/b?", "h"), key("/a/b?x", "h"), key("/a/b%3Fx", "h"), key("/b", "h/a"),
		key("http://h/a/b", "h"), key("https://h/a/b", "h"), key("http://other/a/b", "h"), key("/a/b", "other"),
		key("/a/b", "h", "X-Forwarded-Host", "x"), key("/a/b", "h", "X-Forwarded-Proto", "x"),
		key("/a/b", "h", "X-Forwarded-Host", "x", "X-Forwarded-Host", "y"), key("/a/b", "h", "X-Original-URL", "/c"),
		key("/a/b", "h", "Forwarded", "for=192.0.2.1;host=x"),
	} {
		assert.False(t, seen[k], "request %d", i)
		seen[k] = true
	}
	assert.Equal(t, key("/", "h"), key("/", "h", "Forwarded", "for=192.0.2.1", "X-Forwarded-For", "192.0.2.1"))
}

func TestFieldDroppedByConnectionCannotPoisonItsVariant(t *testing.T) {
	g := newRig(t, aroundProxy, Options{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		respond(w, r.Header.Get("Accept-Language"), cc, minute, "Vary", "Accept-Language")
	}), nil)
	assert.Empty(t, g.get("/", "Accept-Language", "de", "Connection", "Accept-Language").body)
	assert.Equal(t, "de", g.get("/", "Accept-Language", "de").body)
}

func TestOuterMiddlewareHeadersAreNotStored(t *testing.T) {
	var n atomic.Int64
	g := newRig(t, aroundRouter, Options{}, counting(cc, minute, "Vary", "Accept", "X-Inner", "kept"), func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			id := strconv.FormatInt(n.Add(1), 10)
			w.Header().Set("Set-Cookie", "id="+id)
			w.Header().Set("X-Request-"+id, "yes")
			w.Header().Set("Vary", "Origin")
			next.ServeHTTP(w, r)
			w.Header()["X-Inner"][0] = "overwritten"
		})
	})
	g.get("/")
	got := g.get("/")
	assert.Equal(t, "1", got.body)
	assert.Equal(t, []string{"id=2"}, got.header["Set-Cookie"])
	assert.Equal(t, []string{"Origin", "Accept"}, got.header["Vary"])
	assert.Equal(t, "kept", got.header.Get("X-Inner"))
	assert.NotContains(t, got.header, "X-Request-1")
}

func TestUnmarked304LeavesOneUsersFieldsOutOfTheEntry(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		for _, alice := range [][]string{{"Cookie", "alice"}, {"X-New-Session", "1"}} {
			g := start(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("If-None-Match") == "" {
					respond(w, "page", cc, "public, max-age=60", "ETag", `"a"`)
					return
				}
				if r.Header.Get("X-New-Session") != "" {
					w.Header().Set("Set-Cookie", "alice")
				}
				w.Header().Set("X-Csrf-Token", "alice's")
				w.WriteHeader(http.StatusNotModified)
			})
			g.get("/")
			g.clock.Advance(2 * time.Minute)
			assert.Equal(t, "alice's", g.get("/", alice...).header.Get("X-Csrf-Token"))
			other := g.get("/")
			assert.Equal(t, []string{"page", "XFetch; hit; ttl=60"}, []string{other.body, other.cacheStatus()})
			assert.NotContains(t, other.header, "X-Csrf-Token")
		}
	})
}

func TestZeroSharedLifetimeDoesNotMakeAResponsePublic(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(cc, "max-age=60, s-maxage="+r.URL.RawQuery)
			http.ServeContent(w, r, "", epoch.Add(-time.Hour), strings.NewReader(r.Header.Get("Cookie")))
		})
		for _, path := range []string{"/?0", "/?none"} {
			g.get(path, "Cookie", "alice")
			assert.Equal(t, "bob", g.get(path, "Cookie", "bob").body, path)
		}
	})
}
