package proxy

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

// runningProxy serves on ports of its own choice.
type runningProxy struct {
	*Proxy
	t             *testing.T
	listen, admin string
	logged        lockedBuffer
	hangups       chan os.Signal
	stop          func() error
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

type option func(*Config)

func trusting(network string) option {
	return func(c *Config) { c.TrustedProxies = []netip.Prefix{netip.MustParsePrefix(network)} }
}

func rewritingHost(c *Config)         { c.RewriteHost = true }
func withSnapshot(file string) option { return func(c *Config) { c.Snapshot = file } }

func withRedis(address string) option {
	return func(c *Config) { c.Redis, c.Namespace = address, "shop"+strings.ReplaceAll(c.Origin.Path, "/", "-") }
}

func startProxy(t *testing.T, origin string, options ...option) *runningProxy {
	t.Helper()
	p, err := tryProxy(t, origin, options...)
	require.NoError(t, err)
	return p
}

func tryProxy(t *testing.T, origin string, options ...option) (*runningProxy, error) {
	u, err := url.Parse(origin)
	require.NoError(t, err)
	const long = time.Minute
	config := Config{Origin: *u, Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", Timeouts: Timeouts{long, long, long, long, long, long}}
	for _, apply := range options {
		apply(&config)
	}
	p := &runningProxy{t: t, hangups: make(chan os.Signal)}
	if p.Proxy, err = Open(t.Context(), config, slog.New(slog.NewTextHandler(&p.logged, nil))); err != nil {
		return nil, err
	}
	p.listen, p.admin = p.endpoints[0].listener.Addr().String(), p.endpoints[1].listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- p.Serve(ctx, p.hangups) }()
	p.stop = sync.OnceValue(func() error { cancel(); return <-ended })
	t.Cleanup(func() { assert.NoError(t, p.stop()) })
	return p, nil
}

// hangUp returns once the proxy has reloaded: it takes one signal at a time.
func (p *runningProxy) hangUp() {
	p.hangups <- syscall.SIGHUP
	p.hangups <- syscall.SIGHUP
}

var proxyClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 20 * time.Second}

func (p *runningProxy) send(method, target string, fields ...string) (*http.Response, string) {
	p.t.Helper()
	r, err := http.NewRequest(method, "http://"+target, nil)
	require.NoError(p.t, err)
	r.Host = "shop.example"
	for i := 0; i < len(fields); i += 2 {
		r.Header.Add(fields[i], fields[i+1])
	}
	resp, err := proxyClient.Do(r)
	require.NoError(p.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(p.t, err)
	return resp, string(body)
}

func (p *runningProxy) get(path string, fields ...string) string {
	p.t.Helper()
	_, body := p.send("GET", p.listen+path, fields...)
	return body
}

func (p *runningProxy) purge(query string, fields ...string) int {
	p.t.Helper()
	resp, _ := p.send("POST", p.admin+"/purge?"+query, fields...)
	return resp.StatusCode
}

func startOrigin(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// countingOrigin answers with its number of requests so far.
func countingOrigin(t *testing.T) string {
	var n atomic.Int64
	return startOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		w.Header().Set("Cache-Tag", "pages")
		fmt.Fprint(w, n.Add(1))
	})
}

func TestProxyForwarding(t *testing.T) {
	origin := startOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, r.RequestURI)
		for _, name := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "Forwarded", "X-Real-Ip", "X_forwarded_host"} {
			fmt.Fprint(w, "|", r.Header.Get(name))
		}
	})
	claims := []string{
		"X-Forwarded-For", "192.0.2.1", "X-Forwarded-Host", "h", "X-Forwarded-Proto", "https",
		"Forwarded", "host=h", "X-Real-IP", "192.0.2.1", "X_Forwarded_Host", "h",
	}
	assert.Equal(t, "shop.example/a%2Fb?x=1;y|127.0.0.1|shop.example|http|||",
		startProxy(t, origin, trusting("10.0.0.0/8")).get("/a%2Fb?x=1;y", claims...))
	assert.Equal(t, "shop.example/|192.0.2.1, 127.0.0.1|h|https|host=h|192.0.2.1|h",
		startProxy(t, origin, trusting("127.0.0.1/32")).get("/", claims...))
	assert.Equal(t, strings.TrimPrefix(origin, "http://")+"/base/a|127.0.0.1|shop.example|http|||",
		startProxy(t, origin+"/base", rewritingHost).get("/a"))
}

func TestProxyLeavesAnUntypedBodyUntyped(t *testing.T) {
	p := startProxy(t, startOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		w.Header().Set("Cache-Control", "max-age=60")
		fmt.Fprint(w, "<html>a user's text")
	}))
	for _, method := range []string{"GET", "GET", "HEAD", "POST"} {
		resp, _ := p.send(method, p.listen)
		assert.NotContains(t, resp.Header, "Content-Type", method)
	}
}

func TestProxyReportsTheOriginsFailure(t *testing.T) {
	broken := startProxy(t, startOrigin(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	silent := startProxy(t, startOrigin(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), func(c *Config) { c.Timeouts.Origin = 50 * time.Millisecond })
	for p, want := range map[*runningProxy]int{broken: http.StatusBadGateway, silent: http.StatusGatewayTimeout} {
		resp, _ := p.send("GET", p.listen)
		assert.Equal(t, want, resp.StatusCode)
		assert.NotContains(t, resp.Header.Get("Cache-Status"), "fwd-status")
	}
}

func TestProxyCountsEachFailureOfTheOrigin(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	unavailable := startOrigin(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	for _, origin := range []string{unavailable, gone.URL} {
		p := startProxy(t, origin)
		for range 30 {
			p.get("/")
		}
		assert.Eventually(t, func() bool { return p.cache.Stats().LoadErrors >= 30 }, 20*time.Second, time.Millisecond)
		_, exposed := p.send("GET", p.admin+"/metrics")
		assert.Contains(t, exposed, "xfetch_load_errors_total{cache=\"proxy\"} 30\n")
		assert.Contains(t, exposed, "xfetch_hits_total{cache=\"proxy\"} 0\n")
	}
}

func TestProxyAdminToken(t *testing.T) {
	p := startProxy(t, countingOrigin(t), func(c *Config) { c.AdminToken = "secret" })
	assert.Equal(t, "1", p.get("/"))
	for _, given := range []string{"", "secret", "Bearer ", "Bearer secre", "Basic secret"} {
		assert.Equal(t, http.StatusUnauthorized, p.purge("all=true", "Authorization", given), given)
	}
	for path, want := range map[string]int{
		"/metrics": http.StatusUnauthorized, "/routes": http.StatusUnauthorized, "/stored?all=true": http.StatusUnauthorized,
		"/record": http.StatusUnauthorized, "/healthz": http.StatusOK,
	} {
		resp, _ := p.send("GET", p.admin+path)
		assert.Equal(t, want, resp.StatusCode)
	}
	assert.Equal(t, "1", p.get("/"))
	assert.Equal(t, http.StatusOK, p.purge("all=true", "Authorization", "bearer secret"))
	assert.Equal(t, "2", p.get("/"))
}

func TestProxyPurgesByPrefixAndSoftly(t *testing.T) {
	var version atomic.Int64
	p := startProxy(t, startOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		if version.Load() < 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Cache-Control", "max-age=600, stale-if-error=600")
		w.Header().Set("Cache-Tag", "pages")
		fmt.Fprint(w, version.Load())
	}))
	pages := func() string { return p.get("/p/a") + p.get("/p/b/c?d") + p.get("/pq") }
	assert.Equal(t, "000", pages())
	version.Store(1)
	assert.Equal(t, http.StatusOK, p.purge("url=/p/*"))
	assert.Equal(t, "110", pages())
	for i, target := range []string{"tag=pages", "url=/*", "all=true"} {
		version.Store(int64(i + 2))
		assert.Equal(t, http.StatusOK, p.purge("soft=true&"+target))
		assert.Equal(t, strings.Repeat(fmt.Sprint(i+2), 3), pages())
	}
	version.Store(-1)
	p.purge("soft=true&all=true")
	assert.Equal(t, "444", pages())
	p.purge("url=/pq")
	assert.Equal(t, "44Bad Gateway\n", pages())
}

func TestProxyAdmin(t *testing.T) {
	p := startProxy(t, countingOrigin(t))
	assert.Equal(t, "1", p.get("/a?x=1"))
	assert.Equal(t, "1", p.get("/a?x=1", "X-Forwarded-Host", "ignored"))
	for _, query := range []string{"", "url=/a?x=1&y=2", "url=shop.example", "all=no", "tag=",
		"all=true&all=no", "url=/a*", "soft=true", "all=true&soft=no", "url=/a?*", "url=http://*.example/a", "url=/a+b", "tag=page*", "tag=pages,posts"} {
		assert.Equal(t, http.StatusBadRequest, p.purge(query), query)
	}
	assert.Equal(t, http.StatusForbidden, p.purge("all=true", "Sec-Fetch-Site", "cross-site"))
	assert.Equal(t, "1", p.get("/a?x=1"))
	for i, query := range []string{"url=http%3A%2F%2Fshop.example%2Fa%3Fx%3D1", "url=/b&url=/a?x=1", "tag=pages", "all=true", "url=/*"} {
		assert.Equal(t, http.StatusOK, p.purge(query))
		assert.Equal(t, fmt.Sprint(i+2), p.get("/a?x=1"), query)
	}

	_, exposed := p.send("GET", p.admin+"/metrics")
	assert.Contains(t, exposed, `xfetch_hits_total{cache="proxy"} 2`)
	_, health := p.send("GET", p.admin+"/healthz")
	assert.Equal(t, "ok\n", health)
	assert.Equal(t, "7", p.get("/healthz"), "the public listener has no paths of its own")
}

func TestProxyFinishesRequestsOnShutdown(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	p := startProxy(t, startOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		close(arrived)
		<-release
		fmt.Fprint(w, "finished")
	}))
	go func() {
		<-arrived
		go func() { _ = p.stop() }()
		assert.Eventually(t, func() bool {
			conn, err := net.Dial("tcp", p.listen)
			if err == nil {
				_ = conn.Close()
			}
			return err != nil
		}, 20*time.Second, time.Millisecond)
		close(release)
	}()
	assert.Equal(t, "finished", p.get("/"))
}

func TestProxyDropsClientsThatStall(t *testing.T) {
	ended := make(chan struct{})
	p := startProxy(t, startOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		defer close(ended)
		chunk := make([]byte, 1<<20)
		for range 1000 {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}), func(c *Config) { c.Timeouts.Send, c.Timeouts.Header = 100*time.Millisecond, 500*time.Millisecond })
	dial := func(request string) net.Conn {
		conn, err := net.Dial("tcp", p.listen)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		require.NoError(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
		fmt.Fprint(conn, request)
		return conn
	}
	dial("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	_, err := bufio.NewReader(dial("GET / HTTP/1.1\r\n")).WriteTo(io.Discard)
	assert.NoError(t, err)
	select {
	case <-ended:
	case <-time.After(20 * time.Second):
		t.Error("the origin is still sending to a client that does not read")
	}
}

func TestProxySnapshot(t *testing.T) {
	origin, dir := countingOrigin(t), t.TempDir()
	file := filepath.Join(dir, "cache")
	visit := func(origin string) string {
		p := startProxy(t, origin, withSnapshot(file))
		assert.NoFileExists(t, file, "a crash must not bring back what is purged from now on")
		body := p.get("/")
		require.NoError(t, p.stop())
		return body
	}
	assert.Equal(t, []string{"1", "1"}, []string{visit(origin), visit(origin)})
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, 1)
	info, err := files[0].Info()
	require.NoError(t, err)
	if runtime.GOOS != "windows" {
		assert.EqualValues(t, 0o600, info.Mode().Perm())
	}

	require.NoError(t, os.Truncate(file, info.Size()/2))
	assert.Equal(t, "2", visit(origin))
	assert.Equal(t, "3", visit(origin+"/another"))

	require.NoError(t, os.WriteFile(file, []byte("notes"), 0o600))
	_, err = tryProxy(t, origin, withSnapshot(file))
	assert.ErrorContains(t, err, "would be overwritten")
	assert.FileExists(t, file)
	_, err = tryProxy(t, origin, withSnapshot(filepath.Join(dir, "missing", "cache")))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestProxiesShareResponsesAndPurgesThroughRedis(t *testing.T) {
	origin, server := countingOrigin(t), redistest.Start(t)
	shared := withRedis("redis://" + server.Addr)
	a, b, stranger := startProxy(t, origin, shared), startProxy(t, origin, shared), startProxy(t, origin+"/another", shared)

	path, page := awaitSharing(a, b)
	assert.NotEqual(t, page, stranger.get(path))
	a.purge("tag=pages")
	assert.Eventually(t, func() bool { return b.get(path) != page }, 20*time.Second, time.Millisecond)

	server.Kill()
	assert.Equal(t, http.StatusBadGateway, a.purge("all=true"))
	assert.NotEqual(t, page, a.get(path))

	for _, address := range []string{"127.0.0.1:6379", "redis://:secret@127.0.0.1:port"} {
		_, err := tryProxy(t, origin, withRedis(address))
		require.ErrorContains(t, err, "redis: expected a URL")
		assert.NotContains(t, err.Error(), "secret")
	}
}

// awaitSharing returns a page that b got from a. On a loaded machine a round
// trip may time out, and a proxy then goes on alone.
func awaitSharing(a, b *runningProxy) (path, page string) {
	for i := 0; page == "" || page != b.get(path); i++ {
		require.Less(a.t, i, 1000, "the proxies share nothing")
		time.Sleep(time.Duration(min(i, 20)) * time.Millisecond)
		path = "/" + rand.Text()
		page = a.get(path)
	}
	return path, page
}

func TestProxiesShareThroughSentinelAndCluster(t *testing.T) {
	origin := countingOrigin(t)
	share := func(t *testing.T, a, b *runningProxy) {
		for range 5 { // keys lie on several masters
			path, page := awaitSharing(a, b)
			a.purge("url=" + path)
			assert.Eventually(t, func() bool { return b.get(path) != page }, 20*time.Second, time.Millisecond)
		}
	}
	refused := func(t *testing.T, address, want string) {
		_, err := tryProxy(t, origin, withRedis(address))
		assert.ErrorContains(t, err, want)
	}
	t.Run("Sentinel", func(t *testing.T) {
		t.Parallel()
		servers := redistest.StartSentinel(t)
		watcher := "redis://" + servers.Watcher.Addr
		refused(t, watcher, "add ?master_name=")
		refused(t, watcher+"?master_name=main&route_randomly=true", "must use the master")
		a, b := startProxy(t, origin, withRedis(watcher+"?master_name=main")), startProxy(t, origin, withRedis(watcher+"?master_name=main"))
		share(t, a, b)
		servers.Master.Kill()
		share(t, a, b)
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		masters := redistest.StartCluster(t).Masters
		one := "redis://" + masters[0].Addr
		refused(t, one+"/1", "only database 0")
		share(t, startProxy(t, origin, withRedis(one)), startProxy(t, origin, withRedis(one+"?addr="+masters[1].Addr)))
	})
}

func TestProxyClearsUpAfterAnInterruptedSave(t *testing.T) {
	dir := t.TempDir()
	kept := []string{".cache-2-1234567890", ".cache-notes", "cache-1234567890"}
	for _, name := range append([]string{".cache-1234567890"}, kept...) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(snapshotMark), 0o600))
	}
	startProxy(t, countingOrigin(t), withSnapshot(filepath.Join(dir, "cache")))
	left, err := fs.Glob(os.DirFS(dir), "*")
	require.NoError(t, err)
	assert.Equal(t, kept, left)
}

func TestProxyLetsARefreshReachRedisOnShutdown(t *testing.T) {
	var n atomic.Int64
	refreshing, release := make(chan struct{}), make(chan struct{})
	origin := startOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		if r.URL.Path != "/page" {
			fmt.Fprint(w, rand.Text())
			return
		}
		version := n.Add(1)
		switch version {
		case 1:
			w.Header().Set("Cache-Control", "max-age=0, stale-while-revalidate=600")
		case 2:
			close(refreshing)
			<-release
		}
		fmt.Fprint(w, version)
	})
	shared := withRedis("redis://" + redistest.Start(t).Addr)
	leaving, staying := startProxy(t, origin, shared), startProxy(t, origin, shared)
	awaitSharing(leaving, staying)
	require.Eventually(t, func() bool { return leaving.get("/page") == "1" && n.Load() == 2 }, 20*time.Second, time.Millisecond)
	<-refreshing

	time.AfterFunc(200*time.Millisecond, func() { close(release) }) // long after a proxy that did not wait has gone
	require.NoError(t, leaving.stop())
	assert.Equal(t, "2", staying.get("/page"))
}

func TestASnapshotDoesNotOutliveANewCredentialHeader(t *testing.T) {
	origin := startOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		fmt.Fprint(w, "hello ", r.Header.Get("X-Who"))
	})
	snapshot := withSnapshot(filepath.Join(t.TempDir(), "cache"))
	p := startProxy(t, origin, snapshot)
	p.get("/", "X-Who", "alice")
	require.NoError(t, p.stop())
	p = startProxy(t, origin, snapshot, func(c *Config) { c.Cache.CredentialHeaders = []string{"X-Who"} })
	assert.Equal(t, "hello ", p.get("/"))
}

func TestALocalOriginNeedsANamespaceToShareARedis(t *testing.T) {
	address := "redis://" + redistest.Start(t).Addr
	unnamed := func(c *Config) { c.Redis = address }
	for _, host := range []string{"127.0.0.1", "127.0.0.2", "[::1]", "0.0.0.0", "LocalHost.", "app.localhost"} {
		_, err := tryProxy(t, "http://"+host+":3000", unnamed)
		assert.ErrorContains(t, err, "needs --namespace", host)
	}
	_, err := tryProxy(t, "http://127.0.0.1:3000", unnamed)
	assert.ErrorContains(t, err, "--namespace proxy-0398673719884a62", "which is the last release's default")
	assert.False(t, isThisMachine("shop.example"))
	assert.False(t, isThisMachine("10.0.0.1"))
}
