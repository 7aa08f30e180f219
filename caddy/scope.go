package xfetchcaddy

import (
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"path"
	"slices"
	"strings"
)

// scope returns the part of r's key that the cache cannot work out itself: all else that
// decides what the proxy would send, and where. It is hashed, since values may be secret.
func (p *plan) scope(r *http.Request, m *mark, s *requestState) string {
	var space [256]byte
	b := space[:0]
	if m.key != "" {
		b = appendPart(b, 'k', m.key)
	}
	if r.Host != m.host {
		b = appendPart(b, 'h', r.Host)
	}
	for _, v := range s.keyed {
		if b = append(b, 'p'); v.known {
			b = appendPart(b, 'v', v.text)
		}
	}
	for _, field := range p.fieldsOf(r.Header) {
		for _, line := range r.Header[field] {
			b = appendPart(appendPart(b, 'f', field), 'v', line)
		}
	}
	if original := s.originalURL.RawQuery; original != s.query && original != "" {
		// A rewrite has dropped these, so ignore_query cannot keep them out of the original URI.
		if dropped := parametersNotIn(original, s.query); dropped != "" {
			b = appendPart(b, 'q', dropped)
		}
	}
	if len(b) == 0 {
		return p.name
	}
	sum := sha256.Sum256(append(b, p.name...))
	return string(sum[:])
}

func appendPart(b []byte, kind byte, part string) []byte {
	return append(binary.AppendUvarint(append(b, kind), uint64(len(part))), part...)
}

// fieldsOf returns the names of the fields of h that the config may have changed, in order.
func (p *plan) fieldsOf(h http.Header) []string {
	if len(p.fieldPatterns) == 0 {
		return p.fields
	}
	fields := slices.Clone(p.fields)
	for field := range h {
		if !p.directive.leavesOut(field) && slices.ContainsFunc(p.fieldPatterns, func(pattern string) bool {
			matched, _ := path.Match(pattern, strings.ToLower(field))
			return matched
		}) {
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	return fields
}
