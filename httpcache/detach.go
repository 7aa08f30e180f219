package httpcache

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// detach returns a copy of r that shares no memory with it, strings included. Fiber
// and fasthttp hand out strings over buffers that the next request overwrites.
func detach(ctx context.Context, r *http.Request) *http.Request {
	bare := *r // so that Clone copies only the path values, which nothing else can
	bare.URL, bare.Header, bare.Trailer, bare.TransferEncoding, bare.Form, bare.PostForm, bare.MultipartForm = nil, nil, nil, nil, nil, nil, nil
	d := bare.Clone(ctx)
	d.Body, d.GetBody, d.ContentLength, d.Response = http.NoBody, nil, 0, nil
	copyContent(d, r)
	d.Cancel = nil //nolint:staticcheck // http.Client still sets it, and a load must outlive its client
	d.URL = detachURL(r.URL)
	d.Header, d.Form, d.PostForm = detachFields(r.Header), detachFields(r.Form), detachFields(r.PostForm)
	if d.Header == nil {
		d.Header = http.Header{}
	}
	cloneStrings(&d.Method, &d.Proto, &d.Host, &d.RemoteAddr, &d.RequestURI, &d.Pattern)
	for _, wildcard, more := strings.Cut(d.Pattern, "{"); more; _, wildcard, more = strings.Cut(wildcard, "{") {
		name := wildcard[:max(strings.IndexAny(wildcard, ".:}"), 0)]
		if value := d.PathValue(name); value != "" {
			d.SetPathValue(name, strings.Clone(value))
		}
	}
	return d
}

func detachURL(original *url.URL) *url.URL {
	u := *original
	cloneStrings(&u.Scheme, &u.Opaque, &u.Host, &u.Path, &u.RawPath, &u.RawQuery, &u.Fragment, &u.RawFragment)
	if password, ok := u.User.Password(); ok {
		u.User = url.UserPassword(strings.Clone(u.User.Username()), strings.Clone(password))
	} else if u.User != nil {
		u.User = url.User(strings.Clone(u.User.Username()))
	}
	return &u
}

// detachFields copies a header or a form, with all its text in one allocation.
func detachFields[M ~map[string][]string](fields M) M {
	if fields == nil {
		return nil
	}
	size, count := 0, 0
	for name, values := range fields {
		size, count = size+len(name), count+len(values)
		for _, value := range values {
			size += len(value)
		}
	}
	var text strings.Builder
	text.Grow(size)
	copied, space := make(M, len(fields)), make([]string, 0, count)
	for name, values := range fields {
		start := len(space)
		for _, value := range values {
			space = append(space, cloneInto(&text, value))
		}
		if values != nil { // nil tells net/http to leave a field out
			values = space[start:len(space):len(space)]
		}
		copied[cloneInto(&text, name)] = values
	}
	return copied
}

// cloneStrings copies strings into one allocation.
func cloneStrings(all ...*string) {
	size := 0
	for _, s := range all {
		size += len(*s)
	}
	var text strings.Builder
	text.Grow(size)
	for _, s := range all {
		*s = cloneInto(&text, *s)
	}
}

// cloneInto returns a copy of s in text, which has room for it.
func cloneInto(text *strings.Builder, s string) string {
	text.WriteString(s)
	return text.String()[text.Len()-len(s):]
}

// lentValues is a context that never ends, and has another's values until they are
// recalled. A load may outlive its client, whose context gin and Fiber then give to
// another request. Use it only through a context that can be cancelled, which hides the
// owner's cause.
type lentValues struct {
	context.Context

	mu    sync.RWMutex
	owner context.Context
}

func lend(ctx context.Context) *lentValues {
	return &lentValues{Context: context.Background(), owner: ctx}
}

func (l *lentValues) Value(key any) any {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.owner.Value(key)
}

func (l *lentValues) recall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.owner = l.Context
}
