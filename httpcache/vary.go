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
	// Generation is random, and part of each variant's key. A variant is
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

// variant returns the slot below s for r. The values are hashed, since they
// may be long, or secret.
func (s slot) variant(ix *index, r *http.Request) slot {
	var space [256]byte
	b := appendPart(space[:0], s.key)
	b = appendPart(b, ix.Generation)
	for _, name := range ix.Fields {
		b = appendSelector(b, name, r.Header[name])
		if name == "X-Forwarded-For" || name == "Forwarded" || name == "X-Real-Ip" {
			// A proxy behind the cache has yet to put the client's address there.
			b = appendPart(b, peerOf(r))
		}
	}
	sum := sha256.Sum256(b)
	covered := ix.Fields
	if len(s.covered) > 0 {
		covered = slices.Concat(s.covered, ix.Fields)
	}
	return slot{key: string(append(append(space[:0], variantKey), sum[:]...)), covered: covered, depth: s.depth + 1}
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

// appendSelector appends a request field in a form that is equal for fields
// that match (RFC 9111 §4.1). An absent field differs from an empty one.
func appendSelector(b []byte, name string, lines []string) []byte {
	if len(lines) == 0 {
		return append(b, 0)
	}
	value := strings.Join(lines, ", ")
	b = append(b, 1)
	if name != "Accept-Encoding" && name != "Accept-Language" {
		return appendPart(b, value)
	}
	// These are lists of tokens, where letter case and spaces mean nothing.
	var space [128]byte
	folded := space[:0]
	for member := range strings.SplitSeq(strings.ToLower(value), ",") {
		token, weight, _ := strings.Cut(member, ";")
		folded = append(append(folded, trimSpace(token)...), ';')
		folded = append(append(folded, trimSpace(weight)...), ',')
	}
	return appendPart(b, folded)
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
