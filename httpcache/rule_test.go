package httpcache

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRuleIsTheSameFromGoLinesAndJSON(t *testing.T) {
	want := Rule{
		Host: "*.example.com", Path: "/a/*", TTL: 5 * time.Minute, StaleWhileRevalidate: time.Second, StaleIfError: time.Hour,
		IgnoreQuery: []string{"utm_*", "a[]"}, SortQuery: true, IgnoreCookies: []string{"c"}, KeyHeaders: []string{"X-A"}, KeyCookies: []string{"d"},
	}
	var fromLines, fromJSON Rule
	for line := range strings.SplitSeq("host *.example.com;path /a/*;ttl 5m;stale_while_revalidate 1s;stale_if_error 1h;"+
		"ignore_query utm_*;ignore_query a[];sort_query;ignore_cookies c;key_headers X-A;key_cookies d", ";") {
		words := strings.Fields(line)
		require.NoError(t, fromLines.Set(words[0], words[1:]...))
	}
	text, err := json.Marshal(want)
	require.NoError(t, err)
	assert.Contains(t, string(text), `"ttl":"5m0s"`)
	require.NoError(t, json.Unmarshal(text, &fromJSON))
	assert.Equal(t, []Rule{want, want}, []Rule{fromLines, fromJSON})
}

func TestBadRuleIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"tll":"1s"}`: `no setting "tll"`, `{"ttl":"60"}`: "duration such as", `{"ttl":60}`: "ttl:", `{"ttl":"-1s"}`: "between zero",
		`{"host":"a.example:80"}`: "no scheme or port", `{"host":"https://a"}`: "no scheme or port", `{"path":"a/*"}`: "begin with /",
		`{"path":"/a?b"}`: "no query", `{"bypass":true,"ttl":"1s"}`: "bypass", `{"ttl":"1s","default_ttl":"1s"}`: "never be used",
		`{"key_headers":["a b"]}`: "not a name", `{"key_cookies":["a*"]}`: "whole name", `{"key_cookies":["a"],"ignore_cookies":["*"]}`: "in both",
	} {
		assert.ErrorContains(t, json.Unmarshal([]byte(text), new(Rule)), want, text)
	}
	assert.ErrorContains(t, (&Rule{Path: "/a"}).Set("path", "/b"), "twice")
	_, err := New(Options{Rules: []Rule{{}, {TTL: -1}}})
	assert.ErrorContains(t, err, "rule 2")
}

func TestFirstMatchingRuleApplies(t *testing.T) {
	set, err := NewRuleSet([]Rule{
		{Path: "/admin/*", Bypass: true}, {Host: "*.Example.com", Path: "/static/*", TTL: 1}, {Path: "*.css", TTL: 2}, {Path: "/", TTL: 3},
		{Path: "/my%20account/*", Bypass: true},
	})
	require.NoError(t, err)
	for target, want := range map[string]string{
		"a.example.com:8080 /static/a/b.css": "/static/*", "A.EXAMPLE.COM. /static/": "/static/*", "example.com /static/a.css": "*.css",
		"[::1]:80 /": "/", "h ": "/", "h /a": "", "h /admin/a.css": "/admin/*", "h //admin/a": "/admin/*", "h /x/../admin/a": "/admin/*",
		"h /admin;x/a": "/admin/*", "a.example.com /static/../account": "", "a.example.com /account/../static/a": "",
		`a.example.com /static/..\account`: "", "h /account;.css": "", "h /my account/a": "/my account/*",
	} {
		host, path, _ := strings.Cut(target, " ")
		got := ""
		if matched := set.match(host, path); matched != nil {
			got = matched.Path
		}
		assert.Equal(t, want, got, target)
	}
}

// directed is an origin that sends the fields that the query names.
func directed(w http.ResponseWriter, r *http.Request) {
	for name, values := range r.URL.Query() {
		w.Header()[name] = values
	}
	respond(w, r.Header.Get("Cookie"))
}

func TestRuleSetsLifetimesButSharesNothingPrivate(t *testing.T) {
	rules := []Rule{{Path: "/ttl", TTL: time.Hour}, {Path: "/default", DefaultTTL: time.Hour}, {Path: "/bypass", Bypass: true}}
	everywhere(t, Options{Rules: rules}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(directed)
		for target, want := range map[string]string{
			"/ttl": "hit; ttl=3600", "/ttl?Cache-Control=max-age=1": "hit; ttl=3600", "/ttl?Cache-Control=no-cache": "hit; ttl=3600",
			"/ttl?Cache-Control=private": "detail=private", "/ttl?Cache-Control=no-store": "detail=no-store",
			"/ttl?Set-Cookie=a": "detail=set-cookie", "/ttl?Cache-Control=s-maxage=0": "detail=no-lifetime",
			"/default": "hit; ttl=3600", "/default?Cache-Control=max-age=9": "hit; ttl=9", "/other": "detail=no-lifetime",
			"/bypass?Cache-Control=max-age=9": "fwd=bypass; detail=rule",
		} {
			g.get(target)
			assert.Contains(t, g.get(target).cacheStatus(), want, target)
		}
		assert.Equal(t, []string{"alice", ""}, []string{g.get("/ttl?A=1", "Cookie", "alice").body, g.get("/ttl?A=1").body})
	})
}

func TestRuleGivesStaleWindows(t *testing.T) {
	var failing atomic.Bool
	g := newRig(t, aroundRouter, Options{Rules: []Rule{{StaleIfError: time.Hour}}}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failing.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
		directed(w, r)
	}), nil)
	want := map[string]int{"max-age=60": 200, "s-maxage=60": 200, "max-age=60,must-revalidate": 502, "max-age=60,stale-if-error=1": 502}
	for directives := range want {
		g.get("/?Cache-Control=" + directives)
	}
	failing.Store(true)
	g.clock.Advance(2 * time.Minute)
	for directives, code := range want {
		assert.Equal(t, code, g.get("/?Cache-Control="+directives).code, directives)
	}
}

func TestIgnoredParametersAndCookiesReachNeitherKeyNorOrigin(t *testing.T) {
	rules := []Rule{{IgnoreQuery: []string{"utm_*"}, SortQuery: true, IgnoreCookies: []string{"consent*"}}}
	everywhere(t, Options{Rules: rules}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(func(w http.ResponseWriter, r *http.Request) {
			respond(w, r.RequestURI+r.Header.Get("Cookie"), cc, minute, "Vary", "Cookie")
		})
		assert.Equal(t, "/?a=%2F&b=2&b=1", g.get("/?b=2&utm_source=x&b=1&a=%2F", "Cookie", "consent_v2=1").body)
		assert.True(t, g.isHit("/?utm%5Fmedium=y&a=%2F&b=2&b=1"))
		assert.False(t, g.isHit("/?a=%2F&b=1&b=2"))
		assert.Equal(t, "/session=a", g.get("/?utm_x", "Cookie", "consent=1; session=a").body)

		require.NoError(t, g.Purge(t.Context(), "/?b=2&b=1&a=%2F&utm_x=1"))
		assert.False(t, g.isHit("/?a=%2F&b=2&b=1"))
		assert.Equal(t, "/?b=2&b=1&a=%2F&utm_x=1", g.do("POST", "/?b=2&b=1&a=%2F&utm_x=1").body)
		assert.False(t, g.isHit("/?a=%2F&b=2&b=1"))
	})
}

func TestRuleAddsToTheKey(t *testing.T) {
	rules := []Rule{{KeyHeaders: []string{"x-user-locale"}, KeyCookies: []string{"currency"}}}
	g := newRig(t, aroundRouter, Options{Rules: rules}, counting(cc, minute), nil)
	for range 2 {
		assert.Equal(t, []string{"1", "2", "3", "4"}, []string{
			g.get("/").body, g.get("/", "X-User-Locale", "de").body, g.get("/", "Cookie", "currency=eur; _ga=1").body, g.get("/", "Cookie", "currency=usd").body,
		})
	}
	assert.False(t, g.isHit("/", "Cookie", "currency=eur; session=a"))
}

func TestChangedRuleServesNothingThatItWouldNotStore(t *testing.T) {
	kept := Rule{Path: "/kept", DefaultTTL: time.Hour}
	before := []Rule{kept, {Path: "/shortened", TTL: time.Hour}, {Path: "/dropped", TTL: time.Hour}}
	after := []Rule{{Path: "/shortened", TTL: time.Second}, {Path: "/bypassed", Bypass: true}, kept}
	paths := []string{"/kept", "/plain?Cache-Control=max-age=60", "/shortened", "/dropped", "/bypassed?Cache-Control=max-age=60"}
	g, restored := newRig(t, aroundRouter, Options{Rules: before}, http.HandlerFunc(directed), nil), newRig(t, aroundRouter, Options{Rules: after}, http.HandlerFunc(directed), nil)
	for _, path := range paths {
		g.get(path)
	}
	var saved bytes.Buffer
	require.NoError(t, g.Save(&saved))
	require.NoError(t, restored.Restore(&saved))
	require.Error(t, g.SetRules([]Rule{{Path: "bad"}}))
	require.True(t, g.isHit("/dropped"))
	require.NoError(t, g.SetRules(after))
	for i, path := range paths {
		assert.Equal(t, []bool{i < 2, i < 2}, []bool{g.isHit(path), restored.isHit(path)}, path)
	}
}

func TestAnalyticsCookiesAreNotCredentials(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(counting(cc, minute))
		g.get("/", "Cookie", "_ga=GA1.1; _gid=1")
		assert.True(t, g.isHit("/", "Cookie", "_ga=GA1.2; _fbp=fb.1") && g.isHit("/"))
		assert.False(t, g.isHit("/", "Cookie", "_ga=GA1.2; theme=dark"))

		// A page that says it depends on cookies is shared only if it was made without them.
		g = start(echoing("Cookie", cc, minute, "Vary", "Cookie"))
		assert.Equal(t, []string{"_ga=1", "", ""}, []string{g.get("/", "Cookie", "_ga=1").body, g.get("/", "Cookie", "_ga=2").body, g.get("/", "Cookie", "_ga=3").body})
		assert.True(t, g.isHit("/"))
		assert.EqualValues(t, 2, g.calls.Load())
	})
}

func TestReadOnlyCannotStandBesideGraphQL(t *testing.T) {
	var r Rule
	require.NoError(t, r.Set("graphql"))
	require.NoError(t, r.Set("per_user"))
	assert.ErrorContains(t, r.Set("read_only"), "use graphql alone")
}

func TestUnlimitedKeepsARoutesEntries(t *testing.T) {
	g := newRig(t, aroundRouter, Options{}, counting(cc, minute), nil)
	g.get("/")
	require.NoError(t, g.SetRules([]Rule{{Unlimited: true}}))
	assert.True(t, g.isHit("/"))
}
