package httpcache

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBackOffSurvivesRequestsThatLearnNothing(t *testing.T) {
	for name, between := range map[string][]string{
		"a user's error": {"Cookie", "alice"},
		"only-if-cached": {cc, "only-if-cached"},
		"no-store":       {cc, "no-store"},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
				var loads atomic.Int64
				g := start(func(w http.ResponseWriter, r *http.Request) {
					if r.Header.Get(between[0]) == "" && loads.Add(1) == 1 {
						respond(w, "good", cc, "max-age=60, stale-if-error=600")
						return
					}
					w.WriteHeader(http.StatusServiceUnavailable)
				})
				g.get("/")
				g.clock.Advance(2 * time.Minute)
				for range 10 {
					assert.Equal(t, "good", g.get("/").body)
					g.get("/", between...)
				}
				assert.EqualValues(t, 1+3, loads.Load())
			})
		})
	}
}

func TestRefreshThatOneClientIsDeniedIsLeftToAnother(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == "expired" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			respond(w, r.Header.Get("Authorization"), cc, "public, s-maxage=60")
		})
		g.get("/", "Authorization", "first")
		g.refresh(time.Minute, "/", "Authorization", "expired")
		g.until("it is refreshed", func() bool { return g.get("/", "Authorization", "second").body == "second" })
	})
}

// recovering does what chi's Recoverer does, without the printing.
func recovering(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if recover() != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}()
		next.ServeHTTP(w, r)
	})
}

func TestPageThatTheRouterTakesBackIsNotStored(t *testing.T) {
	for name, fail := range map[string]func(http.ResponseWriter){
		"late error":      func(w http.ResponseWriter) { http.Error(w, "template failed", http.StatusInternalServerError) },
		"recovered panic": func(http.ResponseWriter) { panic("template failed") },
	} {
		var n atomic.Int64
		router := recovering(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			respond(w, "half", cc, minute)
			if n.Add(1) == 1 {
				fail(w)
				return
			}
			respond(w, " and half")
		}))
		g := newRig(t, aroundRouter, Options{}, router, nil)
		assert.Equal(t, http.StatusBadGateway, g.get("/").code, name)
		assert.Equal(t, "half and half", g.get("/").body, name)
	}
}

func TestCachesOwnErrorHasACacheStatus(t *testing.T) {
	g := newRig(t, aroundRouter, Options{}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		respond(w, "half", cc, minute, "Content-Length", "8")
	}), nil)
	got := g.get("/")
	assert.Equal(t, http.StatusBadGateway, got.code)
	assert.Equal(t, "XFetch; fwd=uri-miss; fwd-status=200; detail=origin-error", got.cacheStatus())
}

func TestFirstRequestOfAnOutageMayBeConditional(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		var n atomic.Int64
		g := start(func(w http.ResponseWriter, _ *http.Request) {
			if n.Add(1) > 1 {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			respond(w, "page", cc, "max-age=0, stale-if-error=600", "ETag", `"a"`)
		})
		g.get("/")
		assert.Equal(t, http.StatusNotModified, g.get("/", "If-None-Match", `"a"`).code)
	})
}

func TestOneRejectedRequestDoesNotEndTheStaleWindow(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusTooManyRequests, http.StatusRequestHeaderFieldsTooLarge} {
		var n atomic.Int64
		g := newRig(t, aroundProxy, Options{}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			switch n.Add(1) {
			case 1:
				respond(w, "page", cc, "max-age=60, stale-if-error=600")
			case 2:
				w.WriteHeader(status)
			default:
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}), nil)
		g.get("/")
		g.clock.Advance(2 * time.Minute)
		assert.Equal(t, status, g.get("/").code)
		assert.Equal(t, "page", g.get("/", "If-None-Match", `"x"`).body, status)
	}
}
