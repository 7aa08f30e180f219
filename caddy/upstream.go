package xfetchcaddy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/xfetch/xfetch/httpcache"
)

const upstreamID caddy.ModuleID = "http.handlers.xfetch_upstream"

func init() { caddy.RegisterModule(upstream{}) }

// upstream is a reverse_proxy with the cache in front of it. No config names it:
// wrapUpstreams puts it there.
type upstream struct {
	ProxyRaw json.RawMessage `json:"proxy" caddy:"namespace=http.handlers inline_key=handler"`

	app      *App
	config   context.Context // ends when the config is unloaded
	settings map[string]any  // the proxy's JSON
	origin   string          // its addresses, which may hold placeholders

	proxy *reverseproxy.Handler
	// loader is the proxy for requests that the cache has copied: see withoutResponseRoutes.
	loader *reverseproxy.Handler

	plans map[*Handler]*plan // for each directive that can come before; set by app.survey
}

func (upstream) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: upstreamID, New: func() caddy.Module { return new(upstream) }}
}

func (u *upstream) Provision(ctx caddy.Context) (err error) {
	if u.app, err = appOf(ctx); err != nil {
		return err
	}
	if err := json.Unmarshal(u.ProxyRaw, &u.settings); err != nil {
		return err
	}
	module, err := ctx.LoadModule(u, "ProxyRaw")
	if err != nil {
		return err
	}
	if u.proxy, _ = module.(*reverseproxy.Handler); u.proxy == nil {
		return errors.New("the handler is no reverse_proxy")
	}
	u.config, u.origin = ctx.Context, originOf(u.proxy)
	u.loader, err = withoutResponseRoutes(ctx, u.proxy)
	return err
}

// originOf names a proxy by its addresses, so that all routes to one server share its limit.
func originOf(proxy *reverseproxy.Handler) string {
	var addresses []string
	switch source := proxy.DynamicUpstreams.(type) {
	case nil:
	case fmt.Stringer:
		addresses = append(addresses, source.String())
	default:
		addresses = append(addresses, caddy.GetModuleName(source))
	}
	for _, u := range proxy.Upstreams {
		addresses = append(addresses, u.Dial)
	}
	return strings.Join(addresses, " ")
}

// ServeHTTP answers r from the cache, or from the proxy.
func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	u.app.survey() // Caddy starts its apps in any order, so a request can come before ours has started
	m := markOf(r)
	// A claimed request has come back from handle_response, and may still hold a turn at an origin.
	if m == nil || m.claimed || u.plans[m.directive] == nil {
		return u.proxy.ServeHTTP(w, r, next)
	}
	m.claimed = true
	dropNoUpstream(w.Header())

	p := u.plans[m.directive]
	c := calls.Get().(*call)
	c.plan, c.client, c.given, c.next = p, r, u.forCache(r, m), next
	c.state.capture(r, p)
	route := httpcache.Route{
		Next: c.serveFunc, Refresh: c.refreshFunc, Rules: m.directive.rules, Bypass: p.bypass,
		URL: c.state.originalURL, Scope: p.scope(r, m, &c.state), LaterFields: p.laterFields, User: userOf(r),
		Site: m.directive.site, Origin: u.origin, MaxConcurrentLoads: m.directive.MaxConcurrentLoads,
	}
	if strings.Contains(u.origin, "{") {
		route.Origin = replacerOf(r.Context()).ReplaceAll(u.origin, "")
	}
	err := c.finish(w, u.app.store.Serve(c.writer.open(w, r, p), c.given, route))
	c.recycle()
	return err
}

// forCache returns r with the host by which it is purged, and without claims about its
// URL that the proxy would overwrite. With those, a client could purge another site's pages.
func (u *upstream) forCache(r *http.Request, m *mark) *http.Request {
	forged := len(r.Header["X-Forwarded-Host"])+len(r.Header["X-Forwarded-Proto"]) > 0 && !u.trusts(r)
	if !forged && r.Host == m.host {
		return r
	}
	r = r.WithContext(r.Context())
	r.Host = m.host
	if forged {
		r.Header = maps.Clone(r.Header)
		delete(r.Header, "X-Forwarded-Host")
		delete(r.Header, "X-Forwarded-Proto")
	}
	return r
}

// trusts reports whether r's peer is in the trusted_proxies of the server or of the proxy.
func (u *upstream) trusts(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	return caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey) == true || slices.ContainsFunc(u.proxy.TrustedProxies, func(cidr string) bool {
		prefix, _ := caddyhttp.CIDRExpressionToPrefix(cidr) // the proxy has checked it
		return prefix.Contains(peer.Addr().WithZone(""))
	})
}

func dropNoUpstream(h http.Header) {
	switch lines := h["Cache-Status"]; {
	case len(lines) == 0 || lines[len(lines)-1] != noUpstream:
	case len(lines) == 1:
		delete(h, "Cache-Status")
	default:
		h["Cache-Status"] = lines[:len(lines)-1]
	}
}

// userOf returns whom Caddy has authenticated. A provider may admit a user who has no ID.
func userOf(r *http.Request) string {
	if id, authenticated := replacerOf(r.Context()).GetString(userPlaceholder); authenticated {
		return "user " + id
	}
	return ""
}

var (
	_ caddy.Provisioner           = (*upstream)(nil)
	_ caddyhttp.MiddlewareHandler = (*upstream)(nil)
)
