package rfc

import (
	"net/http"
	"strings"
)

// Clients spell Accept-Encoding in many ways, and an origin has few codings. So a
// response that varies by it is selected by a coding selector, which stands in a
// list of field names and sorts clients by the coding that they accept:
//
//   - ":gzip" selects gzip and unencoded responses. It has one class for clients that
//     accept gzip, and one for those that accept no coding. They are apart so that
//     curl's unencoded copy is not served to browsers.
//   - ":br", and likewise for any other coding, has one class for clients that
//     accept it and one for the rest. The responses of the rest may vary further.
const (
	selectorMark = ":"
	gzipSelector = selectorMark + "gzip"
)

// CodingSelector returns what selects a response that varies by Accept-Encoding.
func CodingSelector(request, response http.Header) string {
	coding := strings.ToLower(strings.Join(response["Content-Encoding"], ","))
	switch {
	case coding == "" || coding == "identity":
		return gzipSelector
	case IsToken(coding) && accepts(request["Accept-Encoding"], coding):
		return selectorMark + coding
	}
	return "Accept-Encoding" // only an equal request is sure to be sent this coding too
}

// IsCodingSelector tells a coding selector from a field name.
func IsCodingSelector(name string) bool { return strings.HasPrefix(name, selectorMark) }

// CodingClass returns the class of an Accept-Encoding under a selector. It is not
// ok for an unusual one, which is in a class with its own spelling only.
func CodingClass(selector string, lines []string) (class byte, ok bool) {
	if selector != gzipSelector {
		if accepts(lines, selector[len(selectorMark):]) {
			return 'y', true
		}
		return 'n', true
	}
	if len(lines) == 1 && strings.HasPrefix(lines[0], "gzip,") && !strings.Contains(lines[0], ";") {
		return 'y', true // as browsers spell it
	}
	class = 'n'
	for member := range Members(lines) {
		coding, wanted := parseCoding(member)
		switch unencoded := strings.EqualFold(coding, "identity"); {
		case !wanted && (unencoded || coding == "*"):
			return 0, false
		case wanted && !unencoded:
			class = 'y'
		}
	}
	return class, class == 'n' || accepts(lines, "gzip")
}

// AcceptOnlyGzip narrows a request's Accept-Encoding to what [Decoded] can read.
func AcceptOnlyGzip(h http.Header) {
	switch lines := h["Accept-Encoding"]; {
	case accepts(lines, "gzip"):
		h.Set("Accept-Encoding", "gzip")
	case len(lines) > 0:
		h.Set("Accept-Encoding", "identity")
	}
}

// accepts reports whether Accept-Encoding asks for a coding (RFC 9110 §12.5.3).
func accepts(lines []string, coding string) (byWildcard bool) {
	for member := range Members(lines) {
		name, wanted := parseCoding(member)
		if strings.EqualFold(name, coding) {
			return wanted
		}
		byWildcard = byWildcard || name == "*" && wanted
	}
	return byWildcard
}

// parseCoding reads a member such as "gzip;q=0.5". It is wanted if its weight is above zero.
func parseCoding(member string) (coding string, wanted bool) {
	coding, weight, weighted := strings.Cut(member, ";")
	return trimSpace(coding), !weighted || strings.ContainsAny(weight, "123456789")
}
