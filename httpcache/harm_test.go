package httpcache

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/overload"
)

// frontDoors return a function that sends a request to origin, through the cache.
var frontDoors = map[string]func(g gateway, origin http.HandlerFunc) func(*http.Request) (status int){
	"Serve": func(g gateway, origin http.HandlerFunc) func(*http.Request) int {
		return func(r *http.Request) int {
			route, w := routeTo(origin), httptest.NewRecorder()
			route.Origin = r.Host
			if g.Serve(w, r, route) != nil {
				return 0
			}
			return w.Code
		}
	},
	"Handler": func(g gateway, origin http.HandlerFunc) func(*http.Request) int {
		handler, err := NewHandler(origin, Options{Logger: slog.New(slog.DiscardHandler)}) // one origin, whatever the host
		require.NoError(g.t, err)
		g.t.Cleanup(func() { assert.NoError(g.t, handler.Close()) })
		return func(r *http.Request) int {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, r)
			return w.Code
		}
	},
	"Transport": func(g gateway, origin http.HandlerFunc) func(*http.Request) int {
		transport := &Transport{Cache: g.Cache, base: baseTransport{roundTripFunc(func(r *http.Request) (*http.Response, error) {
			w := httptest.NewRecorder()
			if origin(w, r); r.Context().Err() != nil {
				return nil, r.Context().Err()
			}
			return w.Result(), nil
		})}}
		return func(r *http.Request) int {
			r.RequestURI = ""
			resp, err := transport.RoundTrip(r)
			if err != nil {
				return 0
			}
			defer resp.Body.Close()
			_, _ = io.Copy(io.Discard, resp.Body)
			return resp.StatusCode
		}
	},
}

// Promise 11, with no option.
func TestALimitDoesNoHarm(t *testing.T) {
	for door, open := range frontDoors {
		for _, c := range overload.Cases {
			t.Run(door+", "+c.Name, func(t *testing.T) {
				inBubble(t, Options{}, func(t *testing.T, g gateway) {
					var flows sync.Map // by path
					send := open(g, func(w http.ResponseWriter, r *http.Request) {
						f, _ := flows.Load(r.URL.Path)
						if f.(*overload.Flow).Call(r.Context()) != nil {
							w.WriteHeader(http.StatusBadGateway)
						}
						respond(w, "page", cc, minute)
					})
					traffic := c.Flows()
					overload.Send(traffic, func(ctx context.Context, f *overload.Flow, n int64) error {
						method, path := http.MethodGet, fmt.Sprint("/", f.Class, "/", n)
						if flows.Store(path, f); f.Write {
							method = http.MethodPost
						}
						r := httptest.NewRequestWithContext(ctx, method, "http://"+cmp.Or(f.Origin, "shop")+".example"+path, nil)
						if status := send(r); status != http.StatusOK {
							return statusError(status)
						}
						return nil
					})
					overload.AssertAnswered(t, traffic)
				})
			})
		}
	}
}

func TestRefreshesStopWhileTheyGetRequestsRefused(t *testing.T) {
	for _, door := range []string{"Handler", "Transport"} {
		t.Run(door, func(t *testing.T) {
			inBubble(t, Options{}, func(t *testing.T, g gateway) {
				limit := overload.NewRateLimit()
				send := frontDoors[door](g, func(w http.ResponseWriter, _ *http.Request) {
					if time.Sleep(50 * time.Millisecond); limit.Takes() {
						respond(w, "page", cc, minute)
					} else {
						w.WriteHeader(http.StatusTooManyRequests)
					}
				})
				failed := overload.ReadUnderARateLimit(func(key int) bool {
					return send(httptest.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprint("http://shop.example/items/", key), nil)) == http.StatusOK
				})
				t.Logf("%.2f%% of requests fail", 100*failed)
				assert.Less(t, failed, 0.01)
			})
		})
	}
}
