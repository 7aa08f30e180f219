// Proxydemo puts a caching gateway in front of an origin that takes 200 ms and
// allows 2 s of caching, and reports what 32 clients see over eight seconds.
// They wait in the first second, and never again.
//
//	go run ./examples/proxydemo
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/httpcache"
)

const (
	originDelay = 200 * time.Millisecond
	maxAge      = 2
	clients     = 32
	seconds     = 8
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var loads atomic.Int64
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		loads.Add(1)
		time.Sleep(originDelay)
		w.Header().Set("Cache-Control", fmt.Sprint("max-age=", maxAge))
		fmt.Fprintln(w, "hello")
	}))
	defer origin.Close()
	target, err := url.Parse(origin.URL)
	if err != nil {
		return err
	}

	cache, err := httpcache.NewTransport(nil, httpcache.Options{})
	if err != nil {
		return err
	}
	defer cache.Close()
	gateway := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target); r.SetXForwarded() },
		Transport: cache,
	})
	defer gateway.Close()

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}, Timeout: 5 * time.Second}
	fmt.Println("second  requests  waited  stale  failed  slowest  origin requests")
	for second := 1; second <= seconds; second++ {
		t := browse(client, gateway.URL, time.Now().Add(time.Second))
		fmt.Printf("%6d  %8d  %6d  %5d  %6d  %4d ms  %15d\n",
			second, t.requests, t.waited, t.stale, t.failed, t.slowest.Milliseconds(), loads.Swap(0))
	}
	return nil
}

type tally struct {
	mu                              sync.Mutex
	requests, waited, stale, failed int
	slowest                         time.Duration
}

func browse(client *http.Client, address string, until time.Time) *tally {
	t := new(tally)
	var group sync.WaitGroup
	for range clients {
		group.Go(func() {
			for ; time.Now().Before(until); time.Sleep(10 * time.Millisecond) {
				t.request(client, address)
			}
		})
	}
	group.Wait()
	return t
}

func (t *tally) request(client *http.Client, address string) {
	began := time.Now()
	resp, err := client.Get(address)
	if err == nil {
		_, err = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
	took := time.Since(began)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests++
	t.slowest = max(t.slowest, took)
	if err != nil || resp.StatusCode != http.StatusOK {
		t.failed++
		return
	}
	if strings.Contains(resp.Header.Get("Cache-Status"), "fwd=") {
		t.waited++
	}
	if age, _ := strconv.Atoi(resp.Header.Get("Age")); age >= maxAge {
		t.stale++
	}
}
