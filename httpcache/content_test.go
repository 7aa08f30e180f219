package httpcache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// send makes a request with a body. Its length is known only if it is a *strings.Reader.
func (g *rig) send(method, path string, body io.Reader, pairs ...string) reply {
	r, err := http.NewRequestWithContext(g.t.Context(), method, g.url+path, body)
	if err != nil {
		return reply{err: err}
	}
	r.Header, r.Host = header(pairs...), "shop.example"
	resp, err := g.client.Do(r)
	if !assert.NoError(g.t, err) {
		return reply{err: err}
	}
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(got), err}
}

func (g gateway) send(route Route, method string, body io.Reader, pairs ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "/", body), httptest.NewRecorder()
	r.Header = header(pairs...)
	assert.NoError(g.t, g.Serve(w, r, route))
	return w
}

func chunked(body string) io.Reader { return struct{ io.Reader }{strings.NewReader(body)} }

// mirror answers with the request's method and body.
func mirror(pairs ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			body = fmt.Append(body, ": ", err)
		}
		respond(w, r.Method+" "+string(body), pairs...)
	}
}

var readOnly = Options{Rules: []Rule{{Path: "/search", ReadOnly: true}}}

func TestReadIsCachedByItsBody(t *testing.T) {
	everywhere(t, readOnly, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(mirror(cc, minute, "Vary", "Accept-Language"))
		bodies := []string{"", "a", "a ", "\x00\xff\r\n", strings.Repeat("x", freeContent), strings.Repeat("x", maxContent)}
		g.get("/search")
		for _, method := range []string{http.MethodPost, methodQuery} {
			for _, body := range bodies {
				assert.Equal(t, method+" "+body, g.send(method, "/search", chunked(body)).body)
				again := g.send(method, "/search", strings.NewReader(body))
				assert.Equal(t, method+" "+body, again.body)
				assert.Contains(t, again.cacheStatus(), "hit")
			}
		}
		assert.True(t, g.isHit("/search"), "a read purges nothing")
		for _, name := range []string{"Content-Type", "Content-Encoding", "Accept", "SOAPAction", "X-Amz-Target", "Cookie"} {
			assert.NotContains(t, g.send(methodQuery, "/search", chunked("a"), name, "b").cacheStatus(), "hit", name)
		}
		g.do(http.MethodDelete, "/search")
		assert.NotContains(t, g.send(methodQuery, "/search", chunked("a")).cacheStatus(), "hit", "a write purges them all")

		g.send(methodQuery, "/other", chunked("a"))
		assert.Contains(t, g.send(methodQuery, "/other", chunked("a")).cacheStatus(), "hit", "QUERY needs no rule")
		assert.Equal(t, "XFetch; fwd=method", g.send(http.MethodPost, "/other", chunked("a")).cacheStatus())
		assert.Zero(t, g.contentBytes.Load())
	})
}

func TestPostThatStandsForAnotherMethodIsAWrite(t *testing.T) {
	g := newRig(t, aroundRouter, readOnly, mirror(cc, minute), nil)
	for _, c := range [][]string{
		{"", "a", "X-HTTP-Method-Override", "DELETE"}, {"?_method=DELETE", "a"}, {"", "a=b&_method=DELETE"}, {"", `{"_method":"PUT"}`},
	} {
		g.get("/search" + c[0])
		got := g.send(http.MethodPost, "/search"+c[0], chunked(c[1]), c[2:]...)
		assert.Equal(t, []string{"POST " + c[1], "XFetch; fwd=method"}, []string{got.body, got.cacheStatus()})
		assert.False(t, g.isHit("/search"+c[0]), c)
	}
	assert.Contains(t, g.send(http.MethodPost, "/search", chunked("payment_method=card")).cacheStatus(), "stored")
}

func TestBodyPastTheLimitPassesWhole(t *testing.T) {
	everywhere(t, readOnly, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(mirror(cc, minute))
		g.get("/search")
		for _, size := range []int{maxContent + 1, 5 * maxContent} {
			body := strings.Repeat("0123456", size)[:size]
			for _, reader := range []io.Reader{chunked(body), strings.NewReader(body)} {
				got := g.send(http.MethodPost, "/search", reader)
				assert.True(t, got.body == "POST "+body, size)
				assert.Equal(t, "XFetch; fwd=bypass; detail=request-too-large", got.cacheStatus())
			}
		}
		assert.True(t, g.isHit("/search"), "it is still a read")
	})
}

func TestBodyThatCannotBeReadReachesTheOriginAsItIs(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		route := routeTo(mirror(cc, minute))
		g.send(route, methodQuery, chunked("half"))
		broken := io.MultiReader(chunked("half"), iotest.ErrReader(errors.New("reset")))
		assert.Equal(t, "QUERY half: reset", g.send(route, methodQuery, broken).Body.String())

		r, w := httptest.NewRequest(methodQuery, "/", strings.NewReader("half")), httptest.NewRecorder()
		_, _ = io.Copy(io.Discard, r.Body) // as outer middleware might
		require.NoError(t, g.Serve(w, r, route))
		assert.Contains(t, w.Header().Get("Cache-Status"), "detail=request-body")
	})
}

func TestSlowUploadsHoldBoundedMemory(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		const uploads = 2 * contentBudget / maxContent
		start, rest := bytes.Repeat([]byte("x"), maxContent-1), make(chan struct{})
		var passed atomic.Int64
		route := routeTo(func(w http.ResponseWriter, r *http.Request) {
			passed.Add(1)
			n, _ := io.Copy(io.Discard, r.Body)
			respond(w, fmt.Sprint(n), cc, minute)
		})
		var clients sync.WaitGroup
		for range uploads {
			clients.Go(func() {
				body := io.MultiReader(bytes.NewReader(start), readerFunc(func([]byte) (int, error) { <-rest; return 0, io.EOF }))
				assert.Equal(t, fmt.Sprint(len(start)), g.send(route, methodQuery, body).Body.String())
			})
		}
		synctest.Wait()
		assert.LessOrEqual(t, g.contentBytes.Load(), int64(contentBudget))
		assert.Greater(t, passed.Load(), int64(uploads/3), "those with no room stream to the origin")
		assert.Contains(t, g.send(route, methodQuery, chunked("small")).Header().Get("Cache-Status"), "stored")
		close(rest)
		clients.Wait()
		assert.Zero(t, g.contentBytes.Load())
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestTransportStopsReadingABodyWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport, err := NewTransport(roundTripFunc(func(r *http.Request) (*http.Response, error) { return nil, r.Context().Err() }), Options{})
		require.NoError(t, err)
		defer transport.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		body, _ := io.Pipe()
		r, err := http.NewRequestWithContext(ctx, methodQuery, "http://origin.test/", body)
		require.NoError(t, err)
		_, err = transport.RoundTrip(r) //nolint:bodyclose // there is none
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestRefreshOfAReadSendsItsBodyAgain(t *testing.T) {
	body := strings.Repeat("x", 30<<10)
	for _, method := range []string{http.MethodPost, methodQuery} {
		inBubble(t, Options{Rules: []Rule{{ReadOnly: true}}}, func(t *testing.T, g gateway) {
			var conditional atomic.Bool
			route := routeTo(func(w http.ResponseWriter, r *http.Request) {
				got, _ := io.ReadAll(r.Body)
				assert.True(t, r.Method == method && string(got) == body && r.ContentLength == int64(len(body)))
				conditional.Store(r.Header.Get("If-None-Match") != "")
				time.Sleep(50 * time.Millisecond)
				respond(w, "found", cc, minute, "ETag", `"a"`)
			})
			var misses int
			var most int64
			for range 600 / 7 {
				if !strings.Contains(g.send(route, method, chunked(body)).Header().Get("Cache-Status"), "hit") {
					misses++
				}
				most = max(most, g.Stats().Bytes)
				time.Sleep(7 * time.Second)
			}
			assert.LessOrEqual(t, misses, 2)
			assert.Greater(t, most, int64(len(body)), "a booked refresh's body counts against MaxBytes")
			assert.Equal(t, method == methodQuery, conditional.Load(), "to a POST, a condition would bring 412")
		})
	}
}

func TestOnlyTheHashOfABodyIsKept(t *testing.T) {
	g := newRig(t, aroundRouter, Options{Rules: perUser}, counting(cc, minute), nil)
	g.send(methodQuery, "/", chunked("hunter2"), "Authorization", "hunter2")
	var saved bytes.Buffer
	require.NoError(t, g.Save(&saved))
	assert.Contains(t, saved.String(), "shop.example")
	assert.NotContains(t, saved.String(), "hunter2")
}
