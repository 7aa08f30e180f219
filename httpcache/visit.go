package httpcache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
)

var (
	errHijacked  = errors.New("httpcache: the router took over the connection")
	errRetracted = errors.New("httpcache: the router reported an error after it had begun its response")
	errNoClient  = fmt.Errorf("httpcache: no client is waiting for this response: %w", http.ErrNotSupported)
	// errDirect tells a recorder, through its pipe, to write to the client from now on.
	errDirect = errors.New("httpcache: streaming")
)

// routerPanic is a router's panic, or its call of runtime.Goexit.
type routerPanic struct{ value any }

func (p *routerPanic) Error() string {
	if p.aborted() {
		return "httpcache: the router broke off its response"
	}
	return "httpcache: the router panicked"
}

func (p *routerPanic) aborted() bool {
	err, _ := p.value.(error)
	return errors.Is(err, http.ErrAbortHandler)
}

// visit makes a router look like a transport to a load, so that one set of
// rules serves both. The router runs on a goroutine of its own and writes into
// a pipe. If the response is not to be stored, the pipe is taken out again and
// the router writes to the client.
type visit struct {
	handler *Handler
	running sync.WaitGroup
	latest  *recorder // written by the load, and read once it has finished

	// mu is held for each use of client by the router before the pipe is taken
	// out. ServeHTTP calls dismiss before it writes anything else.
	mu        sync.Mutex
	client    http.ResponseWriter // nil in a refresh, and after dismiss
	dismissed bool
	hijacked  bool
}

// refresher is the router as the origin of background refreshes.
type refresher struct{ handler *Handler }

func (f refresher) RoundTrip(r *http.Request) (*http.Response, error) {
	return (&visit{handler: f.handler}).RoundTrip(r)
}

// RoundTrip starts the router, and returns once it has written its header.
func (v *visit) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Context().Value(http.ServerContextKey) == nil {
		// Without it, ReverseProxy ends a body that broke off as if it were whole.
		r = r.WithContext(context.WithValue(r.Context(), http.ServerContextKey, new(http.Server)))
	}
	if !v.admit() {
		return nil, errNoClient
	}
	rec := &recorder{visit: v, ctx: r.Context(), header: http.Header{}, ready: make(chan struct{}), ended: make(chan struct{})}
	rec.source, rec.sink = io.Pipe()
	// A router that hangs and ignores its context must not hold the load's buffer.
	rec.unwatch = context.AfterFunc(rec.ctx, func() { _ = rec.sink.CloseWithError(rec.ctx.Err()) })
	v.latest = rec
	go v.run(rec, r)
	select {
	case <-rec.ready:
	case <-rec.ctx.Done():
		return nil, rec.ctx.Err()
	}
	if rec.response == nil {
		return nil, rec.err
	}
	return rec.response, nil
}

func (v *visit) run(rec *recorder, r *http.Request) {
	defer v.running.Done()
	defer close(rec.ended)
	returned := false
	defer func() {
		if returned {
			// A router may return in silence when its context ends.
			rec.end(rec.ctx.Err())
			return
		}
		rec.crash = &routerPanic{value: recover()}
		if rec.crash.value == nil {
			rec.crash.value = http.ErrAbortHandler
		}
		if !rec.crash.aborted() {
			v.handler.options.Logger.Error("httpcache: the router panicked", "panic", rec.crash.value, "stack", string(debug.Stack()))
		}
		rec.end(rec.crash)
	}()
	v.handler.router.ServeHTTP(rec, r)
	returned = true
}

// admit counts a call of the router, unless it is too late for one:
//
//  1. A load starts, with its client's context values.
//  2. The client leaves. ServeHTTP finds no router running, and returns.
//  3. The load calls the router, with values that are now somebody else's.
func (v *visit) admit() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.dismissed {
		v.running.Add(1)
	}
	return !v.dismissed
}

// dismiss takes the client away from the router.
func (v *visit) dismiss() (hijacked bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.client, v.dismissed = nil, true
	return v.hijacked
}

// withClient calls use, unless there is no client.
func (v *visit) withClient(use func(http.ResponseWriter) error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.client == nil {
		return errNoClient
	}
	return use(v.client)
}

// stream sends the client what the router has written, and lets it write the rest.
func (v *visit) stream(a *answer) {
	defer a.stream.Close()
	w, rec := v.client, v.latest
	rec.unwatch()
	h := w.Header()
	_ = v.withClient(func(http.ResponseWriter) error {
		if !v.hijacked {
			a.writeHead(w)
		}
		return nil
	})
	rec.direct = w
	_ = rec.source.CloseWithError(errDirect)

	<-rec.ended
	if rec.crash != nil {
		panic(rec.crash.value)
	}
	for name := range members(a.stream.Header["Trailer"]) {
		h[http.CanonicalHeaderKey(name)] = rec.header.Values(name)
	}
	for name, values := range rec.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			h[name] = values
		}
	}
}

// writeHead writes as much of a's stream as the load has read.
func (a *answer) writeHead(w http.ResponseWriter) {
	for name, values := range a.stream.Header {
		mergeField(w.Header(), name, values)
	}
	w.Header().Add("Cache-Status", a.status)
	w.WriteHeader(a.stream.StatusCode)
	head := &a.stream.head
	if len(head.data) > 0 {
		_, _ = w.Write(head.data) // if it fails, so does the router's next write
		_ = http.NewResponseController(w).Flush()
	}
	head.data = nil
	head.free()
}
