package xfetchcaddy

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/encode"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy/fastcgi"

	"github.com/xfetch/xfetch/httpcache"
)

// plan is how one upstream is cached under one directive. It is immutable.
type plan struct {
	upstream  *upstream
	directive *Handler
	server    *caddyhttp.Server

	bypass httpcache.Reason // why it is not cached at all

	// name is made from the config and not from a position in it, so that it is the same
	// after a reload, and on every node of a fleet.
	name         string
	placeholders placeholders
	// Caddy sends no Vary for the request fields that it sets, so their values are in the key.
	fields, fieldPatterns []string
	laterFields           []string // see httpcache.Route

	encoder  *encode.Encode // the one that may compress its responses, if there is only one
	warnings []string
}

func newPlan(u *upstream, directive *Handler, a *approach, server *caddyhttp.Server, serverName string) *plan {
	p := &plan{upstream: u, directive: directive, server: server}
	p.readProxy()
	var encoders []*encode.Encode
	for _, handler := range a.before {
		switch handler := handler.(type) {
		case *Handler, *upstream:
		case *headers.Handler:
			p.readRequestFields(handler.Request)
			p.readResponseFields(handler.Response)
		case *encode.Encode:
			encoders = append(encoders, handler)
		default:
			p.requireStandard(handler)
		}
	}
	if len(slices.CompactFunc(encoders, func(a, b *encode.Encode) bool { return bytes.Equal(encoded(a), encoded(b)) })) == 1 {
		p.encoder = encoders[0]
	}
	for _, list := range []*[]string{&p.fields, &p.fieldPatterns, &p.laterFields, &p.placeholders.keyed, &p.placeholders.unkeyed, &p.warnings} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	var hosts []string
	if slices.Contains(p.fields, "Host") { // the client's is lost, so the site's names stand for it
		hosts = hostsOf(a.sites...)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %q %q %q %q", encoded(u.settings), serverName, hosts, directive.Key, directive.Unkeyed, directive.Allow))
	p.name = base64.RawURLEncoding.EncodeToString(sum[:12])
	return p
}

// readProxy takes in the config of the reverse_proxy itself.
func (p *plan) readProxy() {
	proxy, settings := p.upstream.proxy, p.upstream.settings
	p.placeholders.collect(settings, nil, p.directive)
	if transport, ok := proxy.Transport.(*fastcgi.Transport); ok {
		p.placeholders.add(append(placeholdersIn(transport.Root), "http.matchers.file.remainder"), true)
		p.placeholders.add([]string{userPlaceholder}, false) // it is a credential
	}
	p.warnOfNewValues(p.placeholders.keyed)
	p.laterFields = []string{"X-Forwarded-For"}
	for _, field := range p.placeholders.unkeyedFields {
		p.laterFields = append(p.laterFields, http.CanonicalHeaderKey(field))
	}

	if slices.ContainsFunc(p.placeholders.keyed, func(name string) bool { return strings.HasPrefix(name, "http.request.body") }) {
		p.refuse(httpcache.ReasonPlaceholder, "its config reads the request's body")
	}
	if routes := encoded(settings["handle_response"]); bytes.Contains(routes, []byte(`"copy_response"`)) || bytes.Contains(routes, []byte(`"invoke"`)) {
		p.refuse(httpcache.ReasonHandleResponse, "its handle_response has copy_response or invoke")
	}
	for _, module := range []any{proxy.Transport, proxy.DynamicUpstreams, proxy.LoadBalancing.SelectionPolicy} {
		if module != nil {
			p.requireStandard(module)
		}
	}
	switch policy := proxy.LoadBalancing.SelectionPolicy; policy.(type) {
	case *reverseproxy.IPHashSelection, *reverseproxy.ClientIPHashSelection, *reverseproxy.HeaderHashSelection,
		*reverseproxy.CookieHashSelection, *reverseproxy.QueryHashSelection: // the last may fall back on any other
		if name := caddy.GetModuleName(policy); !slices.Contains(p.directive.Allow, name) {
			p.refuse(httpcache.ReasonBalancing, "lb_policy "+name+" chooses a server by client: if they all answer alike, name it in allow")
		}
	}
}

// readRequestFields takes in a request_header, or the copy_headers of a forward_auth.
func (p *plan) readRequestFields(ops *headers.HeaderOps) {
	if ops == nil {
		return
	}
	for _, header := range []http.Header{ops.Set, ops.Add} {
		for field, values := range header {
			if names := placeholdersIn(values...); !tellsNothingNew(field, names) && !p.directive.leavesOut(field) {
				p.keyField(field)
				p.warnOfNewValues(names)
			}
		}
	}
	reduced := slices.Clone(ops.Delete)
	for field := range ops.Replace {
		reduced = append(reduced, field)
	}
	for _, field := range reduced {
		// What is left of credentials falls under the cache's rules for them.
		if !strings.EqualFold(field, "Cookie") && !strings.EqualFold(field, "Authorization") && !p.directive.leavesOut(field) {
			p.keyField(field)
		}
	}
}

func (p *plan) keyField(field string) {
	switch {
	case strings.Contains(field, "{"):
		p.fieldPatterns = append(p.fieldPatterns, "*")
	case strings.Contains(field, "*"):
		p.fieldPatterns = append(p.fieldPatterns, strings.ToLower(field))
	default:
		p.fields = append(p.fields, http.CanonicalHeaderKey(field))
	}
}

// readResponseFields takes in a header directive.
func (p *plan) readResponseFields(ops *headers.RespHeaderOps) {
	if ops != nil && (ops.Deferred || ops.Require != nil) && bytes.Contains(encoded(ops), []byte("{"+proxyPlaceholders)) {
		p.refuse(httpcache.ReasonPlaceholder, "a deferred header reads the proxy's placeholders, which a hit does not have: use header_down")
	}
}

// requireStandard refuses a module from outside Caddy, which may change the request in ways
// that the key would not show.
func (p *plan) requireStandard(module any) {
	name := caddy.GetModuleName(module)
	if !strings.HasPrefix(packageOf(module), packageOf(caddy.Context{})+"/") && !slices.Contains(p.directive.Allow, name) {
		p.refuse(httpcache.ReasonPlugin, "it comes after or uses the plugin "+name+": if that does not change what the origin is asked, name it in allow")
	}
}

func packageOf(value any) string {
	t := reflect.TypeOf(value)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath()
}

func (p *plan) refuse(reason httpcache.Reason, why string) {
	p.bypass = cmp.Or(p.bypass, reason)
	p.warnings = append(p.warnings, "an upstream is not cached, because "+why)
}

func (p *plan) warnOfNewValues(placeholders []string) {
	for _, name := range placeholders {
		if isNewEachTime(name) {
			p.warnings = append(p.warnings, "requests to an upstream will miss, because {"+name+"} is in their key: name its field in unkeyed")
		}
	}
}
