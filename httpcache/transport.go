package httpcache

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
)

// Transport is a caching [http.RoundTripper], for an [http.Client] or an
// [net/http/httputil.ReverseProxy].
type Transport struct {
	*Cache
	base http.RoundTripper
}

// NewTransport returns a cache in front of base, or of [http.DefaultTransport]
// if base is nil. Credentials must be on a request before it gets here: the
// cache cannot see those that base adds.
func NewTransport(base http.RoundTripper, options Options) (*Transport, error) {
	if base == nil {
		base = http.DefaultTransport
	}
	cache, err := newCache(options, base)
	if err != nil {
		return nil, err
	}
	return &Transport{Cache: cache, base: base}, nil
}

// RoundTrip answers r from the cache or the origin.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL == nil || r.Header == nil {
		return t.base.RoundTrip(r) // which names the fault
	}
	if !isRead(r) {
		return t.pass(r, statusMethod)
	}
	if r.Body != nil && r.Body != http.NoBody {
		return t.pass(r, statusBypass)
	}
	seen := r
	if !isCanonical(r.Header) {
		seen = r.WithContext(r.Context())
		seen.Header = canonical(r.Header)
	}

	var q lookup
	var lent *lentValues
	q.resolve(t.Cache, seen, func() (http.RoundTripper, context.Context) {
		if lent == nil {
			lent = lend(r.Context())
		}
		return t.base, lent
	})
	a := &q.answer
	if lent != nil && a.stream == nil {
		// A load may go on, and a gin.Context will belong to somebody else's request.
		lent.recall()
	}
	switch {
	case a.err != nil:
		return nil, a.err
	case a.response != nil:
		return a.httpResponse(r, seen, &q.traits), nil
	case a.stream != nil:
		resp := *a.stream.Response
		resp.Request, resp.Body = r, &trailing{stream: a.stream, outer: &resp}
		resp.Header.Add("Cache-Status", a.status)
		return &resp, nil
	}
	return t.pass(r, a.status)
}

// CloseIdleConnections passes on [http.Client.CloseIdleConnections].
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) pass(r *http.Request, status string) (*http.Response, error) {
	write := writeOf(r)
	resp, err := t.base.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	normalize(resp)
	t.invalidate(r.Context(), write.outdated(resp.StatusCode, resp.Header))
	resp.Header.Add("Cache-Status", status)
	return resp, nil
}

// packed is a response with its body and its header's values, in one allocation.
type packed struct {
	response http.Response
	body     memoryBody
	values   [12]string
}

type memoryBody struct{ bytes.Reader }

func (*memoryBody) Close() error { return nil }

func (a *answer) httpResponse(r, seen *http.Request, t *traits) *http.Response {
	p, h := new(packed), make(http.Header, len(a.response.fields)+2)
	status, body := a.render(h, p.values[:0], seen, t)
	resp := &p.response
	resp.Status, resp.StatusCode = "200 OK", status
	resp.Proto, resp.ProtoMajor, resp.ProtoMinor = "HTTP/1.1", 1, 1
	resp.Header, resp.Body, resp.ContentLength, resp.Request = h, http.NoBody, int64(len(body)), r
	if status != http.StatusOK {
		resp.Status = strconv.Itoa(status) + " " + http.StatusText(status)
	}
	if len(body) > 0 {
		p.body.Reset(body)
		resp.Body = &p.body
	}
	if r.Method == http.MethodHead {
		resp.ContentLength = declaredLength(h)
	}
	return resp
}

// declaredLength returns Content-Length, or -1.
func declaredLength(h http.Header) int64 {
	if n, err := strconv.ParseInt(h.Get("Content-Length"), 10, 64); err == nil && n >= 0 {
		return n
	}
	return -1
}

// trailing is the body of a copy of a stream's response. It passes on the
// trailers, which net/http gives to the original.
type trailing struct {
	*stream
	outer *http.Response
}

func (t *trailing) Read(p []byte) (int, error) {
	n, err := t.stream.Read(p)
	if errors.Is(err, io.EOF) {
		t.outer.Trailer = t.Trailer
	}
	return n, err
}
