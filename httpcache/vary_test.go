package httpcache

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVaryOverTwoLines(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(counting(cc, minute, "Vary", "x-a", "Vary", "X-B, Accept-Language"))
		for range 2 {
			for i, request := range [][]string{
				{"X-A", "1", "X-B", "1"}, {"X-A", "1", "X-B", "2"}, {"X-A", "11"}, {"X-A", ""}, {}, {"Accept-Language", "en,de"},
			} {
				assert.Equal(t, strconv.Itoa(i+1), g.get("/", request...).body, request)
			}
		}
		assert.Equal(t, "6", g.get("/", "Accept-Language", "EN", "Accept-Language", "de").body)
	})
}

func TestVaryStarIsNeverReused(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(counting(cc, minute, "Vary", "Accept", "Vary", "X-A, *"))
		g.get("/")
		assert.Equal(t, "2", g.get("/").body)
	})
}

func TestEncodedBodyVariesWithoutBeingTold(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Accept-Encoding") == "br" {
				w.Header().Set("Content-Encoding", "br")
			}
			respond(w, "page", cc, minute)
		})
		g.get("/", "Accept-Encoding", "br")
		assert.Empty(t, g.get("/").header.Get("Content-Encoding"))
	})
}

func TestVariantsThatDisagreeAboutVary(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-A") == "" {
				respond(w, "plain", cc, minute, "Vary", "X-A")
			} else {
				respond(w, r.Header.Get("X-B"), cc, minute, "Vary", "X-A, X-B")
			}
		})
		for range 2 {
			assert.Equal(t, "plain", g.get("/").body)
			assert.Equal(t, "1", g.get("/", "X-A", "a", "X-B", "1").body)
			assert.Equal(t, "2", g.get("/", "X-A", "a", "X-B", "2").body)
		}
		assert.EqualValues(t, 3, g.calls.Load())
	})
}

func TestVariantIsKeyedByTheRequestAsItCame(t *testing.T) {
	g := newRig(t, aroundRouter, Options{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		language := r.Header.Get("Accept-Language")
		r.Header.Del("Accept-Language")
		respond(w, language, cc, minute, "Vary", "Accept-Language")
	}), nil)
	g.get("/", "Accept-Language", "de")
	assert.Empty(t, g.get("/").body)
}

func TestEachVariantIsRefreshedAsItself(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		var n atomic.Int64
		g := start(func(w http.ResponseWriter, r *http.Request) {
			respond(w, fmt.Sprint(r.Header.Get("X-A"), n.Add(1)), cc, minute, "Vary", "X-A")
		})
		g.get("/", "X-A", "a")
		g.get("/", "X-A", "b")
		g.refresh(time.Minute, "/", "X-A", "a")
		assert.Equal(t, "a3", g.get("/", "X-A", "a").body)
		assert.Equal(t, "b2", g.get("/", "X-A", "b").body)
	})
}

func TestIndexOutlivesItsHourAndFollowsTheOrigin(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		var n atomic.Int64
		var stopped atomic.Bool
		g := start(func(w http.ResponseWriter, _ *http.Request) {
			if !stopped.Load() {
				w.Header().Set("Vary", "X-A")
			}
			respond(w, fmt.Sprint(n.Add(1)), cc, "max-age=864000")
		})
		recheck := func() {
			loads := g.Stats().Loads
			g.clock.Advance(indexLifetime + time.Minute)
			assert.Equal(t, "1", g.get("/").body)
			g.until("the index is checked", func() bool { return g.Stats().Loads > loads })
		}
		g.get("/")
		recheck()
		assert.Equal(t, "1", g.get("/").body)
		stopped.Store(true)
		recheck()
		assert.Equal(t, "3", g.get("/", "X-A", "any").body)
	})
}

func TestDistinctVaryValuesAreBounded(t *testing.T) {
	const bound = 1 << 20
	handler, err := NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		respond(w, r.Header.Get("X-A"), cc, "max-age=600", "Vary", "X-A")
	}), Options{MaxBytes: bound})
	require.NoError(t, err)
	defer handler.Close()
	values := 100_000
	if raceEnabled || testing.Short() {
		values /= 10
	}
	before := liveHeap()
	r := httptest.NewRequest("GET", "/", nil)
	for i := range values {
		value, w := strconv.Itoa(i), httptest.NewRecorder()
		r.Header.Set("X-A", value)
		if handler.ServeHTTP(w, r); w.Body.String() != value {
			require.Equal(t, value, w.Body.String())
		}
	}
	assert.LessOrEqual(t, handler.Stats().Bytes, int64(bound))
	assert.Less(t, liveHeap()-before, int64(2*bound))
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestVaryByTheClientsAddressThatAProxyAddsLater(t *testing.T) {
	fromHeader := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.RemoteAddr = r.Header.Get("X-Peer")
			next.ServeHTTP(w, r)
		})
	}
	for _, where := range []placement{aroundProxy, insideProxy} {
		g := newRig(t, where, Options{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			respond(w, r.Header.Get("X-Forwarded-For"), cc, minute, "Vary", "X-Forwarded-For")
		}), fromHeader)
		assert.Equal(t, "192.0.2.1", g.get("/", "X-Peer", "192.0.2.1:1").body, where)
		assert.Equal(t, "192.0.2.2", g.get("/", "X-Peer", "192.0.2.2:1").body, where)
		assert.True(t, g.isHit("/", "X-Peer", "192.0.2.1:2"), where)
	}
}

func TestVariantKeyHoldsNothingSecretOrLong(t *testing.T) {
	fields := []string{"Accept-Encoding", "Cookie", "X-Other"}
	assert.NotContains(t, variantKeyOf(fields, "Accept-Encoding", "br", "Cookie", "secret"), "secret")
	assert.LessOrEqual(t, len(variantKeyOf(fields, "Accept-Encoding", fmt.Sprintf("%01000d", 1))), maxPlainKey)
}
