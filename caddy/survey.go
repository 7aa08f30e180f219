package xfetchcaddy

import (
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/intercept"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

type handlers = []caddyhttp.MiddlewareHandler

// survey finds the handlers that may run before each [upstream] of a server. It decides
// nothing about a request: it only learns which fields the config may have changed.
type survey struct {
	server   *caddyhttp.Server
	site     *caddyhttp.Route   // the top-level route that it is in
	invoking []*caddyhttp.Route // a named route may invoke itself
	found    map[*upstream]*approach
}

// approach is the way to an [upstream].
type approach struct {
	before handlers
	sites  []*caddyhttp.Route // several, for a named route
}

func surveyOf(server *caddyhttp.Server) map[*upstream]*approach {
	s := &survey{server: server, found: map[*upstream]*approach{}}
	s.walkRoutes(server.Routes, nil)
	return s.found
}

// walkRoutes visits routes, which come after before, and returns their handlers.
func (s *survey) walkRoutes(routes caddyhttp.RouteList, before handlers) handlers {
	within, topLevel := make([]handlers, len(routes)), s.site == nil
	for i := range routes {
		earlier := slices.Clip(before)
		for j := range i {
			if leadsTo(&routes[j], &routes[i]) {
				earlier = append(earlier, within[j]...)
			}
		}
		if topLevel {
			s.site = &routes[i]
		}
		within[i] = s.walkRoute(&routes[i], earlier)
	}
	return slices.Concat(within...)
}

func (s *survey) walkRoute(route *caddyhttp.Route, before handlers) handlers {
	all := slices.Clip(before)
	for _, handler := range route.Handlers {
		var responses []caddyhttp.ResponseHandler // whose routes may go on to the next handler
		switch h := handler.(type) {
		case *caddyhttp.Subroute:
			all = append(all, s.walkRoutes(h.Routes, all)...)
			if h.Errors != nil {
				all = append(all, s.walkRoutes(h.Errors.Routes, all)...)
			}
		case *caddyhttp.Invoke:
			if named := s.server.NamedRoutes[h.Name]; named != nil && !slices.Contains(s.invoking, named) {
				s.invoking = append(s.invoking, named)
				all = append(all, s.walkRoute(named, all)...)
				s.invoking = s.invoking[:len(s.invoking)-1]
			}
		case *upstream:
			s.note(h, all)
			responses = h.proxy.HandleResponse
		case *reverseproxy.Handler:
			responses = h.HandleResponse
		case *intercept.Intercept:
			responses = h.HandleResponse
		}
		all = append(all, handler)
		for _, response := range responses {
			all = append(all, s.walkRoutes(response.Routes, all)...)
		}
	}
	return all[len(before):]
}

func (s *survey) note(u *upstream, before handlers) {
	if s.found[u] == nil {
		s.found[u] = new(approach)
	}
	a := s.found[u]
	a.before, a.sites = append(a.before, before...), append(a.sites, s.site)
}

// hostsOf returns the names that sites answer to.
func hostsOf(sites ...*caddyhttp.Route) (hosts []string) {
	for _, site := range sites {
		for _, matcher := range slices.Concat(site.MatcherSets...) {
			if host, ok := matcher.(*caddyhttp.MatchHost); ok {
				hosts = append(hosts, *host...)
			}
		}
	}
	return hosts
}
