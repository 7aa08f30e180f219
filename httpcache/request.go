package httpcache

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// conditionFields ask for less than the whole response. Once a URL is known to be
// storable, a load leaves them out, and the cache applies them to what it brings.
var conditionFields = []string{"If-None-Match", "If-Modified-Since", "If-Range", "Range"}

// traits are what one pass over a request's header tells the cache.
type traits struct {
	bypass Reason // why the cache can neither answer it nor learn from it
	// implied are fields that select the response even if its Vary does not say so.
	// Origins echo Origin, and serve the tenant that a gateway names, and forget Vary.
	implied []string
	// moreRouting are its fields of the kind rfc.Routing that are not in routingFields.
	moreRouting []string

	credential credential // one of those that are not in its key
	user       userID     // if who is rfc.OneUser

	who           rfc.Audience
	credentials   bool // it has some that are not in its key
	secret        bool // it has some, in its key or not
	analytics     bool // it has inert cookies, such as those of analytics
	conditional   bool // it has one of conditionFields
	directives    bool // it has Cache-Control or Pragma
	routed        bool // it has one of routingFields, or Forwarded
	keyedByCookie bool // cookies are in its key, by a rule or by outer middleware's Vary
	outerVary     bool // outer middleware reads fields of it, and may put them in its context
	ruled         bool // its rule has a ttl or default_ttl
	graphQL       bool // its response is stored only if it has no errors
	// mayHidePanic is set for a router in this process. gin's and echo's recovery
	// middleware end a half-written body as if it were whole.
	mayHidePanic bool
}

var originOnly = []string{"Origin"}

func isRead(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == ""
}

// inspect fills in t, which must be zero, for a read. It is not ok if
// a field's name is not canonical, as it may not be in a request that a program made.
func (c *Cache) inspect(t *traits, r *http.Request, ru *rule) (ok bool) {
	if r.URL.User != nil {
		t.found(inURL, "")
	}
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		t.found(inCertificate, "")
	}
	t.keyedByCookie, t.ruled, t.graphQL = len(ru.KeyCookies) > 0, ru.TTL > 0 || ru.DefaultTTL > 0, ru.GraphQL
	for name, lines := range r.Header {
		switch name {
		case "User-Agent", "Accept-Encoding", "Accept-Language", "Referer", "Priority", "Dnt", "Te", "Upgrade-Insecure-Requests",
			"Sec-Fetch-Dest", "Sec-Fetch-Mode", "Sec-Fetch-Site", "Sec-Fetch-User", "Sec-Ch-Ua", "Sec-Ch-Ua-Mobile", "Sec-Ch-Ua-Platform",
			"X-Forwarded-For", "X-Real-Ip", "X-Request-Id", "Traceparent", "Via", "Content-Type", "Content-Length":
			// Named only because this is quicker than inspectOther.
		case "If-None-Match", "If-Modified-Since", "If-Range", "Range":
			t.conditional = true
		case "Cache-Control", "Pragma":
			t.directives = true
		case "If-Match", "If-Unmodified-Since":
			t.bypass = reasonPrecondition
		case "Upgrade":
			if wantsUpgrade(lines) {
				t.bypass = reasonUpgrade
			}
		case "Accept":
			if len(lines) > 0 && lines[0] == "text/event-stream" {
				t.bypass = rfc.RefusedEventStream
			}
		case "Connection":
			if dropsFields(lines, r.Header) {
				t.bypass = reasonConnection
			}
		case "Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port":
			t.routed = true
		case "Origin":
			t.imply(originOnly)
		case "Cookie":
			t.inspectCookies(lines, ru)
		default:
			if name != http.CanonicalHeaderKey(name) {
				return false
			}
			t.inspectOther(name, lines, ru)
		}
	}
	for _, name := range c.options.CredentialHeaders {
		t.noteCredential(name, r.Header[name], ru)
	}
	if t.conditional && r.Method == http.MethodPost {
		t.bypass = reasonPrecondition // on a POST, these do not ask for less of the response
	}
	return true
}

func (t *traits) inspectOther(name string, lines []string, ru *rule) {
	switch rfc.KindOf(name) {
	case rfc.Credential:
		t.noteCredential(name, lines, ru)
	case rfc.Tenant:
		t.imply([]string{strings.Clone(name)})
	case rfc.Routing:
		if t.routed = true; !slices.Contains(routingFields, name) {
			t.moreRouting = append(t.moreRouting, name)
		}
	}
}

func (t *traits) noteCredential(name string, lines []string, ru *rule) {
	if slices.ContainsFunc(lines, func(line string) bool { return line != "" }) {
		if t.secret = true; !slices.Contains(ru.KeyHeaders, name) {
			t.found(inHeader, name)
		}
	}
}

func (t *traits) inspectCookies(lines []string, ru *rule) {
	wholeFieldKeyed := slices.Contains(ru.KeyHeaders, "Cookie")
	t.keyedByCookie = t.keyedByCookie || wholeFieldKeyed
	found := false
	for name, pair := range rfc.Cookies(lines) {
		switch {
		case wholeFieldKeyed || slices.Contains(ru.KeyCookies, name):
			t.secret = true
		case rfc.IsInertCookie(name):
			t.analytics = true
		case !found:
			t.found(inCookie, cookieName(name, pair))
			found = true
		}
	}
}

func (t *traits) imply(fields []string) {
	if t.implied != nil {
		fields = slices.Concat(t.implied, fields)
		slices.Sort(fields)
	}
	t.implied = fields
}

// wantsUpgrade is false for an offer of h2c, which Java's client makes with every
// request, and which a server is free to ignore.
func wantsUpgrade(lines []string) bool {
	for protocol := range rfc.Members(lines) {
		if !strings.EqualFold(protocol, "h2c") {
			return true
		}
	}
	return false
}

// dropsFields reports whether Connection tells a proxy behind the cache to drop a
// field that the request has. The origin would then answer another request than the
// one that the key describes.
func dropsFields(connection []string, h http.Header) bool {
	if len(connection) == 1 && connection[0] == "keep-alive" {
		return false
	}
	for name := range rfc.Members(connection) {
		switch name = http.CanonicalHeaderKey(name); name {
		case "Keep-Alive", "Close", "Te", "Upgrade", "Http2-Settings":
		default:
			if len(h[name]) > 0 {
				return true
			}
		}
	}
	return false
}

// withoutEmptyBody returns r with no body if its body, of unstated length, turns out
// to be empty. HTTP/3 servers give every GET such a one.
func withoutEmptyBody(r *http.Request) *http.Request {
	body := r.Body
	r = r.WithContext(r.Context())
	var first [1]byte
	n, err := io.ReadFull(body, first[:])
	if isEOF(err) {
		_ = body.Close()
		r.Body, r.ContentLength = http.NoBody, 0
		return r
	}
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(first[:n]), body), body}
	return r
}

// hostOf returns the Host that r has, or will be sent with.
func hostOf(r *http.Request) string {
	if r.Host != "" {
		return r.Host
	}
	return r.URL.Host
}

// inspectOuter reads the header that outer middleware has written so far, and returns
// the fields that it varies by. It may have put their values in the context, for the
// router to act on.
func (t *traits) inspectOuter(h http.Header) (vary []string) {
	if rfc.HasNonce(h) {
		t.bypass = reasonNonce // a stored body would have an earlier request's
	}
	for name := range rfc.Members(h["Vary"]) {
		switch name = http.CanonicalHeaderKey(name); name {
		case "*":
			t.bypass = rfc.RefusedVary
		case "Accept-Encoding", "Origin", "Access-Control-Request-Method", "Access-Control-Request-Headers":
			// Compression and CORS do their work outside, on every response.
		default:
			vary = append(vary, name)
			t.outerVary, t.keyedByCookie = true, t.keyedByCookie || name == "Cookie"
		}
	}
	return vary
}
