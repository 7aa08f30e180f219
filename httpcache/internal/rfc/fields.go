package rfc

import (
	"net/http"
	"slices"
	"strings"
)

var (
	hopFields = []string{"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Transfer-Encoding", "Upgrade"}

	personalFields = []string{
		"Set-Cookie", "Set-Cookie2", "Authentication-Info", "Age",
		"Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization",
	}

	cachingFields = []string{
		"Cache-Control", "Cdn-Cache-Control", "Date", "Expires", "Vary", "Etag", "Cache-Tag", "Surrogate-Key", "Cache-Groups", "Cache-Status",
	}

	policyFields = []string{"Content-Security-Policy", "Content-Security-Policy-Report-Only"}

	// ContentDigests are checksums of the bytes in one message, and so are wrong for
	// a range of them.
	ContentDigests = []string{"Content-Digest", "Content-Md5"}
)

// SetsCookie reports whether a response with header h sets a cookie.
func SetsCookie(h http.Header) bool { return len(h["Set-Cookie"]) > 0 || len(h["Set-Cookie2"]) > 0 }

// HasNonce reports whether h has a security policy that fits only the body that
// was rendered with it.
func HasNonce(h http.Header) bool {
	return slices.ContainsFunc(policyFields, func(name string) bool { return namesNonce(h[name]) })
}

func namesNonce(policies []string) bool {
	return slices.ContainsFunc(policies, func(policy string) bool { return strings.Contains(policy, "'nonce-") })
}

// CanValidate reports whether a 304 could renew a response with header h.
func CanValidate(h http.Header) bool {
	return (h.Get("Etag") != "" || h.Get("Last-Modified") != "") && !HasNonce(h)
}

// DescribesBody reports whether a 304 leaves the field out (RFC 9110 §15.4.5).
func DescribesBody(name string, values []string) bool {
	switch name {
	case "Content-Length", "Content-Type", "Content-Encoding", "Content-Language", "Content-Range", "Content-Digest", "Content-Md5":
		return true
	}
	return slices.Contains(policyFields, name) && namesNonce(values)
}

// Split divides a response's header into what is stored (RFC 9111 §3.1) and
// what is only for the client whose request fetched it.
func Split(h http.Header, withheld []string) (shared, own http.Header) {
	shared, own = h.Clone(), http.Header{}
	for name := range Members(h["Connection"]) {
		shared.Del(name)
	}
	for _, name := range hopFields {
		delete(shared, name)
	}
	for name, values := range shared {
		if isPersonal(name) || slices.Contains(withheld, name) {
			own[name] = values
			delete(shared, name)
		}
	}
	return shared, own
}

// Freshen updates a stored header with that of a 304 (RFC 9111 §3.2).
func Freshen(stored, update http.Header) {
	for name, values := range update {
		switch name {
		case "Content-Length", "Content-Encoding", "Content-Range", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest":
			// They describe the stored bytes, which have not changed.
		case "Etag":
			// A compressing origin sends W/"x" with the body, and "x" without.
			if stored.Get(name) == "" {
				stored[name] = values
			}
		default:
			stored[name] = values
		}
	}
}

// SetAside takes out of a 304's header the fields that caching does not depend on.
func SetAside(h http.Header) (rest, aside http.Header) {
	rest = h.Clone()
	aside, _ = Split(h, nil)
	for _, name := range cachingFields {
		delete(aside, name)
	}
	for name, values := range aside {
		delete(rest, name)
		if DescribesBody(name, values) {
			delete(aside, name)
		}
	}
	return rest, aside
}

// Merge sets a field in a header that outer middleware may have written to. The
// fields that handlers add to, and do not set, keep their values.
func Merge(h http.Header, name string, values []string) {
	if name == "Vary" || name == "Set-Cookie" || name == "Link" {
		values = append(slices.Clip(h[name]), values...)
	}
	h[name] = values
}

// parseVary is not ok if no request can match the response.
func parseVary(h http.Header) (fields []string, ok bool) {
	for name := range Members(h["Vary"]) {
		if name == "*" || !IsToken(name) {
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
