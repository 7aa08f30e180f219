package httpcache

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// Handler is a cache in front of a router.
type Handler struct {
	*Cache
	route Route
}

// NewHandler returns a cache in front of router.
//
// Wrap a whole router, inside any authentication that must run on every
// request. A refresh calls router after the request that set it off has ended,
// and chi, gin and echo have by then given that request's state to another: a
// cache installed with Use would store one URL's page under another's key.
func NewHandler(router http.Handler, options Options) (*Handler, error) {
	if router == nil {
		return nil, errors.New("httpcache: the router is nil")
	}
	cache, err := New(options)
	if err != nil {
		return nil, err
	}
	next := func(w http.ResponseWriter, r *http.Request) error {
		router.ServeHTTP(w, r)
		return nil
	}
	return &Handler{Cache: cache, route: Route{Next: next, isRouter: true}}, nil
}

// ServeHTTP answers r from the cache or the router.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = h.serve(w, r, &h.route) // only Next's errors are returned, and this one has none
}

// Serve answers r from the cache or from route.Next, and returns only after Next has.
//
// It returns the error that Next returned for this request, unless a stale response
// stood in. If Next had begun no response, nothing has been written but Cache-Status.
// When a shared body breaks off, Serve panics with [http.ErrAbortHandler].
func (c *Cache) Serve(w http.ResponseWriter, r *http.Request, route Route) error {
	if route.Next == nil {
		return errors.New("httpcache: Route.Next is nil")
	}
	if route.Bypass.number() < 0 {
		return fmt.Errorf("httpcache: Route.Bypass is %q, which is not one of the package's reasons", route.Bypass)
	}
	return c.serve(w, r, &route)
}

func (c *Cache) serve(w http.ResponseWriter, r *http.Request, route *Route) error {
	q := c.newLookup()
	q.route, q.writer = *route, w
	defer q.finishServing(r)
	h, a := w.Header(), &q.answer
	q.resolve(r, h)

	switch {
	case a.direct != nil:
		return q.router.stream(a)
	case a.body != nil:
		q.writeArriving(h)
		return nil
	case q.router != nil && q.router.dismiss():
		return nil // the router has taken over the connection
	case a.response != nil:
		q.writeWhole(h)
		return nil
	case a.err != nil:
		return q.writeError(h)
	}
	if q.router != nil {
		q.router.running.Wait()
	}
	return q.passToNext()
}

func (q *pooledLookup) finishServing(r *http.Request) {
	if q.answer.pinned {
		q.cache.memory.unpin(q.answer.response)
	}
	if q.router != nil {
		// The router has r's context values, which may be recycled on return.
		q.router.dismiss()
		q.router.running.Wait()
		if q.values != nil {
			q.values.recall()
		}
	}
	q.finish(r)
}

func (q *lookup) writeWhole(h http.Header) {
	w, a := q.writer, &q.answer
	status, part := a.render(h, nil, q.request, &q.traits)
	body := a.response.body[part.Start:part.End]
	if len(body) != len(a.response.body) && status != http.StatusNotModified && isUntyped(h) {
		// net/http would guess from the part, or not at all.
		h.Set("Content-Type", http.DetectContentType(a.response.body))
	}
	w.WriteHeader(status)
	if len(body) > 0 {
		_, _ = w.Write(body) // fails only if the client has gone
	}
	if q.router != nil && a.own == nil {
		flushClient(w) // it stands in for a router that may hang
	}
}

func isUntyped(h http.Header) bool {
	_, typed := h["Content-Type"]
	return !typed && h.Get("Content-Encoding") == ""
}

func flushClient(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

// writeArriving sends a body as the origin does.
func (q *lookup) writeArriving(h http.Header) {
	w, body := q.writer, q.answer.body
	defer body.Close()
	status, part := q.answer.render(h, nil, q.request, &q.traits)
	if part.End >= 0 {
		body.limitTo(part)
	}
	if status == http.StatusPartialContent && isUntyped(h) {
		h["Content-Type"] = nil // net/http would guess from the part
	}
	w.WriteHeader(status)

	buffer := copyBuffers.Get().(*[readStep]byte)
	defer copyBuffers.Put(buffer)
	for {
		if !body.ready() {
			flushClient(w)
		}
		n, err := body.Read(buffer[:])
		if n > 0 {
			if _, err := w.Write(buffer[:n]); err != nil {
				return // the client has gone
			}
		}
		if isEOF(err) {
			if part.End >= 0 {
				flushClient(w) // the router may go on, and Serve must wait for it
			}
			return
		}
		if err != nil {
			q.abort(err)
		}
	}
}

// abort breaks off a response that has begun.
func (q *lookup) abort(err error) {
	// Recovery middleware would end the body as if it were whole. This makes that write fail.
	_ = http.NewResponseController(q.writer).SetWriteDeadline(time.Unix(1, 0))
	if crash, ok := errors.AsType[*routerPanic](err); ok && q.answer.own != nil {
		panic(crash.value)
	}
	panic(http.ErrAbortHandler)
}

// canAbort reports whether r's server is known to survive a handler's panic, as
// net/http's and quic-go's do. Behind others, such as Fiber's, a body is streamed only
// if the router flushes it.
func canAbort(r *http.Request) bool {
	return r.Context().Value(http.ServerContextKey) != nil || r.ProtoMajor > 1
}

// writeError answers a request that got no response. The answer is complete
// when it returns, since Serve may yet have to wait for the router.
func (q *lookup) writeError(h http.Header) error {
	w, r, err := q.writer, q.request, q.answer.err
	if crash, ok := errors.AsType[*routerPanic](err); ok && !crash.aborted() {
		panic(crash.value) // for the server, or recovery middleware, as without a cache
	}
	h.Add("Cache-Status", q.answer.cacheStatus())
	if next, ok := errors.AsType[nextError](err); ok {
		return next.err
	}
	status := http.StatusBadGateway
	if r.Context().Err() != nil {
		status = http.StatusGatewayTimeout
		if r.ProtoMajor == 1 {
			h.Set("Connection", "close")
		}
	}
	h.Set("Content-Length", "0")
	w.WriteHeader(status)
	flushClient(w)
	return nil
}
