package httpcache

import (
	"net/http"
	"slices"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// prepare applies r's rule and makes its key. It returns the reason if r bypasses the
// cache. outer is the header that outer middleware has written.
func (q *lookup) prepare(r *http.Request, outer http.Header) Reason {
	c := q.cache
	q.forward, q.request, q.url, q.rule = r, r, r.URL, &c.noRule
	if q.route.URL != nil {
		q.url = q.route.URL
	}
	if matched := q.rules().match(hostOf(r), q.url.Path); matched != nil {
		q.rule, q.url = matched, matched.rewriteURL(q.url)
	}
	if why := q.takeBody(); why != "" {
		return why
	}
	if r = q.forward; q.rule.digest != "" {
		r = q.rule.rewrite(r)
	}
	q.request = r
	if !c.inspect(&q.traits, r, q.rule) {
		q.request, q.traits = r.WithContext(r.Context()), traits{}
		q.request.Header = rfc.Canonical(r.Header)
		c.inspect(&q.traits, q.request, q.rule)
	}
	var outerVary []string
	if len(outer) > 0 {
		outerVary = q.traits.inspectOuter(outer)
	}
	if q.traits.bypass != "" {
		return q.traits.bypass
	}
	q.identify()
	q.traits.mayHidePanic = q.route.isRouter
	if q.traits.directives {
		q.wishes = new(rfc.DirectivesOf(q.request.Header))
	}
	if q.setKey(q.appendKey(q.keyText, outerVary)); len(q.key.text) > maxKeyBytes {
		return reasonLongURL
	}
	if q.rule.GraphQL && !q.isGraphQLQuery() {
		return reasonNotAQuery
	}
	q.forward = r
	return ""
}

func (q *lookup) rules() *RuleSet {
	if q.route.Rules != nil {
		return q.route.Rules
	}
	return q.cache.rules.Load()
}

// takeBody returns the reason if q.forward is no read, or its rule or body make it bypass.
func (q *lookup) takeBody() Reason {
	r := q.forward
	q.byContent = q.rule.readsByContent(r)
	switch {
	case !isRead(r) && !q.byContent:
		return reasonMethod
	case q.route.Bypass != "":
		return q.route.Bypass
	case q.rule.Bypass:
		return reasonRule
	case q.byContent:
		return q.holdContent()
	case r.ContentLength < 0 && r.ProtoMajor > 1 && r.Body != nil:
		r = withoutEmptyBody(r)
		q.forward = r
	}
	// To a transport, a ContentLength of 0 beside a body means "unknown".
	if r.ContentLength != 0 || q.base != nil && r.Body != nil && r.Body != http.NoBody {
		return reasonRequestBody
	}
	return ""
}

// trim takes out of h, the header of a load, what the origin should not get from the cache.
func (q *lookup) trim(h http.Header, refresh bool) {
	if len(h["Upgrade"]) > 0 { // only an offer of h2c gets this far
		for _, name := range []string{"Upgrade", "Http2-Settings", "Connection"} {
			delete(h, name)
		}
	}
	delete(h, "Expect") // the body is here already
	if q.key.withoutAnalytics {
		unkeyed := rfc.IsInertCookie
		if q.traits.secret {
			unkeyed = rfc.IsAnalyticsCookie // a balancer's cookie leads to the server that has the session
		}
		setCookies(h, rfc.WithoutCookies(h["Cookie"], unkeyed))
	}
	if q.traits.graphQL {
		rfc.AcceptOnlyGzip(h) // the cache must look in the response for errors
	}
	if !refresh {
		return
	}
	// The request is now the cache's own. One with credentials is sent at once, and
	// keeps its IDs, which a signature may cover.
	delete(h, "Cache-Control")
	delete(h, "Pragma")
	for name := range h {
		if !q.traits.secret && rfc.NamesRequest(name) && !slices.Contains(q.key.covered, name) && !slices.Contains(q.rule.KeyHeaders, name) {
			delete(h, name)
		}
	}
}
