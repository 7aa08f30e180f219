// Package xfetchcaddy is the XFetch HTTP cache as a Caddy module: the handler
// http.handlers.xfetch, the app xfetch, and the admin routes under /xfetch/.
//
// A hit runs every matcher and handler that a miss does, except the one that calls the
// origin. So the directive itself only marks a request (handler.go), and the cache
// stands inside each reverse_proxy that follows it (wrap.go, upstream.go). What is left
// for the key is what that reverse_proxy would send (survey.go, plan.go).
package xfetchcaddy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/xfetch/xfetch/httpcache"
)

func init() { caddy.RegisterModule(Handler{}) }

// Handler turns on caching for the reverse_proxy that a request goes on to reach. All
// handlers store responses in the one cache that the [App] holds. Of several that a
// request passes, the last applies.
type Handler struct {
	// Key is added to each request's key, after its placeholders are replaced.
	Key string `json:"key,omitempty"`
	// Unkeyed names fields, and FastCGI variables, that the config sets and that do not
	// change the response. They are left out of the key.
	Unkeyed []string `json:"unkeyed,omitempty"`
	// Allow names modules that do not change the response, and would otherwise keep an
	// upstream out of the cache: plugins, and balancing policies that choose by client.
	Allow []string `json:"allow,omitempty"`
	// MaxConcurrentLoads is a ceiling on the requests at each upstream.
	MaxConcurrentLoads int `json:"max_concurrent_loads,omitempty"`
	// Rules change how some hosts and paths are cached. The first that matches applies.
	Rules []httpcache.Rule `json:"rules,omitempty"`

	rules *httpcache.RuleSet
	site  string // its label in metrics
}

// CaddyModule returns the Caddy module information.
func (Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.xfetch", New: func() caddy.Module { return new(Handler) }}
}

// Provision compiles the rules, and puts the cache inside the upstreams that follow.
func (h *Handler) Provision(ctx caddy.Context) (err error) {
	if h.MaxConcurrentLoads < 0 {
		return fmt.Errorf("max_concurrent_loads is %d, and must not be negative", h.MaxConcurrentLoads)
	}
	if h.rules, err = httpcache.NewRuleSet(h.Rules); err != nil {
		return err
	}
	server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if server == nil {
		return errors.New("the handler belongs to no HTTP server")
	}
	app, err := appOf(ctx)
	if err != nil {
		return err
	}
	app.servers[server], h.site = true, loadingSite(server)
	return wrapUpstreams(server, ctx.Modules())
}

// loadingSite names the site that is being loaded: by its first host, or else by the server's address.
func loadingSite(server *caddyhttp.Server) string {
	if i := slices.IndexFunc(server.Routes, isUnloaded); i >= 0 {
		if hosts := hostsOf(&server.Routes[i]); len(hosts) > 0 {
			return hosts[0]
		}
	}
	return strings.Join(server.Listen, " ")
}

// markVar is the variable that holds a request's [mark].
const markVar = "xfetch.mark"

// mark is what the directive leaves for the upstream.
type mark struct {
	directive *Handler
	host      string // by which rules and purges go, whatever later handlers make of it
	key       string
	claimed   bool // an upstream has taken the request through the cache
}

// noUpstream is the Cache-Status of a request that something else answers, such as file_server.
const noUpstream = "XFetch; fwd=bypass; detail=no-upstream"

// ServeHTTP marks r.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	m := &mark{directive: h, host: r.Host}
	if h.Key != "" {
		m.key = replacerOf(r.Context()).ReplaceAll(h.Key, "")
	}
	if earlier := markOf(r); earlier != nil {
		m.claimed = earlier.claimed
	} else {
		header := w.Header()
		header["Cache-Status"] = append(header["Cache-Status"], noUpstream)
	}
	caddyhttp.SetVar(r.Context(), markVar, m)
	return next.ServeHTTP(w, r)
}

func markOf(r *http.Request) *mark {
	m, _ := caddyhttp.GetVar(r.Context(), markVar).(*mark)
	return m
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
