package httpcache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
)

func TestOnlyTheForegroundHasContextValues(t *testing.T) {
	g := newRig(t, aroundRouter, Options{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		respond(w, "for "+userOf(r.Context()), cc, minute)
	}), withUser)
	assert.Equal(t, "for alice", g.get("/", "X-Who", "alice").body)
	g.refresh(time.Minute, "/", "X-Who", "bob")
	assert.Equal(t, "for ", g.get("/").body)
}

func TestRefreshIsAPlainGetWithTheEntrysValidators(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		modified := epoch.Add(-time.Hour).Format(http.TimeFormat)
		seen := make(chan http.Header, 2)
		g := start(func(w http.ResponseWriter, r *http.Request) {
			seen <- r.Header.Clone()
			if r.Header.Get("If-None-Match") == `"a"` {
				w.Header().Set("X-Version", "2")
				w.WriteHeader(http.StatusNotModified)
				return
			}
			respond(w, "page", cc, "public, max-age=60", "ETag", `"a"`, "Last-Modified", modified, "X-Version", "1")
		})
		g.get("/")
		<-seen
		g.refresh(time.Minute, "/", "Range", "bytes=0-1", "If-None-Match", `"z"`, "If-Range", `"a"`)
		sent := <-seen
		assert.Equal(t, []string{`"a"`}, sent["If-None-Match"])
		assert.Equal(t, modified, sent.Get("If-Modified-Since"))
		for _, name := range []string{"Range", "If-Range"} {
			assert.NotContains(t, sent, name)
		}

		g.clock.Advance(10 * time.Second)
		got := g.get("/")
		assert.Equal(t, []string{"page", "2", "10"}, []string{got.body, got.header.Get("X-Version"), got.header.Get("Age")})
	})
}

func TestEntryStoredWithCredentialsIsRefreshedWithThem(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(func(w http.ResponseWriter, r *http.Request) {
			respond(w, r.Header.Get("Authorization"), cc, "public, s-maxage=60")
		})
		g.get("/", "Authorization", "first")
		g.refresh(time.Minute, "/", "Authorization", "second")
		assert.Equal(t, "second", g.get("/", "Authorization", "third").body)
	})
}

func breakOff(w http.ResponseWriter, pairs ...string) {
	respond(w, "half", pairs...)
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func TestBadRefreshNeverDisplacesALiveEntry(t *testing.T) {
	for name, bad := range map[string]func(http.ResponseWriter){
		"private":       func(w http.ResponseWriter) { respond(w, "bad", cc, "private") },
		"no-store":      func(w http.ResponseWriter) { respond(w, "bad", cc, "no-store") },
		"unauthorized":  func(w http.ResponseWriter) { w.WriteHeader(http.StatusUnauthorized) },
		"cacheable 503": func(w http.ResponseWriter) { w.Header().Set(cc, minute); w.WriteHeader(503) },
		"broken off":    func(w http.ResponseWriter) { breakOff(w, cc, minute) },
		"short":         func(w http.ResponseWriter) { respond(w, "half", cc, minute, "Content-Length", "8") },
		"too large":     func(w http.ResponseWriter) { respond(w, string(make([]byte, 2000)), cc, minute) },
		"panic":         func(http.ResponseWriter) { panic("no") },
		"Goexit":        func(w http.ResponseWriter) { respond(w, "half", cc, minute); runtime.Goexit() },
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, Options{MaxBodyBytes: 1000}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
				var n atomic.Int64
				g := start(func(w http.ResponseWriter, _ *http.Request) {
					if n.Add(1) > 1 {
						bad(w)
						return
					}
					respond(w, "good", cc, minute)
				})
				g.get("/")
				g.refresh(time.Minute, "/")
				assert.Equal(t, "good", g.get("/").body)
			})
		})
	}
}

func TestRefreshThatTimesOutIsCancelledAndNotStored(t *testing.T) {
	everywhere(t, Options{LoadTimeout: time.Second}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		var n atomic.Int64
		ended := make(chan struct{})
		g := start(func(w http.ResponseWriter, r *http.Request) {
			call := n.Add(1)
			respond(w, fmt.Sprint(call), cc, "max-age=60, stale-while-revalidate=600")
			if call == 2 {
				<-r.Context().Done() // and returns as if the body were whole
				close(ended)
			}
		})
		g.get("/")
		g.clock.Advance(2 * time.Minute)
		g.get("/")
		g.untilCalls(2)
		g.clock.Advance(2 * time.Second)
		<-ended
		assert.Equal(t, "1", g.get("/").body)
	})
}

func TestStaleWhileRevalidate(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(counting(cc, "max-age=60, stale-while-revalidate=30"))
		g.get("/")
		g.clock.Advance(70 * time.Second)
		stale := g.get("/")
		assert.Equal(t, []string{"1", "70", "XFetch; hit; ttl=-10"}, []string{stale.body, stale.header.Get("Age"), stale.cacheStatus()})
		g.until("it is replaced", func() bool { return g.get("/").body == "2" })
		g.clock.Advance(91 * time.Second)
		assert.Equal(t, "3", g.get("/").body)
	})
}

func TestStaleIfError(t *testing.T) {
	for name, fail := range map[string]func(http.ResponseWriter){
		"503":        func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) },
		"broken off": func(w http.ResponseWriter) { breakOff(w, cc, minute) },
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
				var failing atomic.Bool
				g := start(func(w http.ResponseWriter, r *http.Request) {
					if failing.Load() {
						fail(w)
						return
					}
					respond(w, "good", cc, "max-age=60, stale-if-error=30,"+r.URL.RawQuery)
				})
				forbidden := []string{"/?must-revalidate", "/?proxy-revalidate"}
				for _, path := range append(forbidden, "/") {
					g.get(path)
				}
				failing.Store(true)
				g.clock.Advance(70 * time.Second)
				for _, path := range forbidden {
					assert.True(t, g.try(t.Context(), "GET", path).failed(), path)
				}
				g.calls.Store(0)
				for range 20 {
					assert.Equal(t, "good", g.get("/").body)
				}
				assert.EqualValues(t, 3, g.calls.Load(), "a failing origin is left alone")
				g.clock.Advance(21 * time.Second)
				assert.True(t, g.try(t.Context(), "GET", "/").failed())
			})
		})
	}
}

func TestWithdrawnPageDoesNotComeBackOnAnError(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		var n atomic.Int64
		g := start(func(w http.ResponseWriter, _ *http.Request) {
			if call := n.Add(1); call > 1 {
				w.WriteHeader(map[int64]int{2: 404, 3: 500}[call])
				return
			}
			respond(w, "page", cc, "max-age=60, stale-if-error=600")
		})
		g.get("/")
		g.clock.Advance(2 * time.Minute)
		assert.Equal(t, []int{404, 500}, []int{g.get("/").code, g.get("/").code})
	})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTransportLoadOutlivesItsCallerButNotTheirValues(t *testing.T) {
	entered, left := make(chan string), make(chan struct{})
	transport, err := NewTransport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
		entered <- userOf(r.Context())
		<-left
		entered <- userOf(r.Context())
		return &http.Response{StatusCode: http.StatusOK, Header: header(cc, minute)}, r.Context().Err()
	}), Options{})
	assert.NoError(t, err)
	defer transport.Close()
	client := &http.Client{Transport: transport}

	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), userValue{}, "alice"))
	go func() {
		r, _ := http.NewRequestWithContext(ctx, "GET", "http://shop.example/", nil)
		_, err := client.Do(r)
		assert.ErrorIs(t, err, context.Canceled)
		close(left)
	}()
	assert.Equal(t, "alice", <-entered)
	cancel()
	assert.Empty(t, <-entered)

	resp, err := client.Get("http://shop.example/")
	if assert.NoError(t, err) {
		_, _ = io.Copy(io.Discard, resp.Body)
		assert.Equal(t, http.StatusOK, resp.StatusCode)
	}
}

func TestWithdrawnPageEndsItsStaleWindow(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		for _, client := range [][]string{nil, {"Authorization", "alice"}} {
			var n atomic.Int64
			g := start(func(w http.ResponseWriter, r *http.Request) {
				if n.Add(1) > 1 {
					http.NotFound(w, r)
					return
				}
				respond(w, "page", cc, "public, max-age=60, stale-while-revalidate=31536000")
			})
			g.get("/", client...)
			g.clock.Advance(2 * time.Minute)
			g.until("the page is gone", func() bool { return g.get("/", client...).code == http.StatusNotFound })
		}
	})
}

func TestResponseThatIsAlwaysValidatedStillCoversAnOutage(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		var n atomic.Int64
		g := start(func(w http.ResponseWriter, _ *http.Request) {
			if n.Add(1) > 1 {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			respond(w, "page", cc, "max-age=0, stale-if-error=600")
		})
		g.get("/")
		assert.Equal(t, "XFetch; fwd=stale; detail=stale-if-error", g.get("/").cacheStatus())
		assert.Equal(t, "page", g.get("/", "If-None-Match", `"x"`).body)
	})
}

func TestUnreachableOriginIsNotHammered(t *testing.T) {
	var dials atomic.Int64
	refused := &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	transport, err := NewTransport(roundTripFunc(func(*http.Request) (*http.Response, error) {
		dials.Add(1)
		return nil, refused
	}), Options{Clock: clock.NewFake(epoch)})
	require.NoError(t, err)
	defer transport.Close()
	for range 20 {
		_, err := (&http.Client{Transport: transport}).Get("http://shop.example/")
		assert.ErrorIs(t, err, refused)
	}
	assert.EqualValues(t, 3, dials.Load())
}
