package xfetchcaddy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	_ "github.com/caddyserver/caddy/v2/modules/standard"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestMain keeps Caddy's files out of the user's home.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "caddy")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	_ = os.Setenv("XDG_DATA_HOME", dir)
	storageDir = dir
	m.Run()
}

var storageDir string

// rig is the real Caddy, running in this process, and an origin. The origin
// answers with its number of requests so far, the URI that it got, and X-Echo.
type rig struct {
	*testing.T
	site, second, admin string // addresses for Caddy
	origin              *httptest.Server
	client              *http.Client

	calls        atomic.Int64
	cacheControl atomic.Value
	down         atomic.Bool
	delay        atomic.Int64
}

// freeAddress has a port below those that the system hands out, so that none takes it before Caddy does.
func freeAddress(t *testing.T) (address string, release func() error) {
	for tries := 0; ; tries++ {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 20_000+rand.IntN(10_000)))
		if err == nil {
			return listener.Addr().String(), listener.Close
		}
		require.Less(t, tries, 100, err)
	}
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}, Timeout: 20 * time.Second}}
	r.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	r.cacheControl.Store("max-age=600")
	r.origin = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r.down.Load() {
			panic(http.ErrAbortHandler)
		}
		time.Sleep(time.Duration(r.delay.Load()))
		w.Header().Set("Cache-Control", r.cacheControl.Load().(string))
		fmt.Fprint(w, strings.TrimSpace(fmt.Sprint(r.calls.Add(1), " ", req.RequestURI, " ", req.Header.Get("X-Echo"))))
	}))
	t.Cleanup(r.origin.Close)
	for _, address := range []*string{&r.site, &r.second, &r.admin} {
		var release func() error
		*address, release = freeAddress(t)
		defer release() //nolint:errcheck // only held so that the three differ
	}
	t.Cleanup(func() { assert.NoError(t, caddy.Stop()) })
	return r
}

// expand fills in the addresses.
func (r *rig) expand(config string) []byte {
	port := func(address string) string { return address[strings.LastIndex(address, ":"):] }
	return []byte(strings.NewReplacer("ORIGIN", r.origin.Listener.Addr().String(), "SITE", port(r.site), "SECOND", port(r.second),
		"ADMIN", r.admin, "STORAGE", storageDir).Replace(config))
}

// trustLoopback lets a test choose a client's address, by X-Forwarded-For.
const trustLoopback = "servers {;trusted_proxies static 127.0.0.1;}"

// adapt reads a Caddyfile, in which a semicolon ends a line.
func (r *rig) adapt(global, sites string) ([]byte, error) {
	text := "{;admin ADMIN;persist_config off;auto_https off;default_bind 127.0.0.1;storage file_system STORAGE;log {;output discard;};" + global + ";};" + sites
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt(r.expand(strings.ReplaceAll(text, ";", "\n")), nil)
	return config, err
}

// validate does what caddy validate does.
func (r *rig) validate(global, sites string) error {
	text, err := r.adapt(global, sites)
	if err != nil {
		return err
	}
	var config caddy.Config
	require.NoError(r, json.Unmarshal(text, &config))
	return caddy.Validate(&config)
}

func (r *rig) tryLoad(global, sites string) error {
	r.moveAdmin()
	config, err := r.adapt(global, sites)
	if err != nil {
		return err
	}
	return r.run(config)
}

// loadJSON runs one server with the given routes.
func (r *rig) loadJSON(app, routes string) {
	r.Helper()
	r.moveAdmin()
	require.NoError(r, r.run(r.expand(`{
		"admin": {"listen": "ADMIN", "config": {"persist": false}},
		"storage": {"module": "file_system", "root": "STORAGE"},
		"logging": {"logs": {"default": {"writer": {"output": "discard"}}}},
		"apps": {"xfetch": `+app+`, "http": {"servers": {"shop": {"listen": ["127.0.0.1SITE"], "routes": [`+routes+`]}}}}
	}`)))
}

// moveAdmin is needed because Caddy closes the old listeners in the background. Until then
// they take connections, and reset some. So the admin API moves, and the site's is awaited.
func (r *rig) moveAdmin() {
	var release func() error
	r.admin, release = freeAddress(r.T)
	require.NoError(r, release())
}

func (r *rig) run(config []byte) error {
	if err := caddy.Load(config, true); err != nil {
		return err
	}
	require.Eventually(r, func() bool {
		return max(caddy.ListenerUsage("tcp", r.site), caddy.ListenerUsage("tcp", r.second)) <= 1
	}, 20*time.Second, time.Millisecond)
	return nil
}

// load runs one site with the given directives.
func (r *rig) load(directives string) {
	r.Helper()
	require.NoError(r, r.tryLoad("", "http://SITE {;"+directives+";}"))
}

func (r *rig) send(method, url string, fields ...string) (*http.Response, string) {
	r.Helper()
	resp, body, err := r.exchange(method, url, "", fields...)
	require.NoError(r, err)
	return resp, body
}

// exchange returns an error only for a response that breaks off.
func (r *rig) exchange(method, url, content string, fields ...string) (*http.Response, string, error) {
	r.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(content))
	require.NoError(r, err)
	if request.URL.Host != r.admin && request.URL.Scheme == "http" {
		request.Host = "shop.example"
	}
	for i := 0; i < len(fields); i += 2 {
		request.Header.Add(fields[i], fields[i+1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	resp, err := r.client.Do(request)
	if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF) {
		resp, err = r.client.Do(request) // an old listener stops being counted just before it closes
	}
	require.NoError(r, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp, string(body), err
}

func (r *rig) get(path string, fields ...string) string {
	r.Helper()
	_, body := r.send("GET", "http://"+r.site+path, fields...)
	return body
}

// expect asks for path twice.
func (r *rig) expect(path, first, second string, fields ...string) {
	r.Helper()
	assert.Equal(r, []string{first, second}, []string{r.get(path, fields...), r.get(path, fields...)})
}

func (r *rig) stored(path, want string, fields ...string) {
	r.Helper()
	r.expect(path, want, want, fields...)
}

func (r *rig) purge(query string) int {
	resp, _ := r.send("POST", "http://"+r.admin+"/xfetch/purge?"+query)
	return resp.StatusCode
}

// status asks for path, and returns the cache's own account of the answer.
func (r *rig) status(path string, fields ...string) string {
	r.Helper()
	resp, _ := r.send("GET", "http://"+r.site+path, fields...)
	return resp.Header.Get("Cache-Status")
}

func together(n int, f func()) {
	var group sync.WaitGroup
	for range n {
		group.Go(f)
	}
	group.Wait()
}

func runningStore(t *testing.T) *store {
	app, err := caddy.ActiveContext().AppIfConfigured(appName)
	require.NoError(t, err)
	return app.(*App).store
}
