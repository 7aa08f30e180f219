package xfetchcaddy

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBareDirective(t *testing.T) {
	r := newRig(t)
	r.load("reverse_proxy ORIGIN;xfetch;header X-Request {header.X-Id}")
	together(10, func() { assert.Equal(t, "1 /a", r.get("/a")) })
	resp, _ := r.send("GET", "http://"+r.site+"/a", "X-Id", "mine")
	assert.Contains(t, resp.Header.Get("Cache-Status"), "XFetch; hit")
	assert.Equal(t, []string{"mine"}, resp.Header.Values("X-Request"))
	r.expect("/a", "2 /a", "3 /a", "Cookie", "session=1")
	r.send("POST", "http://"+r.site+"/a")
	r.stored("/a", "5 /a")
}

func TestRoutesKeepTheirOwnPages(t *testing.T) {
	const to = "reverse_proxy ORIGIN {;header_up X-Echo %s;}"
	for name, directives := range map[string]string{
		"in each block": "handle_path /a/* {;xfetch;" + to + ";};handle_path /b/* {;xfetch;" + to + ";}",
		"in the site":   "xfetch;handle_path /a/* {;" + to + ";};handle_path /b/* {;" + to + ";}",
		"in both":       "xfetch;handle_path /a/* {;xfetch;" + to + ";};handle_path /b/* {;" + to + ";}",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.load(fmt.Sprintf(directives, "a{path}", "b{path}"))
			r.stored("/a/x", "1 /x a/x")
			r.stored("/b/x", "2 /x b/x")
			assert.Equal(t, http.StatusOK, r.purge("url=/a/x"))
			r.stored("/a/x", "3 /x a/x")
			r.send("POST", "http://"+r.site+"/b/x")
			r.stored("/b/x", "5 /x b/x")
			r.stored("/a/x", "3 /x a/x")
		})
	}
}

func TestRoutingByMoreThanTheURLIsInTheKey(t *testing.T) {
	const staff, others = "reverse_proxy ORIGIN {;header_up X-Echo staff;}", "reverse_proxy ORIGIN {;header_up X-Echo others;}"
	const byVariable = ";xfetch;reverse_proxy ORIGIN {;header_up X-Echo {who};}"
	for name, directives := range map[string]string{
		"after the cache":  "xfetch;@s header X-Team *;handle @s {;" + staff + ";};handle {;" + others + ";}",
		"negated":          "xfetch;@o not header X-Team *;handle @o {;" + others + ";};handle {;" + staff + ";}",
		"an expression":    "xfetch;@s `{header.X-Team} != ''`;handle @s {;" + staff + ";};handle {;" + others + ";}",
		"around the cache": "@s header X-Team *;handle @s {;request_header -X-Team;xfetch;" + staff + ";};handle {;xfetch;" + others + ";}",
		"a variable":       "@s header X-Team *;route {;vars who others;vars @s who staff" + strings.Replace(byVariable, "{who}", "{vars.who}", 1) + ";}",
		"a map":            "map {header.X-Team} {who} {;web staff;default others;}" + byVariable,
		"a later map":      "xfetch;handle {;map {header.X-Team} {who} {;web staff;default others;};reverse_proxy ORIGIN {;header_up X-Echo {who};};}",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.load(directives)
			r.stored("/", "1 / staff", "X-Team", "web")
			r.stored("/", "2 / others")
		})
	}
}

func TestServersKeepTheirOwnPages(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.tryLoad("", "http://SITE {;xfetch;reverse_proxy ORIGIN;};http://SECOND {;xfetch;reverse_proxy ORIGIN;}"))
	r.stored("/", "1 /")
	_, body := r.send("GET", "http://"+r.second)
	assert.Equal(t, "2 /", body)
}

func TestARefreshHasTheRoutesVariablesAndOriginalURI(t *testing.T) {
	r := newRig(t)
	r.cacheControl.Store("max-age=1, stale-while-revalidate=600")
	r.load(`vars colour red;map {path} {size} {;default big;};@id path_regexp id ^/item/(\d+);` +
		`handle @id {;uri strip_prefix /item;xfetch;handle {;rewrite /page{path};` +
		`reverse_proxy ORIGIN {;header_up X-Echo "{vars.colour} {size} {re.id.1} {orig_uri} {path}";};};};handle {;respond wrong;}`)
	const page = " /page/7?a red big 7 /item/7?a /page/7"
	assert.Equal(t, "1"+page, r.get("/item/7?a"))
	together(4, func() {
		assert.Eventually(t, func() bool {
			resp, body := r.send("GET", "http://"+r.site+"/item/7?a")
			assert.True(t, strings.HasSuffix(body, page), body)
			assert.Contains(t, resp.Header.Get("Cache-Status"), "hit")
			return body != "1"+page
		}, 20*time.Second, 20*time.Millisecond)
	})
}

func TestErrorsReachHandleErrors(t *testing.T) {
	r := newRig(t)
	r.load(`xfetch {;default_ttl 1h;stale_if_error 1h;};handle {;vars inner set;error /teapot 418;reverse_proxy ORIGIN;};` +
		`handle_errors {;respond "{err.status_code} {uri} {vars.inner}";}`)
	r.stored("/teapot", "418 /teapot set")
	r.stored("/kept", "1 /kept")
	r.purge("soft=true&url=/kept")
	r.down.Store(true)
	together(10, func() {
		resp, body := r.send("GET", "http://"+r.site+"/new")
		assert.Equal(t, http.StatusBadGateway, resp.StatusCode)
		assert.Contains(t, body, "502 /new")
	})
	r.stored("/kept", "1 /kept")
	r.down.Store(false)
	assert.Eventually(t, func() bool { return !strings.HasPrefix(r.get("/new"), "502") }, 20*time.Second, 10*time.Millisecond)
}

func TestTheOriginalURILosesIgnoredParameters(t *testing.T) {
	r := newRig(t)
	r.load("rewrite /index.php;xfetch {;ignore_query utm_*;};reverse_proxy ORIGIN {;header_up X-Echo {orig_uri};}")
	r.stored("/a?utm_source=x&b", "1 /index.php?b /a?b")
	r.stored("/a?b", "1 /index.php?b /a?b")
}

func TestAParameterThatARewriteDropsStaysInTheKey(t *testing.T) {
	r := newRig(t)
	r.load("rewrite /index.php?page;xfetch {;ignore_query utm_*;};reverse_proxy ORIGIN {;header_up X-Echo {orig_uri};}")
	r.stored("/a?utm_source=x", "1 /index.php?page /a?utm_source=x")
	r.stored("/a", "2 /index.php?page /a")
}

func TestARefreshFromBeforeAReloadLeavesTheOldUpstreamAlone(t *testing.T) {
	config, unload := context.WithCancel(t.Context())
	request := httptest.NewRequest("GET", "/", nil)
	refresh := (&call{plan: &plan{upstream: &upstream{config: config}}, client: request}).forRefresh(request)
	unload()
	require.ErrorIs(t, refresh(httptest.NewRecorder(), request), errReloaded)
}

func TestTheClientsAddressAndRequestIDAreNotInTheKey(t *testing.T) {
	for _, set := range []string{"X-Real-IP {client_ip}", "X-Forwarded-For {remote}", "X-Request-Id {uuid}"} {
		for _, directives := range []string{"reverse_proxy ORIGIN {;header_up " + set + ";}", "request_header " + set + ";reverse_proxy ORIGIN"} {
			t.Run(directives, func(t *testing.T) {
				r := newRig(t)
				require.NoError(t, r.tryLoad(trustLoopback, "http://SITE {;xfetch;"+directives+";}"))
				assert.Equal(t, "1 /", r.get("/", "X-Forwarded-For", "10.0.0.1"))
				assert.Equal(t, "1 /", r.get("/", "X-Forwarded-For", "10.0.0.2"))
			})
		}
	}
}

func TestAValueThatIsNewEachTimeIsReportedAndCanBeLeftOut(t *testing.T) {
	for _, directives := range []string{"reverse_proxy ORIGIN {;header_up X-Echo {uuid};}", "request_header X-Echo {uuid};reverse_proxy ORIGIN"} {
		t.Run(directives, func(t *testing.T) {
			r, log := newRig(t), filepath.Join(t.TempDir(), "log")
			require.NoError(t, r.tryLoad("log file {;output file "+log+";}", "http://SITE {;xfetch;"+directives+";}"))
			assert.NotEqual(t, r.get("/"), r.get("/"))
			text, err := os.ReadFile(log)
			require.NoError(t, err)
			assert.Contains(t, string(text), "{http.request.uuid} is in their key: name its field in unkeyed")

			r.cacheControl.Store("max-age=1, stale-while-revalidate=600")
			r.load("xfetch {;unkeyed x-echo;};" + directives)
			first := r.get("/")
			assert.Equal(t, first, r.get("/"))
			require.Eventually(t, func() bool { return r.get("/") != first }, 20*time.Second, 50*time.Millisecond)
			assert.NotContains(t, r.get("/"), strings.Fields(first)[2], "a refresh has no client's ID")
		})
	}
}

func TestAResponseThatVariesByAFieldOutsideTheKeyIsNotStored(t *testing.T) {
	for vary, directive := range map[string]string{"X-Forwarded-For": "xfetch", "x-echo": "xfetch {;unkeyed X-Echo;}"} {
		t.Run(vary, func(t *testing.T) {
			r := newRig(t)
			r.load(directive + ";reverse_proxy ORIGIN {;header_down Vary " + vary + ";header_up X-Echo {header.X-Team};}")
			r.expect("/", "1 / web", "2 / web", "X-Team", "web")
		})
	}
}

// stamper stands for a plugin that tells the origin something of the client.
type stamper struct{}

func init() { caddy.RegisterModule(stamper{}) }

func (stamper) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.stamper", New: func() caddy.Module { return new(stamper) }}
}

func (stamper) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	r.Header["X-Echo"] = r.Header["X-Team"]
	return next.ServeHTTP(w, r)
}

func TestAPluginKeepsAnUpstreamOutUntilItIsAllowed(t *testing.T) {
	r := newRig(t)
	const stamp, proxy = `{"handler": "stamper"},`, `{"handler": "reverse_proxy", "upstreams": [{"dial": "ORIGIN"}]}`
	r.loadJSON("{}", `{"handle": [`+stamp+`{"handler": "xfetch"}]}, {"handle": [`+proxy+`]}`)
	assert.Equal(t, "1 / web", r.get("/", "X-Team", "web"))
	assert.Equal(t, "2 / sales", r.get("/", "X-Team", "sales"))
	assert.Equal(t, "XFetch; fwd=bypass; detail=plugin", r.status("/"))

	r.loadJSON("{}", `{"handle": [`+stamp+`{"handler": "xfetch", "allow": ["stamper"]}]}, {"handle": [`+proxy+`]}`)
	r.stored("/", "4 /")
}

func TestAStickyPolicyCanBeAllowed(t *testing.T) {
	r := newRig(t)
	r.load("xfetch {;allow client_ip_hash;};reverse_proxy ORIGIN ORIGIN {;lb_policy client_ip_hash;}")
	r.stored("/", "1 /")
}

func TestWhatIsNotCachedSaysWhy(t *testing.T) {
	r := newRig(t)
	for directives, reason := range map[string]string{
		"respond hello": "no-upstream",
		"reverse_proxy ORIGIN {;lb_policy client_ip_hash;}":              "balancing",
		"reverse_proxy ORIGIN {;handle_response {;copy_response 201;};}": "handle-response",
		"header >X-Server {upstream_hostport};reverse_proxy ORIGIN":      "placeholder",
	} {
		r.load("xfetch;" + directives)
		resp, _ := r.send("GET", "http://"+r.site)
		assert.Equal(t, []string{"XFetch; fwd=bypass; detail=" + reason}, resp.Header.Values("Cache-Status"))
	}
}

func TestASiteIsPurgedByItsPublicName(t *testing.T) {
	r := newRig(t)
	r.load("xfetch;request_header Host app.internal;reverse_proxy ORIGIN")
	r.stored("/a", "1 /a")
	r.send("POST", "http://"+r.site+"/a", "Host", "other.example", "X-Forwarded-Host", "shop.example")
	r.stored("/a", "1 /a")
	assert.Equal(t, http.StatusOK, r.purge("url=http://shop.example/a"))
	r.stored("/a", "3 /a")
	r.send("POST", "http://"+r.site+"/a")
	r.stored("/a", "5 /a")
}

func TestANamedRouteIsCached(t *testing.T) {
	for _, sites := range []string{
		"&(app) {;reverse_proxy ORIGIN;};http://SITE {;xfetch;invoke app;}",
		"&(app) {;handle {;xfetch;reverse_proxy ORIGIN;};};http://SITE {;invoke app;}",
	} {
		t.Run(sites, func(t *testing.T) {
			r := newRig(t)
			require.NoError(t, r.tryLoad("", sites))
			r.stored("/", "1 /")
		})
	}
}
