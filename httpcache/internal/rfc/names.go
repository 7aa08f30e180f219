package rfc

import (
	"slices"
	"strings"
)

// No standard lists the fields that tell the scheme, a client's quota or a request's ID,
// and each vendor has its own. They are known here by the words in their names.

var (
	// X-Forwarded-Https, CloudFront-Forwarded-Proto, X-ARR-SSL, Front-End-Https and the like.
	schemeEndings = []string{
		"proto", "protocol", "scheme", "https", "ssl", "secure", "sslenabled", "ssloffloaded", "httpsenabled", "cfvisitor",
	}
	// A CGI origin reads X_Forwarded_Host as X-Forwarded-Host, so separators do not count.
	routingNames = []string{
		"xforwardedhost", "xforwardedport", "xforwardedprefix", "xforwardedtls", "xhost", "xoriginalhost", "xscriptname",
		"xoriginalurl", "xoriginaluri", "xrewriteurl", "xhttpmethodoverride", "xhttpmethod", "xmethodoverride",
	}

	requestWords = []string{
		"requestid", "correlationid", "correlationcontext", "traceid", "spanid", "traceparent", "tracestate", "traceresponse",
		"tracecontext", "tracebin", "sentrytrace", "baggage", "idempotency", "invocationid", "requeststart", "queuestart",
	}
	requestPrefixes = []string{"xb3", "xdatadog", "xinstana", "xnewrelic", "ottracer", "uberctx"}
	requestNames    = []string{
		"b3", "sw8", "newrelic", "cfray", "xamzcfid", "xazureref", "xvercelid", "xvarnish", "xdynatrace", "xuniqueid", "xarrlogid",
	}

	clientWords = []string{
		"ratelimit", "quota", "calllimit", "limitinfo", "usedweight", "appusage", "caseusage",
		"authorization", "authtoken", "accesstoken", "refreshtoken", "sessiontoken", "sessionid", "csrf", "xsrf", "oauthscopes",
	}
)

// appendLetters appends a field's name in lower case, with no separators.
func appendLetters(b []byte, name string) []byte {
	for _, c := range []byte(name) {
		if c != '-' && c != '_' {
			b = append(b, c|0x20)
		}
	}
	return b
}

// routes is for a name as appendLetters spells it.
func routes(letters []byte) bool {
	for _, ending := range schemeEndings {
		if start := len(letters) - len(ending); start >= 0 && letters[start] == ending[0] && string(letters[start:]) == ending {
			return true
		}
	}
	return slices.Contains(routingNames, string(letters))
}

// NamesRequest reports whether a field identifies one request, for a log or a trace.
func NamesRequest(name string) bool {
	var space [64]byte
	letters := appendLetters(space[:0], name)
	return containsAny(letters, requestWords) || startsWithAny(letters, requestPrefixes) || slices.Contains(requestNames, string(letters))
}

// isPersonal reports whether a response field is about one client or its request: a
// cookie, a token, a quota, or the request's ID.
func isPersonal(name string) bool {
	if slices.Contains(cachingFields, name) || strings.HasPrefix(name, "Content-") {
		return false // only because this is quicker
	}
	var space [64]byte
	return slices.Contains(personalFields, name) || containsAny(appendLetters(space[:0], name), clientWords) || NamesRequest(name)
}

func containsAny(letters []byte, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(string(letters), word) })
}
