package httpcache

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/internal/testrig/overload"
)

type gauge struct{ overload.Gauge }

func (g *gauge) route(origin func(call int, w http.ResponseWriter, r *http.Request)) Route {
	return routeTo(func(w http.ResponseWriter, r *http.Request) {
		defer g.Leave()
		origin(g.Enter(), w, r)
	})
}

// traffic makes requests at a steady rate, and waits for them.
func traffic(perSecond int, duration time.Duration, request func(i int)) {
	var clients sync.WaitGroup
	for i := range int(duration.Seconds() * float64(perSecond)) {
		clients.Go(func() { request(i) })
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	clients.Wait()
}

func TestOriginSlowerThanLoadTimeoutIsStoredAndNotSwamped(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		var origin gauge
		route := origin.route(func(_ int, w http.ResponseWriter, _ *http.Request) {
			time.Sleep(35*time.Second - time.Millisecond) // so that no wait ends at the very same instant
			respond(w, "page", cc, "max-age=3600")
		})
		traffic(50, 80*time.Second, func(int) { assert.Equal(t, "page", g.get(route, "/").Body.String()) })
		assert.LessOrEqual(t, origin.Calls(), 250, "only those who had waited for LoadTimeout; with no cache, 1,750 at once")
	})
}

func TestOneRejectionOfAColdURLStartsNoStampede(t *testing.T) {
	for want, fields := range map[string][]string{"plain": nil, "range": {"Range", "bytes=0-1"}, "condition": {"If-None-Match", `"a,b"`}} {
		inBubble(t, Options{}, func(t *testing.T, g gateway) {
			var origin gauge
			route := origin.route(func(call int, w http.ResponseWriter, r *http.Request) {
				if time.Sleep(250 * time.Millisecond); call == 1 {
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
				file(minute)(w, r)
			})
			traffic(1000, 2*time.Second, func(i int) { assert.Equal(t, i == 0, g.get(route, "/", fields...).Code >= 400) })
			assert.Equal(t, 2+min(len(fields), 1), origin.Calls(), want)
		})
	}
}

func TestStaleWindowThatEndsDuringABackOffStartsNoStampede(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		var origin gauge
		recovery := time.Now().Add(11 * time.Second)
		route := origin.route(func(call int, w http.ResponseWriter, _ *http.Request) {
			switch {
			case call == 1:
				respond(w, "page", cc, "max-age=1, stale-if-error=10")
			case time.Now().Before(recovery):
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				time.Sleep(250 * time.Millisecond)
				respond(w, "page", cc, minute)
			}
		})
		traffic(500, 13*time.Second, func(int) { assert.Equal(t, "page", g.get(route, "/").Body.String()) })
		assert.Equal(t, 1, origin.Peak())
	})
}

func TestMaxConcurrentLoadsCountsEveryRequestToTheOrigin(t *testing.T) {
	inBubble(t, Options{MaxConcurrentLoads: 3}, func(t *testing.T, g gateway) {
		var origin gauge
		work := origin.route(func(int, http.ResponseWriter, *http.Request) { time.Sleep(100 * time.Millisecond) })
		route := routeTo(func(w http.ResponseWriter, r *http.Request) {
			_ = work.Next(w, r) // a turn may end with the header
			directed(w, r)
		})
		traffic(200, time.Second, func(i int) {
			target := []string{fmt.Sprint("/", i, "?Cache-Control=max-age=60&Vary=Accept"), "/unstored", "/bypassed"}[i%3]
			fields := [][]string{nil, nil, {"If-Match", "*"}}[i%3]
			assert.Equal(t, http.StatusOK, g.get(route, target, fields...).Code)
		})
		assert.Equal(t, 3, origin.Peak())
	})
}

// An origin with a pool of 8 and 40 ms pages serves 200 a second.
func TestOverloadStillReachesCallersAndEnds(t *testing.T) {
	for name, c := range map[string]struct {
		directives    string
		fields        []string
		ignoreContext bool
		share         float64
	}{
		"stored":          {directives: minute, share: 0.9},
		"context ignored": {directives: minute, ignoreContext: true, share: 0.75},
		"not stored":      {directives: "no-store", share: 0.9},
		"passed through":  {fields: []string{"If-Match", "*"}, share: 0.9},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, Options{}, func(t *testing.T, g gateway) {
				pool := make(chan struct{}, 8)
				var origin gauge
				route := origin.route(func(_ int, w http.ResponseWriter, r *http.Request) {
					left := r.Context().Done()
					if c.ignoreContext {
						left = nil
					}
					select {
					case pool <- struct{}{}:
						time.Sleep(40 * time.Millisecond)
						<-pool
						respond(w, "page", cc, c.directives, "Vary", "Accept")
					case <-left:
					}
				})
				var answered, keys atomic.Int64
				request := func(int) {
					ctx, cancel := context.WithTimeout(t.Context(), 800*time.Millisecond)
					defer cancel()
					w, _ := g.serve(ctx, route, fmt.Sprint("/", keys.Add(1)), c.fields...)
					if w.Code == http.StatusOK && ctx.Err() == nil {
						answered.Add(1)
					} else if w.Code == http.StatusServiceUnavailable {
						assert.Equal(t, "1", w.Header().Get("Retry-After"))
						assert.Contains(t, w.Header().Get("Cache-Status"), "detail=overloaded")
					}
				}
				burst := 10 * time.Second
				if c.ignoreContext {
					burst *= 3 // the calls of the first second, before congestion shows, take four to drain
				}
				traffic(50, time.Second, request)
				answered.Store(0)
				ended := time.Now().Add(burst)
				traffic(900, burst, request)
				share := float64(answered.Swap(0)) / (200 * burst.Seconds())
				t.Logf("%.0f%% of capacity, %d at once", 100*share, origin.Peak())
				assert.GreaterOrEqual(t, share, c.share)
				time.Sleep(time.Until(ended.Add(2 * time.Second)))
				traffic(100, time.Second, request)
				assert.EqualValues(t, 100, answered.Load())
			})
		})
	}
}

func TestHealthyOriginIsNeverLimited(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		latency := func(i int) time.Duration { return []time.Duration{10, 10, 600}[i%3] * time.Millisecond }
		traffic(5000, time.Second, func(i int) {
			began := time.Now()
			w := g.get(routeTo(func(w http.ResponseWriter, _ *http.Request) {
				time.Sleep(latency(i))
				respond(w, "page", cc, minute, "Vary", "Accept")
			}), fmt.Sprint("/", i))
			assert.Equal(t, []any{http.StatusOK, latency(i)}, []any{w.Code, time.Since(began)})
		})
	})
}

func TestLoadOfAnImpatientClientStillFillsTheCache(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		route := routeTo(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			respond(w, fmt.Sprint(r.Context().Err()), cc, minute)
		})
		traffic(200, 3*time.Second, func(i int) {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			w, _ := g.serve(ctx, route, fmt.Sprint("/", i))
			assert.Equal(t, http.StatusGatewayTimeout, w.Code)
			time.Sleep(time.Millisecond)
			assert.Contains(t, g.get(route, fmt.Sprint("/", i)).Header().Get("Cache-Status"), "hit")
		})
	})
}

func TestOutageOverManyURLsIsNotAmplified(t *testing.T) {
	const urls, perSecond = 1000, 1000
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		var origin gauge
		var down atomic.Bool
		route := origin.route(func(_ int, w http.ResponseWriter, _ *http.Request) {
			if time.Sleep(5 * time.Millisecond); down.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			respond(w, "page", cc, "max-age=10, stale-if-error=600")
		})
		phase := func(duration time.Duration) (calls int) {
			before := origin.Calls()
			traffic(perSecond, duration, func(i int) { assert.Equal(t, http.StatusOK, g.get(route, fmt.Sprint("/", i%urls)).Code) })
			return origin.Calls() - before
		}
		usual := phase(10 * time.Second)
		down.Store(true)
		during := phase(20 * time.Second)
		t.Logf("%.1f times the usual calls", float64(during)/float64(2*usual))
		assert.LessOrEqual(t, during, 3*2*usual)
		down.Store(false)
		phase(2 * time.Second)
		stale := g.Stats().StaleAnswers
		phase(time.Second)
		assert.Equal(t, stale, g.Stats().StaleAnswers)
	})
}

func TestOthersShareALoadAfterItsLeaderLeavesTheQueue(t *testing.T) {
	inBubble(t, Options{MaxConcurrentLoads: 1}, func(t *testing.T, g gateway) {
		var origin gauge
		route := origin.route(func(_ int, w http.ResponseWriter, _ *http.Request) {
			time.Sleep(100 * time.Millisecond)
			respond(w, "page", cc, minute)
		})
		blocker := routeTo(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		var clients sync.WaitGroup
		clients.Go(func() { g.get(blocker, "/other") })
		time.Sleep(time.Millisecond)
		clients.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			_, _ = g.serve(ctx, route, "/")
		})
		time.Sleep(time.Millisecond)
		for range 20 {
			clients.Go(func() { assert.Equal(t, "page", g.get(route, "/").Body.String()) })
		}
		clients.Wait()
		assert.Equal(t, 1, origin.Calls())
	})
}
