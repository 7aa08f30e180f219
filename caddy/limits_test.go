package xfetchcaddy

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stuck is an origin that answers /health, and nothing else until it is released.
type stuck struct {
	address string
	waiting atomic.Int64
	release func()
}

func newStuck(t *testing.T) *stuck {
	released := make(chan struct{})
	s := &stuck{release: sync.OnceFunc(func() { close(released) })}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/health" {
			return
		}
		s.waiting.Add(1)
		defer s.waiting.Add(-1)
		select {
		case <-released:
			w.Header().Set("Cache-Control", "max-age=600")
			fmt.Fprint(w, "late")
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	t.Cleanup(s.release)
	s.address = server.Listener.Addr().String()
	return s
}

func (s *stuck) await(t *testing.T, requests int64) {
	t.Helper()
	require.Eventually(t, func() bool { return s.waiting.Load() == requests }, 20*time.Second, time.Millisecond)
}

// within returns the status of a request, or 0 if its client gives up first.
func (r *rig) within(patience time.Duration, method, host, path string) int {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+r.site+path, nil)
	assert.NoError(r, err)
	request.Host = host
	resp, err := r.client.Do(request)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestAHungUpstreamHoldsUpNoOther(t *testing.T) {
	for name, sites := range map[string]string{
		"two sites": "http://hung.exampleSITE {;xfetch;reverse_proxy HUNG;};http://shop.exampleSITE {;xfetch;reverse_proxy ORIGIN;}",
		"one proxy": "http://SITE {;xfetch;map {host} {to} {;hung.example HUNG;default ORIGIN;};reverse_proxy {to};}",
	} {
		t.Run(name, func(t *testing.T) {
			r, hung := newRig(t), newStuck(t)
			require.NoError(t, r.tryLoad("", strings.ReplaceAll(sites, "HUNG", hung.address)))
			r.delay.Store(int64(20 * time.Millisecond))
			var clients sync.WaitGroup
			var failed atomic.Int64
			for i := range 400 {
				path := fmt.Sprint("/page/", i)
				clients.Go(func() { r.within(200*time.Millisecond, "GET", "hung.example", path) })
				clients.Go(func() {
					if r.within(15*time.Second, []string{"GET", "POST"}[i%2], "shop.example", path) != http.StatusOK {
						failed.Add(1)
					}
				})
				time.Sleep(5 * time.Millisecond)
			}
			clients.Wait()
			assert.Zero(t, failed.Load())
		})
	}
}

func TestACeilingIsForOneUpstream(t *testing.T) {
	const directive = "xfetch {;max_concurrent_loads 2;rule {;path /health;unlimited;};}"
	r, full := newRig(t), newStuck(t)
	r.load(directive + ";map {path} {to} {;/other ORIGIN;default " + full.address + ";};reverse_proxy /direct " + full.address + ";reverse_proxy {to}")
	var clients sync.WaitGroup
	for _, path := range []string{"/a", "/direct"} {
		clients.Go(func() { assert.Equal(t, http.StatusOK, r.within(time.Minute, "GET", "shop.example", path)) })
	}
	full.await(t, 2)
	clients.Go(func() { r.within(time.Minute, "POST", "shop.example", "/b") })
	assert.Never(t, func() bool { return full.waiting.Load() > 2 }, 200*time.Millisecond, time.Millisecond)
	assert.Equal(t, http.StatusOK, r.within(15*time.Second, "GET", "shop.example", "/health"))
	assert.Equal(t, http.StatusOK, r.within(15*time.Second, "GET", "shop.example", "/other"))
	full.release()
	clients.Wait()
}

func TestForwardAuthTakesNoTurn(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.tryLoad("xfetch {;max_concurrent_loads 1;}",
		"http://SITE {;xfetch;handle {;forward_auth ORIGIN {;uri /check;};reverse_proxy ORIGIN {;handle_response {;reverse_proxy ORIGIN;};};};}"))
	assert.Equal(t, "3 /", r.get("/"))
	_, body := r.send("POST", "http://"+r.site)
	assert.Equal(t, "6 /", body)
}

func TestTheAdaptiveLimitCanBeTurnedOff(t *testing.T) {
	for option, limited := range map[string]bool{"": true, "disable_adaptive_limit": false} {
		t.Run(option, func(t *testing.T) {
			pool := make(chan struct{}, 2) // 50 requests a second
			origin := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				select {
				case pool <- struct{}{}:
					time.Sleep(40 * time.Millisecond)
					<-pool
				case <-r.Context().Done():
				}
			}))
			defer origin.Close()
			r := newRig(t)
			require.NoError(t, r.tryLoad("xfetch {;"+option+";}", "http://SITE {;xfetch;reverse_proxy "+origin.Listener.Addr().String()+";}"))
			var clients sync.WaitGroup
			var shed atomic.Bool
			requests := map[bool]int{true: 6000, false: 800}[limited] // the first stops as soon as it is
			for i := 0; i < requests && !shed.Load(); i++ {
				clients.Go(func() {
					if r.within(400*time.Millisecond, "GET", "shop.example", fmt.Sprint("/", i)) == http.StatusServiceUnavailable {
						shed.Store(true)
					}
				})
				time.Sleep(4 * time.Millisecond)
			}
			clients.Wait()
			assert.Equal(t, limited, shed.Load())
		})
	}
}

func TestALoadOutlivesItsCache(t *testing.T) {
	r, slow := newRig(t), newStuck(t)
	site := "http://SITE {;xfetch;reverse_proxy " + slow.address + ";}"
	require.NoError(t, r.tryLoad("", site))
	var clients sync.WaitGroup
	for range 3 {
		clients.Go(func() { assert.Equal(t, "late", r.get("/")) })
	}
	slow.await(t, 1)
	time.Sleep(300 * time.Millisecond) // nothing shows when the others have joined
	require.NoError(t, r.tryLoad("xfetch {;max_bytes 10MB;}", site))
	assert.Never(t, func() bool { return slow.waiting.Load() != 1 }, 200*time.Millisecond, time.Millisecond, "the clients still share one request")
	slow.release()
	clients.Wait()
}
