package httpcache

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// Keys are a stored format. Every part carries its length, so no part can pose as
// another, and a part is added only for requests that have it, so that others keep
// the keys that they have in snapshots and Redis.

const (
	// maxKeyBytes is twice the longest request line that most servers accept.
	maxKeyBytes = 16 << 10
	// maxPlainKey bounds a variant's key that is not hashed.
	maxPlainKey = 192
	// maxVaryDepth bounds the chain of indexes above a response. A second link is
	// needed where the variants of one URL disagree about Vary, or use several codings.
	maxVaryDepth = 6
)

// The first byte of a key says what kind it is.
const (
	urlKey     = 'u'
	variantKey = 'v'
	hashedKey  = 'h'
)

// routingFields change which resource an origin takes a request to mean, or
// the links it writes. Left out of the key, they would let one client choose
// what all the others get. A key holds their positions, so it is fixed: rfc.KindOf
// knows these and the rest, which a key holds by name.
var routingFields = []string{
	"X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port", "X-Forwarded-Prefix", "X-Forwarded-Scheme",
	"X-Original-Url", "X-Rewrite-Url", "X-Http-Method-Override",
	"X-Forwarded-Protocol", "X-Forwarded-Ssl", "X-Url-Scheme", "X-Http-Method", "X-Method-Override",
}

// appendKey appends the key of the request's URL. outer names the fields that outer
// middleware varies by.
func (q *lookup) appendKey(b []byte, outer []string) []byte {
	r := q.request
	b = append(b, urlKey)
	if r.TLS == nil {
		b = appendPart(b, r.URL.Scheme)
	} else {
		b = append(append(binary.AppendUvarint(b, uint64(len(r.URL.Scheme)+len("+tls"))), r.URL.Scheme...), "+tls"...)
	}
	b = appendPart(appendPart(appendPart(b, r.URL.Host), hostOf(r)), r.URL.Opaque)
	b = appendTarget(b, r.URL)
	if q.traits.who == rfc.OneUser {
		b = q.appendUser(b)
	}
	if q.traits.routed {
		b = appendRouting(b, r.Header, q.traits.moreRouting)
	}
	if q.byContent || q.rule.GraphQL {
		b = q.appendContent(b)
	}
	if q.route.Scope != "" {
		b = appendPart(append(b, 's'), q.route.Scope)
	}
	if q.route.URL != nil {
		b = appendTarget(append(b, 'o'), q.url)
	}
	if q.rule.digest != "" {
		b = append(append(b, 'r'), q.rule.digest...)
	}
	if len(outer)+len(q.rule.KeyHeaders)+len(q.rule.KeyCookies) > 0 {
		b = appendKeyed(b, r, q.rule, outer)
	}
	return b
}

func appendTarget(b []byte, u *url.URL) []byte {
	b = appendPart(appendPart(appendPart(b, u.Path), u.RawPath), u.RawQuery)
	if u.ForceQuery {
		b = append(b, '?')
	}
	return b
}

func appendRouting(b []byte, h http.Header, more []string) []byte {
	slices.Sort(more)
	for _, name := range more {
		b = appendExact(appendPart(append(b, 'x'), name), h[name])
	}
	for i, name := range routingFields {
		for _, line := range h[name] {
			b = appendPart(append(b, byte(i)), line)
		}
	}
	// Of Forwarded, "for" and "by" would give each client its own entries.
	for element := range rfc.Members(h["Forwarded"]) {
		for pair := range strings.SplitSeq(element, ";") {
			name, _, _ := strings.Cut(strings.TrimSpace(pair), "=")
			if !strings.EqualFold(name, "for") && !strings.EqualFold(name, "by") {
				b = appendPart(append(b, 'f'), pair)
			}
		}
	}
	return b
}

// appendKeyed appends a hash of further fields and cookies, which may be secret.
func appendKeyed(b []byte, r *http.Request, ru *rule, outer []string) []byte {
	start := len(b)
	for _, names := range [][]string{ru.KeyHeaders, outer} {
		for _, name := range names {
			b = appendExact(appendPart(b, name), r.Header[name])
		}
	}
	for name, pair := range rfc.Cookies(r.Header["Cookie"]) {
		if slices.Contains(ru.KeyCookies, name) {
			b = appendPart(b, pair)
		}
	}
	sum := sha256.Sum256(b[start:])
	return append(append(b[:start], 'k'), sum[:]...)
}

func appendPart(b []byte, part string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(part))), part...)
}

// index stands at the key of a URL whose responses vary, and leads to the keys
// of its variants. Each variant is an entry like any other, so it has its own
// loads and refreshes and competes for the same memory.
type index struct {
	Fields []string // names of request fields, and coding selectors
	// Generation is random, and stands for the URL in each variant's key. A variant is
	// therefore out of reach once its index is purged, even one stored later.
	Generation string
}

func newIndex(fields []string) *index { return &index{Fields: fields, Generation: rand.Text()} }

// selects reports whether ix tells variants apart by these fields. Coding selectors
// count as equal, since which one a response needs depends on who asked.
func (ix *index) selects(fields []string) bool {
	return slices.EqualFunc(ix.Fields, fields, func(a, b string) bool {
		return a == b || rfc.IsCodingSelector(a) && rfc.IsCodingSelector(b)
	})
}

// appendVariant appends the key of the variant that r selects. A hash is slow, so the
// key is hashed only if it is long or may be secret.
func (ix *index) appendVariant(b []byte, r *http.Request, withoutAnalytics bool) []byte {
	start, secret := len(b), false
	b = appendPart(append(b, variantKey), ix.Generation)
	for _, name := range ix.Fields {
		switch {
		case rfc.IsCodingSelector(name):
			lines := r.Header["Accept-Encoding"]
			if class, ok := rfc.CodingClass(name, lines); ok {
				b = append(b, class)
			} else {
				b = appendFolded(b, lines)
			}
		case name == "Accept-Encoding", name == "Accept-Language":
			b = appendFolded(b, r.Header[name])
		case name == "Accept", name == "Origin":
			b = appendExact(b, r.Header[name])
		case name == "X-Forwarded-For", name == "Forwarded", name == "X-Real-Ip":
			// A proxy behind the cache has yet to put the client's address there.
			b, secret = appendPart(appendExact(b, r.Header[name]), peerOf(r)), true
		default:
			lines := r.Header[name]
			if withoutAnalytics && name == "Cookie" {
				lines = rfc.WithoutCookies(lines, rfc.IsInertCookie)
			}
			b, secret = appendExact(b, lines), secret || len(lines) > 0
		}
	}
	if secret || len(b)-start > maxPlainKey {
		sum := sha256.Sum256(b[start:])
		b = append(append(b[:start], hashedKey), sum[:]...)
	}
	return b
}

func peerOf(r *http.Request) string {
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		return host
	}
	return r.RemoteAddr
}

// appendExact appends a request field in a form that is equal for fields that
// match (RFC 9111 §4.1). An absent field differs from an empty one.
func appendExact(b []byte, lines []string) []byte {
	if len(lines) == 0 {
		return append(b, 0)
	}
	return appendPart(append(b, 1), strings.Join(lines, ", "))
}

// appendFolded is appendExact for a list of tokens, where letter case and spaces
// mean nothing.
func appendFolded(b []byte, lines []string) []byte {
	for _, line := range lines {
		b = append(b, ',')
		for _, c := range []byte(line) {
			if c-'A' <= 'Z'-'A' {
				c += 'a' - 'A'
			}
			if c > ' ' {
				b = append(b, c)
			}
		}
	}
	return append(b, 0)
}

// key is an entry's key, with what is known of the indexes that led to it.
type key struct {
	text    string
	covered []string // their fields
	depth   int      // their number
	// withoutAnalytics is set if it covers Cookie, less the analytics cookies. Its loads
	// must then leave those out, or one visitor's could shape the page of another.
	withoutAnalytics bool
}

// uncovered returns those of fields that the key does not tell apart.
func (k *key) uncovered(fields []string) []string {
	exactCoding := slices.Contains(k.covered, "Accept-Encoding")
	return slices.DeleteFunc(slices.Clone(fields), func(name string) bool {
		return slices.Contains(k.covered, name) || exactCoding && rfc.IsCodingSelector(name)
	})
}

func (k *key) covers(fields []string) bool {
	return !slices.ContainsFunc(fields, func(name string) bool { return !slices.Contains(k.covered, name) })
}
