package httpcache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
)

// occupy asks for a turn at the origin, and holds it for a second.
func (g gateway) occupy(clients *sync.WaitGroup, target string) {
	clients.Go(func() { g.get(routeTo(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) }), target) })
	synctest.Wait()
}

// lateBody is a body that takes a second to begin, whatever becomes of its request.
type lateBody struct {
	io.Reader
	delay sync.Once
}

func (b *lateBody) Read(p []byte) (int, error) {
	b.delay.Do(func() { time.Sleep(time.Second) })
	return b.Reader.Read(p)
}

func storable(body io.Reader, length int) *http.Response {
	return &http.Response{
		StatusCode: http.StatusOK, Header: header(cc, minute, "ETag", `"a"`, "Content-Length", fmt.Sprint(length)),
		ContentLength: int64(length), Body: io.NopCloser(body),
	}
}

func outgoing(ctx context.Context, method string, pairs ...string) *http.Request {
	r := httptest.NewRequestWithContext(ctx, method, "http://shop.example/", nil)
	r.Header = header(pairs...)
	return r
}

// The queue shows it: once a caller has left, the newest goes first.
func TestClientThatIsAnsweredBeforeItsLoadEndsHasNotLeft(t *testing.T) {
	requests := map[string]struct {
		method string
		fields []string
	}{
		"HEAD":      {"HEAD", nil},
		"condition": {"GET", []string{"If-None-Match", `"a"`}},
		"range":     {"GET", []string{"Range", "bytes=0-1"}},
	}
	placements := map[string]func(gateway, *http.Request){
		"handler": func(g gateway, r *http.Request) {
			assert.NoError(g.t, g.Serve(httptest.NewRecorder(), r, routeTo(func(w http.ResponseWriter, _ *http.Request) {
				respond(w, half, cc, minute, "ETag", `"a"`, "Content-Length", "20000")
				flush(w)
				time.Sleep(time.Second)
				respond(w, half)
			})))
		},
		"transport": func(g gateway, r *http.Request) {
			resp, err := (&Transport{Cache: g.Cache, base: baseTransport{roundTripFunc(func(*http.Request) (*http.Response, error) {
				return storable(io.MultiReader(strings.NewReader(half), &lateBody{Reader: strings.NewReader(half)}), 20000), nil
			})}}).RoundTrip(r)
			if assert.NoError(g.t, err) {
				_, err = io.Copy(io.Discard, resp.Body)
				assert.NoError(g.t, errors.Join(err, resp.Body.Close()))
			}
		},
	}
	for where, send := range placements {
		for name, c := range requests {
			t.Run(where+", "+name, func(t *testing.T) {
				inBubble(t, Options{MaxConcurrentLoads: 1}, func(t *testing.T, g gateway) {
					ctx := context.WithValue(t.Context(), http.ServerContextKey, new(http.Server))
					// The first is sent as it came, and shows that the whole response is worth loading.
					assert.NoError(t, g.Serve(httptest.NewRecorder(), outgoing(ctx, "HEAD"), routeTo(file(minute))))
					go send(g, outgoing(ctx, c.method, c.fields...))
					synctest.Wait()
					require.Equal(t, 1, g.engine.Stats().LoadsInFlight, "the load outlasts its client")

					served := make(chan string, 2)
					for _, target := range []string{"/older", "/newer"} {
						go g.get(routeTo(func(http.ResponseWriter, *http.Request) { served <- target }), target)
						synctest.Wait()
					}
					assert.Equal(t, []string{"/older", "/newer"}, []string{<-served, <-served})
					synctest.Wait()
				})
			})
		}
	}
}

// watchedContext tells when its values are read, which a request that only waits has no need of.
type watchedContext struct {
	context.Context
	read func()
}

func (c *watchedContext) Value(key any) any {
	if key == http.ServerContextKey {
		c.read()
	}
	return c.Context.Value(key)
}

func TestOthersShareALoadAfterManyLeadersLeaveTheQueue(t *testing.T) {
	const leavers, stayers = 2 * maxWaits, 20
	inBubble(t, Options{MaxConcurrentLoads: 1}, func(t *testing.T, g gateway) {
		var calls, answered atomic.Int64
		route := routeTo(func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			time.Sleep(100 * time.Millisecond)
			respond(w, "page", cc, minute)
		})
		var clients sync.WaitGroup
		var leaderLeaves atomic.Pointer[context.CancelFunc]
		g.occupy(&clients, "/?other") // on the same route, since routes take turns
		for range leavers + stayers {
			ctx, leave := context.WithCancel(t.Context())
			clients.Go(func() {
				defer leave()
				if w, _ := g.serve(&watchedContext{ctx, func() { leaderLeaves.Store(&leave) }}, route, "/"); w.Body.String() == "page" {
					answered.Add(1)
				}
			})
			synctest.Wait()
		}
		for i := range leavers {
			g.occupy(&clients, fmt.Sprint("/?other", i)) // so that the next leader must queue too
			leave := leaderLeaves.Swap(nil)
			if !assert.NotNil(t, leave, "nobody leads after %d have left", i) {
				break
			}
			(*leave)()
			time.Sleep(time.Second)
			synctest.Wait()
			assert.Zero(t, calls.Load())
		}
		clients.Wait()
		assert.EqualValues(t, stayers, answered.Load())
		assert.EqualValues(t, 1, calls.Load())
	})
}

// It is in no bubble, because the garbage collector's goroutine could not enter one.
func TestArrivingBodyThatIsNeverClosedGivesItsMemoryBack(t *testing.T) {
	const size = 1 << 20
	body, origin := io.Pipe()
	transport, err := NewTransport(roundTripFunc(func(*http.Request) (*http.Response, error) {
		return storable(body, size), nil
	}), Options{Clock: clock.NewFake(epoch)})
	require.NoError(t, err)
	defer transport.Close()

	resp, err := transport.RoundTrip(outgoing(context.Background(), "GET"))
	require.NoError(t, err)
	_, err = origin.Write(make([]byte, size))
	require.NoError(t, err)
	require.NoError(t, origin.Close())
	require.GreaterOrEqual(t, transport.memory.used.Load(), int64(size))
	runtime.KeepAlive(resp)

	require.Eventually(t, func() bool {
		runtime.GC()
		return transport.memory.used.Load() == 0
	}, patience, time.Millisecond)
}

func TestLoadThatIsCancelledBetweenTwoReadsLeavesItsURLShared(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		sent := make(chan context.Context, 20)
		transport := &Transport{Cache: g.Cache, base: baseTransport{roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if r.URL.RawQuery != "" {
				<-r.Context().Done()
				return nil, r.Context().Err()
			}
			sent <- r.Context()
			time.Sleep(100 * time.Millisecond)
			return storable(&lateBody{Reader: strings.NewReader(half)}, len(half)), nil
		})}}
		// With so many loads of its route abandoned already, the next is cancelled as soon as its client leaves.
		leaving, leave := context.WithCancel(t.Context())
		for i := range 2100 {
			r := outgoing(leaving, "GET")
			r.URL.RawQuery = fmt.Sprint(i)
			go func() { _, _ = transport.RoundTrip(r) }() //nolint:bodyclose // it fails
		}
		synctest.Wait()
		leave()
		synctest.Wait()
		resp, err := transport.RoundTrip(outgoing(t.Context(), "GET"))
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		synctest.Wait()
		require.Error(t, (<-sent).Err(), "the load is cancelled")
		time.Sleep(time.Second)
		synctest.Wait()

		var clients sync.WaitGroup
		for range cap(sent) {
			clients.Go(func() {
				if resp, err := transport.RoundTrip(outgoing(t.Context(), "GET")); assert.NoError(t, err) {
					body, _ := io.ReadAll(resp.Body)
					assert.Len(t, body, len(half))
				}
			})
		}
		clients.Wait()
		assert.Equal(t, 1, len(sent))
	})
}

func TestClientThatFallsBehindWaitsForATurn(t *testing.T) {
	inBubble(t, Options{MaxBodyBytes: 256 << 10, MaxConcurrentLoads: 1}, func(t *testing.T, g gateway) {
		var calls atomic.Int64
		route := routeTo(func(w http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			respond(w, "a", cc, minute)
			flush(w)
			time.Sleep(time.Second)
			files(w, r)
		})
		var clients, fast sync.WaitGroup
		woken := make(chan struct{})
		slow := &slowClient{ResponseRecorder: httptest.NewRecorder(), woken: woken}
		g.download(&clients, slow, route, "/1024")
		g.download(&fast, httptest.NewRecorder(), route, "/1024")
		fast.Wait()

		g.occupy(&clients, "/other")
		close(woken)
		synctest.Wait()
		assert.EqualValues(t, 1, calls.Load())
		clients.Wait()
		assert.EqualValues(t, 2, calls.Load())
		assert.Equal(t, 1+1<<20, slow.taken)
		assert.Zero(t, g.engine.Stats().LoadsInFlight, "it has given its turn back")
	})
}

func TestOriginThatBecomesTenTimesSlowerForGoodIsLeftWithNoLimit(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		var urls atomic.Int64
		var limited atomic.Bool
		play := func(d, took, patience time.Duration) (unanswered int64) {
			route := routeTo(func(w http.ResponseWriter, r *http.Request) {
				select {
				case <-time.After(took):
					respond(w, "page", cc, minute)
				case <-r.Context().Done():
				}
			})
			var missed atomic.Int64
			traffic(200, d, func(int) {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if w, _ := g.serve(ctx, route, fmt.Sprint("/", urls.Add(1))); w.Body.String() != "page" {
					missed.Add(1)
				}
				limited.CompareAndSwap(false, g.engine.Stats().Congested)
			})
			return missed.Load()
		}
		const usual, slow = 40 * time.Millisecond, 400 * time.Millisecond
		require.Zero(t, play(5*time.Second, usual, 300*time.Millisecond))
		play(15*time.Second, slow, 300*time.Millisecond)
		require.False(t, limited.Load())
		assert.Zero(t, play(5*time.Second, slow, slow+time.Millisecond), "no request waits for a turn")
		assert.False(t, limited.Load())
	})
}
