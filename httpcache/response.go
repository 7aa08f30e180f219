package httpcache

import (
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// response is a value in the cache: a complete response, or else an index.
// It is immutable but for its atomic fields.
//
// Its name, its two embedded types and any exported field are in the fingerprint
// of what is stored. Changing them orphans every snapshot.
type response struct {
	index *index

	status int
	fields []field
	values []string // of all fields, in order
	body   []byte
	validators
	upstream []string // the Cache-Status of caches nearer the origin

	terms
	age            time.Duration // when it was loaded
	loaded         time.Time
	loadTime       time.Duration
	credentialed   bool // the request that fetched it had credentials
	oneUser, ruled bool // see basis
	unprefixed     bool // the first release stored it, with no tags for prefix purges
	tagBytes       int
	arriving       *load // only in the header that a load shows while the body arrives

	stamp   atomic.Pointer[stamp]
	senders atomic.Int32 // see budget.pin
}

type (
	validators struct{ conditions rfc.Validators }
	terms      struct{ reuse rfc.Terms }
)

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
	s.conditions = rfc.ValidatorsOf(h)
	s.fields, s.values = make([]field, 0, len(h)), make([]string, 0, len(h))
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

// sameKind reports whether resp has s's status, coding and validators.
func (s *response) sameKind(resp *http.Response) bool {
	v := rfc.ValidatorsOf(resp.Header)
	return resp.StatusCode == s.status && v.ETag == s.conditions.ETag && v.LastModified == s.conditions.LastModified &&
		resp.Header.Get("Content-Encoding") == s.header().Get("Content-Encoding")
}

// outlived reports whether s is too old at this age to be served while the origin works.
func (s *response) outlived(age time.Duration) bool {
	return age >= s.reuse.Lifetime+s.reuse.StaleWhileRevalidate
}

func (s *response) stampAt(age time.Duration) *stamp {
	seconds := int64(min(age, rfc.MaxDelta) / time.Second)
	current := s.stamp.Load()
	if current == nil || current.seconds != seconds {
		current = &stamp{
			seconds: seconds,
			age:     strconv.FormatInt(seconds, 10),
			status:  cacheName + "; hit; ttl=" + strconv.FormatInt(int64(s.reuse.Lifetime/time.Second)-seconds, 10),
		}
		s.stamp.Store(current)
	}
	return current
}
