package httpcache

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// A read may have a body: QUERY does (RFC 10008), and so does a POST under the rules
// read_only and graphql. The body is read before the lookup, its hash goes into the key,
// and each request to the origin gets the same bytes again.

const (
	methodQuery = "QUERY"

	// maxContent is the largest body of a read. A longer one is passed to the origin.
	maxContent = 64 << 10
	// freeContent costs no more than the connection's own buffer, and is not counted:
	// slow uploads must not keep ordinary queries out of the cache.
	freeContent = 4 << 10
	// contentBudget bounds the rest, over all requests in progress.
	contentBudget = 32 << 20
)

// contentFields say what a body means, or which operation it is for. APIs also choose a
// format by Accept, and Apollo refuses a request that lacks its two, with no Vary.
// A key holds their positions, so add only at the end.
var contentFields = []string{
	"Content-Type", "Content-Encoding", "Content-Language", "Content-Location", "Content-Range", "Accept",
	"Soapaction", "X-Amz-Target", "Next-Action", "Grpc-Encoding", "Apollo-Require-Preflight", "X-Apollo-Operation-Name",
}

var overrideFields = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// readsByContent reports whether r is a read that has a body, as far as its header tells.
func (ru *rule) readsByContent(r *http.Request) bool {
	if r.Method != http.MethodPost {
		return r.Method == methodQuery
	}
	return (ru.ReadOnly || ru.GraphQL) && !strings.Contains("&"+r.URL.RawQuery, "&_method=") &&
		!slices.ContainsFunc(overrideFields, func(name string) bool { return len(r.Header[name]) > 0 })
}

// overridesMethod reports whether a form or JSON has the field by which Rails, Laravel
// and others let a POST stand for another method.
func overridesMethod(content []byte) bool {
	return bytes.HasPrefix(content, []byte("_method=")) ||
		bytes.Contains(content, []byte("&_method=")) || bytes.Contains(content, []byte(`"_method"`))
}

// holdContent reads the body of q.forward, and replaces that with a request whose body
// can be read again. It returns the reason if the request must bypass the cache.
func (q *lookup) holdContent() Reason {
	r := q.forward
	switch {
	case r.ContentLength > maxContent:
		return reasonRequestTooLarge
	case len(r.PostForm) > 0 || r.MultipartForm != nil, // outer middleware has read it
		strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"): // it may end only after the response has begun
		return reasonRequestBody
	case r.Body == nil || r.Body == http.NoBody:
		return ""
	}
	body := r.Body
	if q.base != nil && r.GetBody == nil && r.Context().Value(http.ServerContextKey) == nil {
		// A server ends the read when its client leaves. A program's own pipe does not.
		defer context.AfterFunc(r.Context(), func() { _ = body.Close() })()
	}
	content, why, err := q.readContent(body, r.ContentLength)
	q.forward = r.WithContext(r.Context())
	if why == "" && (r.ContentLength > 0 && r.ContentLength != int64(len(content)) || len(r.Trailer) > 0) {
		why = reasonRequestBody
	}
	if why != "" {
		q.forward.Body = &resumedBody{start: content, err: err, ReadCloser: body}
		return why
	}
	_ = body.Close()
	q.content, q.forward.Body = content, newHeldBody(content)
	if q.rule.ReadOnly && r.Method == http.MethodPost && overridesMethod(content) {
		q.byContent = false
		return reasonMethod
	}
	return ""
}

// readContent reads body to its end, unless it returns a reason. Memory is taken as the
// bytes arrive, and not as the request declares them.
func (q *lookup) readContent(body io.Reader, declared int64) (content []byte, why Reason, err error) {
	size := freeContent
	if declared > 0 {
		size = min(size, int(declared)+1) // one more, for the read that finds the end
	}
	content = make([]byte, 0, size)
	for {
		var n int
		n, err = body.Read(content[len(content):cap(content)])
		content = content[:len(content)+n]
		switch {
		case len(content) > maxContent:
			return content, reasonRequestTooLarge, err
		case errors.Is(err, io.EOF):
			return content, "", err
		case err != nil:
			return content, reasonRequestBody, err
		case len(content) == cap(content):
			size = min(2*len(content), maxContent+1)
			if !q.reserveContent(int64(size - len(content))) {
				return content, reasonNoRoom, nil
			}
			content = append(make([]byte, 0, size), content...)
		}
	}
}

func (q *lookup) reserveContent(n int64) bool {
	if q.cache.contentBytes.Add(n) > contentBudget {
		q.cache.contentBytes.Add(-n)
		return false
	}
	q.reserved += n
	return true
}

// appendContent appends a hash of the method, the body and the fields that describe it.
func (q *lookup) appendContent(b []byte) []byte {
	start := len(b)
	if q.byContent {
		sum := sha256.Sum256(q.content)
		b = appendPart(append(b, sum[:]...), q.request.Method)
	}
	b = append(b, '|')
	for i, name := range contentFields {
		for _, line := range q.request.Header[name] {
			b = appendPart(append(b, byte(i)), line)
		}
	}
	sum := sha256.Sum256(b[start:])
	return append(append(b[:start], 'b'), sum[:]...)
}

// heldBody is the whole body of a read. Its bytes never change, so copies share them.
type heldBody struct {
	bytes.Reader
	content []byte
}

func newHeldBody(content []byte) *heldBody {
	b := &heldBody{content: content}
	b.Reset(content)
	return b
}

func (*heldBody) Close() error { return nil }

// copyContent gives to, which is a copy of from, a reader of its own for a held body.
// They may be the same request.
func copyContent(to, from *http.Request) {
	if held, ok := from.Body.(*heldBody); ok && len(held.content) > 0 {
		to.Body, to.ContentLength = newHeldBody(held.content), int64(len(held.content))
		to.GetBody = func() (io.ReadCloser, error) { return newHeldBody(held.content), nil }
	}
}

// resumedBody is a body of which the cache has read the start.
type resumedBody struct {
	start []byte
	err   error // what ended that read, if the body did
	io.ReadCloser
}

func (b *resumedBody) Read(p []byte) (int, error) {
	switch {
	case len(b.start) > 0:
		n := copy(p, b.start)
		b.start = b.start[n:]
		return n, nil
	case b.err != nil:
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}

// bodyRefusal returns why a whole body must not be stored, or "". declared is the length
// that its header gave, or -1.
func (t *traits) bodyRefusal(h http.Header, body []byte, declared int64) Reason {
	switch {
	case t.graphQL && !succeeded(h, body):
		return reasonGraphQLErrors
	case t.mayHidePanic && declared < 0 && rfc.IsUnfinished(h, body):
		return reasonUnfinished
	}
	return ""
}
