package httpcache

import (
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"
)

// maxKeyBytes is twice the longest request line that most servers accept.
const maxKeyBytes = 16 << 10

// The first byte of a key says what kind it is.
const (
	urlKey     = 'u'
	variantKey = 'v'
	hashedKey  = 'h'
)

// routingFields change which resource an origin takes a request to mean, or
// the links it writes. Left out of the key, they would let one client choose
// what all the others get. A key holds their positions, so add only at the end.
var routingFields = []string{
	"X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port", "X-Forwarded-Prefix", "X-Forwarded-Scheme",
	"X-Original-Url", "X-Rewrite-Url", "X-Http-Method-Override",
	"X-Forwarded-Protocol", "X-Forwarded-Ssl", "X-Url-Scheme", "X-Http-Method", "X-Method-Override",
}

// conditionFields ask for less than the whole response. A load leaves them
// out, and the cache applies them to what it brings.
var conditionFields = []string{"If-None-Match", "If-Modified-Since", "If-Range", "Range"}

// otherNotableFields are the rest of those that inspect looks for.
var otherNotableFields = []string{
	"Cache-Control", "Pragma", "Upgrade", "If-Match", "If-Unmodified-Since", "Accept", "Connection", "Forwarded",
}

// sieve rules out most field names by their length and first letter, in either case.
type sieve [32]uint32

func (s *sieve) add(lists ...[]string) {
	for _, name := range slices.Concat(lists...) {
		s[len(name)%32] |= 1 << (name[0] % 32)
	}
}

func (s *sieve) mayHold(name string) bool {
	return name != "" && s[len(name)%32]&(1<<(name[0]%32)) != 0
}

// traits are what one pass over a request tells the cache.
type traits struct {
	who         audience
	user        string // from Options.UserKey
	bypass      bool   // the cache can neither answer it nor learn from it
	credentials bool
	conditional bool // has one of conditionFields
	directives  bool // has Cache-Control or Pragma
	routed      bool // has one of routingFields, or Forwarded
}

func isRead(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == ""
}

// inspect sets t to the traits of a GET or HEAD request.
func (c *Cache) inspect(r *http.Request, t *traits) {
	*t = traits{}
	t.bypass = r.ContentLength != 0
	t.credentials = r.URL.User != nil || r.TLS != nil && len(r.TLS.PeerCertificates) > 0
	for name, lines := range r.Header {
		if !c.notable.mayHold(name) {
			continue
		}
		switch name {
		case "If-None-Match", "If-Modified-Since", "If-Range", "Range":
			t.conditional = true
		case "Cache-Control", "Pragma":
			t.directives = true
		case "Upgrade", "If-Match", "If-Unmodified-Since":
			t.bypass = true
		case "Accept":
			t.bypass = t.bypass || len(lines) > 0 && lines[0] == "text/event-stream"
		case "Connection":
			t.bypass = t.bypass || namesFields(lines)
		case "Forwarded":
			t.routed = true
		default:
			t.routed = t.routed || slices.Contains(routingFields, name)
		}
		t.credentials = t.credentials || c.isCredential(name)
	}
	if c.options.UserKey != nil {
		t.user = c.options.UserKey(r)
	}
	if t.user != "" {
		t.who = oneUser
	} else if t.credentials {
		t.who = credentialed
	}
}

func (c *Cache) isCredential(name string) bool {
	for _, credential := range c.credentials {
		if len(name) == len(credential) && strings.EqualFold(name, credential) {
			return true
		}
	}
	return false
}

// namesFields reports whether Connection tells a proxy behind the cache to
// drop some field. The origin would then answer another request than the one
// the key describes.
func namesFields(connection []string) bool {
	if len(connection) == 1 && connection[0] == "keep-alive" {
		return false
	}
	for name := range members(connection) {
		if !strings.EqualFold(name, "keep-alive") && !strings.EqualFold(name, "close") && !strings.EqualFold(name, "te") {
			return true
		}
	}
	return false
}

// keyOf returns the key of r's URL. Every part carries its length, so no part
// can pose as another.
func keyOf(r *http.Request, t *traits) string {
	var space [256]byte
	b := append(space[:0], urlKey)
	scheme := r.URL.Scheme
	if r.TLS != nil {
		scheme += "+tls"
	}
	b = appendPart(b, scheme)
	b = appendPart(b, r.URL.Host)
	b = appendPart(b, hostOf(r))
	b = appendPart(b, r.URL.Opaque)
	b = appendPart(b, r.URL.Path)
	b = appendPart(b, r.URL.RawPath)
	b = appendPart(b, r.URL.RawQuery)
	if r.URL.ForceQuery {
		b = append(b, '?')
	}
	if t.user != "" {
		sum := sha256.Sum256([]byte(t.user)) // it may be a token
		b = append(append(b, '@'), sum[:]...)
	}
	if t.routed {
		b = appendRouting(b, r.Header)
	}
	return string(b)
}

func appendRouting(b []byte, h http.Header) []byte {
	for i, name := range routingFields {
		for _, line := range h[name] {
			b = appendPart(append(b, byte(i)), line)
		}
	}
	// Of Forwarded, "for" and "by" would give each client its own entries.
	for element := range members(h["Forwarded"]) {
		for pair := range strings.SplitSeq(element, ";") {
			name, _, _ := strings.Cut(trimSpace(pair), "=")
			if !strings.EqualFold(name, "for") && !strings.EqualFold(name, "by") {
				b = appendPart(append(b, 'f'), pair)
			}
		}
	}
	return b
}

func appendPart[T string | []byte](b []byte, part T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(part))), part...)
}

// hostOf returns the Host that r has, or will be sent with.
func hostOf(r *http.Request) string {
	if r.Host != "" {
		return r.Host
	}
	return r.URL.Host
}
