package xfetchcaddy

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// requestState is all that a reverse_proxy reads of Caddy's state for a request.
//
// On a miss or a refresh the proxy runs with a copy of the request, perhaps on another
// goroutine. Caddy's state has no locks, and its placeholders read the original request.
// So the values are taken beforehand, and the copy gets a state of its own.
type requestState struct {
	host, query            string // as they reached the upstream
	originalURL            *url.URL
	originalURI            string
	trustedProxy, clientIP any
	vars                   map[string]any // only if the proxy has matchers, which may read any
	keyed, unkeyed         []value        // of the plan's placeholders, in their order
	refresh                bool
	localAddress           any // only in a refresh, which has none of the client's context
}

// value is that of a placeholder.
type value struct {
	text  string
	known bool
}

func replacerOf(ctx context.Context) *caddy.Replacer {
	return ctx.Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
}

func (s *requestState) capture(r *http.Request, p *plan) {
	ctx := r.Context()
	original := ctx.Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	vars := ctx.Value(caddyhttp.VarsCtxKey).(map[string]any)
	s.host, s.query, s.originalURL, s.originalURI = r.Host, r.URL.RawQuery, original.URL, original.RequestURI
	s.trustedProxy, s.clientIP = vars[caddyhttp.TrustedProxyVarKey], vars[caddyhttp.ClientIPVarKey]
	if len(p.upstream.proxy.LoadBalancing.RetryMatch) > 0 {
		s.vars = maps.Clone(vars)
	}
	s.keyed, s.unkeyed = valuesOf(ctx, p.placeholders.keyed), valuesOf(ctx, p.placeholders.unkeyed)
}

func valuesOf(ctx context.Context, placeholders []string) []value {
	values := make([]value, len(placeholders))
	for i, name := range placeholders {
		values[i].text, values[i].known = replacerOf(ctx).GetString(name)
	}
	return values
}

// forRefresh returns the state without what tells of the client's request alone, such as its ID.
func (s *requestState) forRefresh(client *http.Request) *requestState {
	later := *s
	later.unkeyed, later.refresh, later.localAddress = nil, true, client.Context().Value(http.LocalAddrContextKey)
	return &later
}

// bind returns the cache's copy r of a request, ready for the proxy, and its placeholders.
func (s *requestState) bind(w http.ResponseWriter, r *http.Request, p *plan) (*http.Request, *caddy.Replacer) {
	ctx := &boundContext{Context: r.Context(), state: s, server: p.server, query: r.URL.RawQuery, vars: make(map[string]any, len(s.vars)+3)}
	maps.Copy(ctx.vars, s.vars)
	ctx.vars[caddyhttp.TrustedProxyVarKey], ctx.vars[caddyhttp.ClientIPVarKey] = s.trustedProxy, s.clientIP

	if p.placeholders.readCopy || s.refresh {
		// Only PrepareRequest can set up the placeholders of a request. They keep the one
		// that it returns, so that one's context is replaced in place.
		ctx.replacer = caddy.NewReplacer()
		r = caddyhttp.PrepareRequest(r, ctx.replacer, w, p.server)
		ctx.Context = r.Context()
		ctx.vars["start_time"] = caddyhttp.GetVar(r.Context(), "start_time")
		*r = *r.WithContext(ctx)
		// An output of a map, say, which a refresh cannot work out.
		ctx.replacer.Map(func(name string) (any, bool) { return "", s.refresh && slices.Contains(p.placeholders.unkeyed, name) })
	} else {
		ctx.replacer = caddy.NewEmptyReplacer()
		r = r.WithContext(ctx)
	}
	r.Host = s.host
	setValues(ctx.replacer, p.placeholders.unkeyed, s.unkeyed)
	setValues(ctx.replacer, p.placeholders.keyed, s.keyed)
	return r, ctx.replacer
}

func setValues(replacer *caddy.Replacer, placeholders []string, values []value) {
	for i, v := range values {
		if v.known {
			replacer.Set(placeholders[i], v.text)
		}
	}
}

// boundContext ends with the cache's load, and has the values of a requestState.
type boundContext struct {
	context.Context
	state    *requestState
	server   *caddyhttp.Server
	query    string // as the cache sends it
	vars     map[string]any
	replacer *caddy.Replacer
}

func (c *boundContext) Value(key any) any {
	switch key {
	case caddy.ReplacerCtxKey:
		return c.replacer
	case caddyhttp.VarsCtxKey:
		return c.vars
	case caddyhttp.ServerCtxKey:
		return c.server
	case caddyhttp.OriginalRequestCtxKey:
		return c.original()
	case http.LocalAddrContextKey:
		if c.state.refresh {
			return c.state.localAddress
		}
	}
	return c.Context.Value(key)
}

// original returns the URI that the client sent, less the parameters that a rule has
// removed. PHP reads it, and must not find them there.
func (c *boundContext) original() http.Request {
	s := c.state
	if c.query == s.query {
		return http.Request{URL: s.originalURL, RequestURI: s.originalURI}
	}
	removed := parametersNotIn(s.query, c.query)
	u := *s.originalURL
	u.RawQuery = parametersNotIn(u.RawQuery, removed)
	return http.Request{URL: &u, RequestURI: u.RequestURI()}
}

// parametersNotIn returns query without the parameters of other.
func parametersNotIn(query, other string) string {
	unwanted := map[string]bool{}
	for parameter := range strings.SplitSeq(other, "&") {
		unwanted[parameter] = parameter != ""
	}
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(parameter string) bool { return unwanted[parameter] }), "&")
}
