package httpcache

import (
	"crypto/rand"
	"crypto/sha256"
	"net"
	"net/http"
	"slices"
	"strings"
)

// maxVaryDepth bounds the chain of indexes above a response. A second link is
// needed only where the variants of one URL disagree about Vary.
const maxVaryDepth = 4

// index stands at the key of a URL whose responses vary, and leads to the keys
// of its variants. Each variant is an entry like any other, so it has its own
// loads and refreshes and competes for the same memory.
type index struct {
	Fields []string
	// Generation is random, and stands for the URL in each variant's key. A variant is
	// therefore out of reach once its index is purged, even one stored later.
	Generation string
}

func newIndex(fields []string) *index { return &index{Fields: fields, Generation: rand.Text()} }

// slot is a key, with the request fields that went into it.
type slot struct {
	key     string
	covered []string
	depth   int
}

// maxPlainKey bounds a variant's key that is not hashed.
const maxPlainKey = 192

// descend moves s to the variant of ix that r selects. A hash is slow, so the key
// is hashed only if it is long or may be secret.
func (s *slot) descend(ix *index, r *http.Request) {
	var space [maxPlainKey]byte
	b := appendPart(append(space[:0], variantKey), ix.Generation)
	secret := false
	for _, name := range ix.Fields {
		lines := r.Header[name]
		switch name {
		case "Accept-Encoding", "Accept-Language":
			b = appendFolded(b, lines)
		case "Accept", "Origin":
			b = appendExact(b, lines)
		case "X-Forwarded-For", "Forwarded", "X-Real-Ip":
			// A proxy behind the cache has yet to put the client's address there.
			b, secret = appendPart(appendExact(b, lines), peerOf(r)), true
		default:
			b, secret = appendExact(b, lines), secret || len(lines) > 0
		}
	}
	if secret || len(b) > maxPlainKey {
		sum := sha256.Sum256(b)
		b = append(append(b[:0], hashedKey), sum[:]...)
	}
	s.key = string(b)
	if s.depth++; len(s.covered) > 0 {
		s.covered = slices.Concat(s.covered, ix.Fields)
	} else {
		s.covered = ix.Fields
	}
}

func peerOf(r *http.Request) string {
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		return host
	}
	return r.RemoteAddr
}

// uncovered returns those of vary that the key does not tell apart.
func (s slot) uncovered(vary []string) []string {
	return slices.DeleteFunc(slices.Clone(vary), func(name string) bool { return slices.Contains(s.covered, name) })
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

// parseVary is not ok if no request can match the response.
func parseVary(h http.Header) (fields []string, ok bool) {
	for name := range members(h["Vary"]) {
		if name == "*" || !isToken(name) {
			return nil, false
		}
		fields = append(fields, http.CanonicalHeaderKey(name))
	}
	if len(h["Content-Encoding"]) > 0 {
		// An origin that forgets Vary must not send gzip to those who cannot read it.
		fields = append(fields, "Accept-Encoding")
	}
	slices.Sort(fields)
	return slices.Compact(fields), true
}
