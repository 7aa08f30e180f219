package httpcache

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// response is a value in the cache: a complete response, or else an index.
// It is immutable but for stamp.
type response struct {
	index *index

	status int
	fields []field
	values []string // of all fields, in order
	body   []byte
	validators
	upstream []string // the Cache-Status of caches nearer the origin

	terms
	age          time.Duration // when it was loaded
	loaded       time.Time
	credentialed bool // the request that fetched it had credentials
	tagBytes     int

	stamp atomic.Pointer[stamp]
}

type field struct {
	name  string
	count int
}

// stamp holds the fields of a hit that change once a second.
type stamp struct {
	seconds     int64
	age, status string
}

// setHeader flattens h, so that a hit copies all values in one allocation.
func (s *response) setHeader(h http.Header) {
	s.validators = validatorsOf(h)
	for name, values := range h {
		if name == "Cache-Status" {
			s.upstream = slices.Clone(values)
			continue
		}
		s.fields = append(s.fields, field{name, len(values)})
		s.values = append(s.values, values...)
	}
}

// header returns a copy of what setHeader was given.
func (s *response) header() http.Header {
	h := make(http.Header, len(s.fields)+1)
	values := slices.Clone(s.values)
	for _, f := range s.fields {
		h[f.name], values = values[:f.count:f.count], values[f.count:]
	}
	if len(s.upstream) > 0 {
		h["Cache-Status"] = slices.Clone(s.upstream)
	}
	return h
}

// size estimates the memory that an entry holds, apart from its key.
func (s *response) size() int64 {
	const (
		perEntry  = 512 // this struct, its stamp, and the engine's entry
		perString = 32  // a header, and the allocator's rounding
	)
	n := perEntry + cap(s.body) + s.tagBytes
	for _, f := range s.fields {
		n += perString + len(f.name)
	}
	strings := [][]string{s.values, s.upstream}
	if s.index != nil {
		strings = append(strings, s.index.Fields)
	}
	for _, list := range strings {
		for _, value := range list {
			n += perString + len(value)
		}
	}
	return int64(n)
}

func (s *response) ageAt(now time.Time) time.Duration { return s.age + now.Sub(s.loaded) }

// coversFailure reports whether s may be served now if the origin fails.
func (s *response) coversFailure(now time.Time) bool {
	return s.ageAt(now) < s.lifetime+max(s.staleIfError, s.staleWhileRevalidate)
}

func (s *response) stampAt(age time.Duration) *stamp {
	seconds := int64(min(age, maxDelta) / time.Second)
	current := s.stamp.Load()
	if current == nil || current.seconds != seconds {
		current = &stamp{
			seconds: seconds,
			age:     strconv.FormatInt(seconds, 10),
			status:  cacheName + "; hit; ttl=" + strconv.FormatInt(int64(s.lifetime/time.Second)-seconds, 10),
		}
		s.stamp.Store(current)
	}
	return current
}

// render adds the header of a's response to h, as the answer to r, and returns
// the status and the body. Nothing in h shares memory with the cache: its values
// are in space, if they fit.
func (a *answer) render(h http.Header, space []string, r *http.Request, t *traits) (status int, body []byte) {
	s := a.response
	status, body = s.status, s.body
	if t.conditional && status == http.StatusOK && s.notModified(r.Header) {
		status, body = http.StatusNotModified, nil
	}

	merge := len(h) > 0
	if need := len(s.values) + len(s.upstream) + 2; need > cap(space) {
		space = make([]string, 0, need)
	}
	values := append(space[:0], s.values...)
	start := 0
	for _, f := range s.fields {
		end := start + f.count
		switch {
		case status == http.StatusNotModified && describesBody(f.name):
		case merge:
			mergeField(h, f.name, values[start:end:end])
		default:
			h[f.name] = values[start:end:end]
		}
		start = end
	}

	cacheStatus := a.status
	if a.own == nil {
		stamp := s.stampAt(a.age)
		values = append(values, stamp.age)
		h["Age"] = values[start : start+1 : start+1]
		start++
		if cacheStatus == "" {
			cacheStatus = stamp.status
		}
	}
	h["Cache-Status"] = append(append(values, s.upstream...), cacheStatus)[start:]
	if len(a.own) > 0 { // even an empty range costs a call
		for name, values := range a.own {
			mergeField(h, name, values)
		}
	}

	if t.conditional && status == http.StatusOK && r.Method != http.MethodHead {
		status, body = s.cut(h, r.Header)
	}
	if r.Method == http.MethodHead {
		body = nil
	}
	return status, body
}

// cut applies a request's Range to s, and adjusts the response's header h.
func (s *response) cut(h, request http.Header) (status int, body []byte) {
	size := int64(len(s.body))
	part, ok := parseRange(request["Range"], size)
	if !ok || !s.allowRange(request) {
		return http.StatusOK, s.body
	}
	h.Set("Content-Length", strconv.FormatInt(part.end-part.start, 10))
	if part.start == part.end {
		h.Set("Content-Range", fmt.Sprintf("bytes */%d", size))
		// A cache further on must not take this for the resource.
		h.Set("Cache-Control", "no-store")
		for _, name := range []string{"Cdn-Cache-Control", "Expires", "Content-Encoding"} {
			delete(h, name)
		}
		return http.StatusRequestedRangeNotSatisfiable, nil
	}
	h.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", part.start, part.end-1, size))
	return http.StatusPartialContent, s.body[part.start:part.end]
}

// mergeField sets a field in a header that outer middleware may have written
// to. The fields that handlers add to, and do not set, keep their values.
func mergeField(h http.Header, name string, values []string) {
	if name == "Vary" || name == "Set-Cookie" || name == "Link" {
		values = append(slices.Clip(h[name]), values...)
	}
	h[name] = values
}

// split divides a response's header into what is stored (RFC 9111 §3.1) and
// what is only for the client whose request fetched it.
func split(h http.Header, withheld []string) (shared, own http.Header) {
	shared, own = h.Clone(), http.Header{}
	for name := range members(h["Connection"]) {
		shared.Del(name)
	}
	for _, name := range hopFields {
		delete(shared, name)
	}
	for _, name := range slices.Concat(personalFields, withheld) {
		if values, ok := shared[name]; ok {
			own[name] = values
			delete(shared, name)
		}
	}
	return shared, own
}

var (
	hopFields = []string{"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Transfer-Encoding", "Upgrade"}

	personalFields = []string{
		"Set-Cookie", "Set-Cookie2", "Authentication-Info", "Age",
		"Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization",
	}
)

// freshened returns s's header as a 304 with header h updates it (RFC 9111 §3.2).
func (s *response) freshened(h http.Header) http.Header {
	merged := s.header()
	for name, values := range h {
		switch name {
		case "Content-Length", "Content-Encoding", "Content-Range", "Content-Md5", "Content-Digest":
			// They describe the stored bytes, which have not changed.
		case "Etag":
			// A compressing origin sends W/"x" with the body, and "x" without.
			if s.etag == "" {
				merged[name] = values
			}
		default:
			merged[name] = values
		}
	}
	return merged
}

// setAside takes out of a 304's header the fields that caching does not depend on.
func setAside(h http.Header) (rest, aside http.Header) {
	rest = h.Clone()
	aside, _ = split(h, nil)
	for _, name := range cachingFields {
		delete(aside, name)
	}
	for name := range aside {
		if delete(rest, name); describesBody(name) {
			delete(aside, name)
		}
	}
	return rest, aside
}

var cachingFields = []string{
	"Cache-Control", "Cdn-Cache-Control", "Date", "Expires", "Vary", "Etag", "Cache-Tag", "Surrogate-Key", "Cache-Status",
}
