package httpcache

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"runtime"
	"strconv"
	"sync"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// Transport is a caching [http.RoundTripper], for an [http.Client] or an
// [net/http/httputil.ReverseProxy].
type Transport struct {
	*Cache
	base baseTransport
}

// NewTransport returns a cache in front of base, or of [http.DefaultTransport]
// if base is nil. Put credentials on a request before it gets here. The cache
// learns of those that base adds only from the response, and then stores it only if it is public.
func NewTransport(base http.RoundTripper, options Options) (*Transport, error) {
	if base == nil {
		base = http.DefaultTransport
	}
	cache, err := New(options)
	if err != nil {
		return nil, err
	}
	return &Transport{Cache: cache, base: baseTransport{base}}, nil
}

// hasCredentials is for the request that a base transport says it sent.
func (c *Cache) hasCredentials(r *http.Request, ru *rule) bool {
	var t traits
	if r.URL != nil && !c.inspect(&t, r, ru) {
		c.inspect(&t, &http.Request{URL: r.URL, Header: rfc.Canonical(r.Header)}, ru)
	}
	return t.credentials
}

// RoundTrip answers r from the cache or the origin.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL == nil || r.Header == nil {
		return t.base.RoundTrip(r) // which names the fault
	}
	q := t.newLookup()
	q.base = &t.base
	defer q.finish(r)
	q.resolve(r, nil)
	a := &q.answer
	if q.values != nil && a.direct == nil {
		q.values.recall()
	}
	if a.Outcome == OutcomeError && q.forward.Body != nil {
		_ = q.forward.Body.Close() // as a RoundTripper must
	}
	switch {
	case a.err != nil:
		return nil, a.err
	case a.response != nil:
		return q.httpResponse(r), nil
	case a.direct != nil:
		resp := *a.origin
		resp.Request, resp.Body = r, &trailing{directBody: a.direct, inner: a.origin, outer: &resp}
		resp.Header.Add("Cache-Status", a.cacheStatus())
		if r.Method == http.MethodHead {
			_ = resp.Body.Close()
			resp.Body = http.NoBody
		}
		return &resp, nil
	}
	return q.passToBase(r)
}

// CloseIdleConnections passes on [http.Client.CloseIdleConnections].
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base.RoundTripper.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (q *lookup) passToBase(r *http.Request) (*http.Response, error) {
	write, began := q.write(), q.cache.now()
	resp, err := q.base.RoundTrip(q.forward)
	if err != nil {
		q.notePass(began, 0, err)
		return nil, err
	}
	q.notePass(began, resp.StatusCode, nil)
	normalize(resp)
	q.cache.invalidate(r.Context(), write.outdated(resp.StatusCode, resp.Header))
	resp.Header.Add("Cache-Status", q.answer.cacheStatus())
	if q.forward != r {
		resp.Request = r
	}
	return resp, nil
}

// packed is a response with its body and its header's values, in one allocation.
type packed struct {
	response http.Response
	body     memoryBody
	values   [8]string
}

type memoryBody struct{ bytes.Reader }

func (*memoryBody) Close() error { return nil }

func (q *lookup) httpResponse(r *http.Request) *http.Response {
	a := &q.answer
	p, h := new(packed), make(http.Header, len(a.response.fields)+2)
	status, part := a.render(h, p.values[:0], q.request, &q.traits)
	resp := &p.response
	resp.Status, resp.StatusCode = "200 OK", status
	resp.Proto, resp.ProtoMajor, resp.ProtoMinor = "HTTP/1.1", 1, 1
	resp.Header, resp.Body, resp.ContentLength, resp.Request = h, http.NoBody, part.End-part.Start, r
	if status != http.StatusOK {
		resp.Status = strconv.Itoa(status) + " " + http.StatusText(status)
	}
	if r.Method == http.MethodHead {
		resp.ContentLength = rfc.WholeLength(http.StatusOK, h)
	}
	if o := a.origin; o != nil {
		resp.TLS, resp.Uncompressed = o.TLS, o.Uncompressed
		if o.ProtoMajor > 0 {
			resp.Proto, resp.ProtoMajor, resp.ProtoMinor = o.Proto, o.ProtoMajor, o.ProtoMinor
		}
	}

	switch {
	case a.body != nil && part.End == part.Start:
		a.body.limitTo(part)
		_ = a.body.Close()
	case a.body != nil:
		resp.Body = newArrivingBody(a.body, part)
	case a.pinned && len(a.response.body) > freeBytes:
		resp.Body = newPinnedBody(&q.cache.memory, a.response, part)
	case part.End > part.Start:
		p.body.Reset(a.response.body[part.Start:part.End])
		resp.Body = &p.body
	}
	return resp
}

// arrivingBody is a reader that is closed when its request's context ends.
type arrivingBody struct {
	*reader
	unwatch func() bool
}

func newArrivingBody(r *reader, part rfc.ByteRange) io.ReadCloser {
	if part.End >= 0 {
		r.limitTo(part)
	}
	b := &arrivingBody{r, context.AfterFunc(r.ctx, func() { _ = r.Close() })}
	// As for a pinnedBody. But a cleanup runs outside a bubble, where its channels must not be touched.
	if !clock.InBubble() {
		runtime.AddCleanup(b, func(r *reader) { _ = r.Close() }, r)
	}
	return b
}

func (b *arrivingBody) Read(p []byte) (int, error) {
	defer runtime.KeepAlive(b)
	return b.reader.Read(p)
}

func (b *arrivingBody) Close() error {
	b.unwatch()
	return b.reader.Close()
}

// pinnedBody is a large stored body, which counts against the budget until it is closed.
type pinnedBody struct {
	bytes.Reader
	unpin func()
}

func newPinnedBody(memory *budget, s *response, part rfc.ByteRange) io.ReadCloser {
	b := &pinnedBody{unpin: sync.OnceFunc(func() { memory.unpin(s) })}
	b.Reset(s.body[part.Start:part.End])
	// A body that is never closed must not shrink the budget for good.
	runtime.AddCleanup(b, func(unpin func()) { unpin() }, b.unpin)
	return b
}

func (b *pinnedBody) Close() error {
	b.unpin()
	return nil
}

// trailing is the body of a copy of a response. It passes on the trailers, which
// net/http gives to the original.
type trailing struct {
	*directBody
	inner, outer *http.Response
}

func (t *trailing) Read(p []byte) (int, error) {
	n, err := t.directBody.Read(p)
	if isEOF(err) {
		t.outer.Trailer = t.inner.Trailer
	}
	return n, err
}
