package xfetchcaddy

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/quic-go/quic-go/http3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/internal/gateway"
	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

func TestRulesAndKey(t *testing.T) {
	r := newRig(t)
	r.cacheControl.Store("")
	r.load("xfetch {;key {header.X-Echo};rule {;path /live/*;bypass;};rule {;ttl 1h;sort_query;};};reverse_proxy ORIGIN")
	r.expect("/live/a", "1 /live/a", "2 /live/a")
	r.stored("/?b&a", "3 /?a&b")
	r.stored("/?a&b", "3 /?a&b")
	r.stored("/?a&b", "4 /?a&b {env.HOME}", "X-Echo", "{env.HOME}")
}

func TestJSONConfig(t *testing.T) {
	r := newRig(t)
	r.cacheControl.Store("")
	r.loadJSON(`{"max_bytes": 1000000, "default_ttl": "5m", "refresh": "classic"}`, `{"handle": [
		{"handler": "xfetch", "rules": [{"path": "/live", "bypass": true}]},
		{"handler": "reverse_proxy", "upstreams": [{"dial": "ORIGIN"}]}
	]}`)
	r.stored("/", "1 /")
	r.expect("/live", "2 /live", "3 /live")
}

func TestBadConfigIsRefused(t *testing.T) {
	r := newRig(t)
	for want, c := range map[string]struct{ global, site string }{
		"ttl is \"soon\"":          {"", "xfetch {;rule {;ttl soon;};}"},
		"Caddyfile:14":             {"", "xfetch {;lifetime 1m;}"},
		"do not inherit":           {"", "xfetch {;sort_query;rule {;bypass;};}"},
		"wrong argument count":     {"", "xfetch 5m"},
		"ordinary routes":          {"", "handle_errors {;xfetch;}"},
		"cannot go in":             {"", "reverse_proxy ORIGIN {;handle_response {;xfetch;};}"},
		"must not be negative":     {"", "xfetch {;max_concurrent_loads -1;}"},
		"not adaptive, classic":    {"xfetch {;refresh often;}", "xfetch"},
		"max_bytes: expected":      {"xfetch {;max_bytes lots;}", "xfetch"},
		"beta is given twice":      {"xfetch {;beta 1;beta 2;}", "xfetch"},
		"ttl: there is no such":    {"xfetch {;ttl 1m;}", "xfetch"},
		"is more than MaxBytes":    {"xfetch {;max_bytes 1MB;max_body_bytes 2MB;}", "xfetch"},
		"go together":              {"xfetch {;redis redis://127.0.0.1:1;}", "xfetch"},
		"{env.XFETCH_NOT_SET} is ": {"xfetch {;redis {env.XFETCH_NOT_SET};namespace a;}", "xfetch"},
	} {
		assert.ErrorContains(t, r.validate(c.global, "http://SITE {;"+c.site+";}"), want)
	}
	stores.Range(func(key, _ any) bool { return assert.Fail(t, "a refused config left its cache open", key) })
}

func TestARefusedReloadDisturbsNoClient(t *testing.T) {
	r := newRig(t)
	r.load("xfetch;reverse_proxy ORIGIN")
	refused := make(chan struct{})
	go func() {
		defer close(refused)
		for range 10 {
			config, err := r.adapt("", "http://SITE {;xfetch;reverse_proxy ORIGIN;handle_errors {;xfetch;};}")
			assert.NoError(t, err)
			assert.ErrorContains(t, caddy.Load(config, true), "cannot go in")
		}
	}()
	for {
		assert.Equal(t, "1 /", r.get("/"))
		select {
		case <-refused:
			return
		default:
		}
	}
}

func TestTheCacheSurvivesAReload(t *testing.T) {
	r := newRig(t)
	const blocks = "@beta header X-Beta *;handle /a {;xfetch;reverse_proxy ORIGIN;};handle /b {;xfetch %s;reverse_proxy ORIGIN;};header @beta X-Beta yes"
	r.load(fmt.Sprintf(blocks, ""))
	r.stored("/a", "1 /a")
	r.stored("/b", "2 /b")
	require.NoError(t, r.tryLoad("", "http://SECOND {;xfetch;};http://other.exampleSITE {;respond other;};"+
		"http://SITE {;@x header X-X *;respond @x 403;handle /longer {;xfetch;};"+fmt.Sprintf(blocks, "{;bypass;}")+";}"))
	r.stored("/a", "1 /a")
	r.expect("/b", "3 /b", "4 /b")

	_, exposed := r.send("GET", "http://"+r.admin+"/metrics")
	assert.Contains(t, exposed, `xfetch_hits_total{cache="caddy"} 4`)
	assert.Contains(t, exposed, `xfetch_http_requests_total{cache="caddy",outcome="bypass",reason="rule",rule="*",site=`)

	require.NoError(t, r.tryLoad("xfetch {;credential_headers X-Who;}", "http://SITE {;"+fmt.Sprintf(blocks, "")+";}"))
	r.stored("/a", "5 /a")
}

func TestAdminAPI(t *testing.T) {
	r := newRig(t)
	r.load("reverse_proxy ORIGIN")
	assert.Equal(t, http.StatusNotFound, r.purge("all=true"))
	r.load("xfetch;reverse_proxy ORIGIN")
	r.stored("/p/a", "1 /p/a")
	assert.Equal(t, http.StatusBadRequest, r.purge("url=/p*"))
	resp, _ := r.send("GET", "http://"+r.admin+"/xfetch/purge?all=true")
	assert.Equal(t, http.StatusMethodNotAllowed, resp.StatusCode)
	r.stored("/p/a", "1 /p/a")
	assert.Equal(t, http.StatusOK, r.purge("url=http://shop.example/p/*"))
	r.stored("/p/a", "2 /p/a")
}

func TestAnOperatorCanSeeWhyRequestsMiss(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.tryLoad("", "http://shop.exampleSITE {;xfetch;handle_path /app/* {;reverse_proxy ORIGIN;};};http://SITE {;xfetch;reverse_proxy ORIGIN;}"))
	r.stored("/app/items/1", "1 /items/1")
	r.get("/app/items/2", "Cookie", "consent=secret")
	r.get("/app/items/1", "Host", "made-up.example")
	admin := func(method, path string) string {
		_, body := r.send(method, "http://"+r.admin+path)
		return body
	}
	assert.JSONEq(t, `{"routes": [{"host": "shop.example", "route": "/app/items/*", "requests": 3, "results": [
		{"outcome": "hit", "requests": 1}, {"outcome": "miss", "reason": "uri-miss", "requests": 1},
		{"outcome": "pass", "reason": "credentials", "credential": "cookie:consent", "requests": 1}]}]}`, admin("GET", "/xfetch/routes?limit=1"))
	assert.Contains(t, admin("GET", "/xfetch/stored?url=http://shop.example/app/items/1"), `"total": 1`)

	exposed := admin("GET", "/metrics")
	assert.Regexp(t, `outcome="hit".*site="shop.example"} 1`, exposed)
	assert.Regexp(t, `outcome="miss".*site="`+r.site+`"} 1`, exposed)
	assert.NotContains(t, exposed, "made-up")
	assert.JSONEq(t, `{"dropped": 1}`, admin("POST", "/xfetch/purge?all=true&host=shop.example"))
	assert.Contains(t, r.status("/app/items/1", "Host", "made-up.example"), "hit")
}

func TestARecordingGoesOnThroughAReload(t *testing.T) {
	r := newRig(t)
	r.load("xfetch;reverse_proxy ORIGIN")
	recording, err := r.client.Get("http://" + r.admin + "/xfetch/record?seconds=600")
	require.NoError(t, err)
	defer recording.Body.Close()
	require.Equal(t, http.StatusOK, recording.StatusCode)

	r.load("xfetch;header X-Reloaded yes;reverse_proxy ORIGIN")
	r.stored("/products/7", "1 /products/7")
	var recorded []byte
	for !bytes.Contains(recorded, []byte("/products/*")) {
		part := make([]byte, 4096)
		n, err := recording.Body.Read(part)
		require.NoError(t, err)
		recorded = append(recorded, part[:n]...)
	}
}

func TestNodesShareThroughRedis(t *testing.T) {
	r := newRig(t)
	address := "redis://" + redistest.Start(t).Addr
	t.Setenv("XFETCH_TEST_REDIS", address)
	// A process has one Caddy, so the nodes take turns. Each has a new cache, and another port.
	node := func(size string) {
		r.site, r.second = r.second, r.site
		require.NoError(t, r.tryLoad("xfetch {;redis {env.XFETCH_TEST_REDIS};namespace shop;max_bytes "+size+";}", "http://SITE {;xfetch;reverse_proxy ORIGIN;}"))
	}
	var path, page string
	// On a loaded machine a round trip may time out, and a node then goes on alone.
	for i := 0; page == "" || page != r.get(path); i++ {
		require.Less(t, i, 30, "the nodes share nothing")
		settle := func() { time.Sleep(time.Duration(i) * 20 * time.Millisecond) }
		node("10MB")
		settle()
		path = fmt.Sprint("/", i)
		page = r.get(path)
		settle()
		node("20MB")
		settle()
	}

	peer, closePeer, err := gateway.OpenCache(t.Context(), httpcache.Options{Logger: slog.New(slog.DiscardHandler)}, address, "shop")
	require.NoError(t, err)
	defer func() { assert.NoError(t, closePeer()) }()
	assert.Eventually(t, func() bool { return peer.Purge(context.Background(), path) == nil && r.get(path) != page }, 20*time.Second, 10*time.Millisecond)
}

func TestEveryProtocolSharesOneCopy(t *testing.T) {
	// httptest has a certificate for 127.0.0.1.
	source := httptest.NewTLSServer(nil)
	source.Close()
	key, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "tls.pem")
	require.NoError(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	trust := source.Client().Transport.(*http.Transport).TLSClientConfig

	r := newRig(t)
	require.NoError(t, r.tryLoad("ocsp_stapling off", "https://127.0.0.1SITE {;tls "+file+" "+file+";xfetch;reverse_proxy ORIGIN;}"))
	quic := &http3.Transport{TLSClientConfig: trust.Clone()}
	defer quic.Close()
	for i, transport := range []http.RoundTripper{
		quic, &http.Transport{TLSClientConfig: trust.Clone(), ForceAttemptHTTP2: true}, &http.Transport{TLSClientConfig: trust.Clone()},
	} {
		r.client.Transport = transport
		for range 3 {
			resp, body := r.send("GET", "https://"+r.site)
			assert.Equal(t, []any{3 - i, "1 /"}, []any{resp.ProtoMajor, body})
		}
		r.client.CloseIdleConnections()
	}
}
