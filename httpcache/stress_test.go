package httpcache

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// Users ask for pages of every kind, leave at random, and purge, while time
// jumps. Every answer must be whole, and theirs to see.
func TestNobodySeesAnotherUsersResponse(t *testing.T) {
	kinds := []string{"private", "unmarked", "vary", "public", "no-cache", "large"}
	page := func(kind, user string) string {
		if kind == "public" {
			user = "everybody"
		}
		return strings.Repeat(kind+" for "+user+";", 1+200*strings.Count(kind, "large"))
	}
	origin := func(w http.ResponseWriter, r *http.Request) {
		kind, user := r.URL.Path[1:], r.Header.Get("Cookie")
		body, h := page(kind, user), w.Header()
		h.Set("Last-Modified", date(0)) // the same for all users
		switch kind {
		case "private":
			h.Set(cc, "private, max-age=2")
		case "vary":
			h.Set(cc, "public, max-age=2, stale-while-revalidate=2")
			h.Set("Vary", "Cookie")
		case "public":
			h.Set(cc, "public, max-age=2, stale-if-error=2")
			h.Set("Set-Cookie", user)
		case "no-cache":
			h.Set(cc, "no-cache")
		default:
			h.Set(cc, "max-age=2, stale-while-revalidate=1, stale-if-error=2")
		}
		if r.Header.Get("If-Modified-Since") != "" {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		respond(w, body[:3])
		switch r.Header.Get("X-Fault") {
		case "0":
			breakOff(w)
		case "1":
			time.Sleep(time.Millisecond)
		}
		respond(w, body[3:])
	}

	everywhere(t, Options{MaxBodyBytes: 1000, LoadTimeout: 3 * time.Second}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(origin)
		g.client.Transport.(*http.Transport).DisableKeepAlives = false
		var clients sync.WaitGroup
		var answered atomic.Int64
		for seed := range uint64(8) {
			clients.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 250 {
					kind, user := kinds[random.IntN(len(kinds))], []string{"", "", "alice", "bob"}[random.IntN(4)]
					fields := []string{"X-Fault", fmt.Sprint(random.IntN(12))}
					if user != "" {
						fields = append(fields, "Cookie", user)
					}
					limit := patience
					switch random.IntN(16) {
					case 0:
						limit = time.Duration(random.IntN(1000)) * time.Microsecond
					case 1, 2:
						g.clock.Advance(time.Duration(random.IntN(1500)) * time.Millisecond)
					case 3:
						assert.NoError(t, g.Purge(t.Context(), "/"+kind))
					}
					ctx, cancel := context.WithTimeout(t.Context(), limit)
					got := g.try(ctx, "GET", "/"+kind, fields...)
					cancel()
					if got.err == nil && got.code != http.StatusBadGateway {
						answered.Add(1)
						assert.Equal(t, page(kind, user), got.body, "seed %d: %s", seed, got.cacheStatus())
						assert.Contains(t, []string{"", user}, got.header.Get("Set-Cookie"))
					}
				}
			})
		}
		clients.Wait()
		assert.Greater(t, answered.Load(), int64(1500))
		assert.NotZero(t, g.Stats().Hits)
	})
}

func TestRouterNeverRunsAfterItsRequestWithItsValues(t *testing.T) {
	type returnedKey struct{}
	handler, err := NewHandler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.False(t, r.Context().Value(returnedKey{}).(*atomic.Bool).Load())
	}), Options{})
	assert.NoError(t, err)
	defer handler.Close()
	for i := range 3000 {
		returned := new(atomic.Bool)
		ctx, leave := context.WithCancel(context.WithValue(t.Context(), returnedKey{}, returned))
		go leave()
		handler.ServeHTTP(httptest.NewRecorder(), (&http.Request{URL: &url.URL{Path: fmt.Sprint("/", i)}}).WithContext(ctx))
		returned.Store(true)
	}
}
