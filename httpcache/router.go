package httpcache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

var (
	errHijacked  = errors.New("httpcache: the router took over the connection")
	errRetracted = errors.New("httpcache: the router reported an error after it had begun its response")
	errNoClient  = fmt.Errorf("httpcache: no client is waiting for this response: %w", http.ErrNotSupported)
)

var absentServer = new(http.Server)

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

// nextError is an error that a [Next] returned. It does not unwrap, so that nothing in
// it is taken for an error of the engine or of a transport.
type nextError struct{ err error }

func (e nextError) Error() string { return e.err.Error() }

// statusOf returns the status that an error from a [Next] stands for, or 0.
func statusOf(err error) int {
	type statusError interface {
		error
		StatusCode() int
	}
	if next, ok := errors.AsType[nextError](err); ok {
		err = next.err
	}
	if coded, ok := errors.AsType[statusError](err); ok {
		return coded.StatusCode()
	}
	return 0
}

// isOriginFailure is false for an error that is an answer, such as a router's 404.
func isOriginFailure(err error) bool {
	status := statusOf(err)
	return status == 0 || status >= http.StatusInternalServerError
}

// routerCall is a router as the origin of one request's loads. The router writes into a
// recorder. If the response is not to be stored, it then writes through that to the client.
type routerCall struct {
	next    Next
	logger  *slog.Logger
	running sync.WaitGroup
	latest  *recorder // written by the load, and read once it has delivered

	// mu is held for each use of client by the router before it is given the
	// client's writer. Serve calls dismiss before it writes anything but a streamed response.
	mu        sync.Mutex
	client    http.ResponseWriter // nil in a refresh, and after dismiss
	dismissed bool
	hijacked  bool
}

func (v *routerCall) ask(r *http.Request, to receiver) {
	if r.Context().Value(http.ServerContextKey) == nil {
		// Without it, ReverseProxy ends a body that broke off as if it were whole.
		r = r.WithContext(context.WithValue(r.Context(), http.ServerContextKey, absentServer))
	}
	if !v.admit() {
		to.end(errNoClient)
		return
	}
	defer v.running.Done()
	rec := &recorder{call: v, to: to, ctx: r.Context(), http10: isHTTP10(r), header: http.Header{}}
	rec.undecided.Add(1)
	v.latest = rec
	returned := false
	defer func() {
		switch {
		case rec.failure != nil:
			rec.end(nextError{rec.failure})
			return
		case returned:
			rec.end(rec.ctx.Err()) // a router may return in silence when its context ends
			return
		}
		rec.crash = &routerPanic{value: recover()}
		if rec.crash.value == nil {
			rec.crash.value = http.ErrAbortHandler
		}
		if !rec.crash.aborted() {
			v.logger.Error("httpcache: the router panicked", "panic", rec.crash.value, "stack", string(debug.Stack()))
		}
		rec.end(rec.crash)
	}()
	rec.failure = v.next(rec, r)
	returned = true
}

// admit counts a call of the router, unless it is too late for one:
//
//  1. A load starts, with its client's context values.
//  2. The client leaves. ServeHTTP finds no router running, and returns.
//  3. The load calls the router, with values that are now somebody else's.
func (v *routerCall) admit() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.dismissed {
		v.running.Add(1)
	}
	return !v.dismissed
}

// dismiss takes the client away from the router.
func (v *routerCall) dismiss() (hijacked bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.client, v.dismissed = nil, true
	return v.hijacked
}

// withClient calls use, unless there is no client.
func (v *routerCall) withClient(use func(http.ResponseWriter) error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.client == nil {
		return errNoClient
	}
	return use(v.client)
}

// stream sends the client a response that is not stored, and lets the router write the
// rest of it. It returns what the router does.
func (v *routerCall) stream(a *answer) error {
	defer a.direct.Close()
	w, rec := v.client, v.latest
	h := w.Header()
	_ = v.withClient(func(http.ResponseWriter) error {
		if !v.hijacked {
			for name, values := range a.origin.Header {
				rfc.Merge(h, name, values)
			}
			h.Add("Cache-Status", a.cacheStatus())
			w.WriteHeader(a.origin.StatusCode)
		}
		return nil
	})
	rec.decide(w)

	v.running.Wait()
	if rec.crash != nil {
		panic(rec.crash.value)
	}
	for name := range rfc.Members(a.origin.Header["Trailer"]) {
		h[http.CanonicalHeaderKey(name)] = rec.header.Values(name)
	}
	for name, values := range rec.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			h[name] = values
		}
	}
	return rec.failure
}
