//go:build unix

package main

import (
	"bytes"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/httpcache"
)

const (
	hotDelay    = 200 * time.Millisecond
	hotLifetime = 2 * time.Second
)

var bodies = map[string][]byte{
	"/1KiB":  bytes.Repeat([]byte("x"), 1<<10),
	"/64KiB": bytes.Repeat([]byte("x"), 64<<10),
}

// static is the bare handler, and the origin of the hits.
func static(w http.ResponseWriter, r *http.Request) {
	body := bodies[r.URL.Path]
	h := w.Header()
	h.Set("Content-Type", "text/plain")
	h.Set("Cache-Control", "max-age=3600")
	if r.URL.RawQuery == "private" {
		h.Set("Cache-Control", "private")
	}
	if r.URL.Path == "/graphql" {
		body = graphQLReply
		h.Set("Content-Type", "application/json")
	}
	h.Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
}

// origin counts its requests. Its /hot is slow, short-lived, and says when it was sent.
type origin struct {
	requests atomic.Int64
	active   atomic.Int64
	waves    atomic.Int64 // requests that came while no other was being served
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.requests.Add(1)
	if r.URL.Path != "/hot" {
		static(w, r)
		return
	}
	if o.active.Add(1) == 1 {
		o.waves.Add(1)
	}
	time.Sleep(hotDelay)
	o.active.Add(-1)
	h := w.Header()
	h.Set("Content-Type", "text/plain")
	h.Set("Cache-Control", "max-age="+strconv.Itoa(int(hotLifetime.Seconds())))
	h.Set("X-Sent", time.Now().Format(time.RFC3339Nano))
	_, _ = w.Write(bodies["/1KiB"])
}

func serveChild(kind, address string) (err error) {
	var handler http.Handler = http.HandlerFunc(static)
	if kind == "handler" {
		if handler, err = httpcache.NewHandler(handler, httpcache.Options{}); err != nil {
			return err
		}
	}
	return http.ListenAndServe(address, handler)
}
