package xfetchcaddy

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/intercept"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

var errMisplaced = errors.New("xfetch cannot go in handle_errors, handle_response or intercept: put it in the site's ordinary routes")

// wrapUpstreams turns each reverse_proxy that may follow a directive into an [upstream].
// It is called while that directive is loaded, with the modules around it.
//
// Caddy loads handlers in the order in which they run, so those that follow are still
// JSON. Rewriting that needs no later hook, and any refusal reaches caddy validate.
func wrapUpstreams(server *caddyhttp.Server, around []caddy.Module) error {
	ordinary := wrapRest(server.Routes)
	if !ordinary && server.Errors != nil && slices.ContainsFunc(server.Errors.Routes, isUnloaded) {
		return errMisplaced
	}
	for _, module := range around {
		switch module := module.(type) {
		case *caddyhttp.Subroute:
			if !wrapRest(module.Routes) {
				return errMisplaced
			}
		case *reverseproxy.Handler, *intercept.Intercept:
			return errMisplaced
		}
	}
	// Named routes are loaded last, and in any order. So a directive in one covers no other.
	for _, route := range server.NamedRoutes {
		if ordinary || slices.ContainsFunc(route.HandlersRaw, mentionsDirective) {
			wrapHandlers(route.HandlersRaw)
		}
	}
	return nil
}

func mentionsDirective(handler json.RawMessage) bool {
	return bytes.Contains(handler, []byte(`"xfetch"`))
}

func isUnloaded(route caddyhttp.Route) bool { return route.HandlersRaw != nil }

// wrapRest wraps the route that is being loaded, and those that a request can take after
// it. It returns false if all the routes have been loaded.
func wrapRest(routes caddyhttp.RouteList) bool {
	current := slices.IndexFunc(routes, isUnloaded)
	if current < 0 {
		return false
	}
	for i := current; i < len(routes); i++ {
		if i == current || leadsTo(&routes[current], &routes[i]) {
			wrapHandlers(routes[i].HandlersRaw)
		}
	}
	return true
}

// leadsTo reports whether a request can take both routes of one list, unlike two sites
// or two handle blocks.
func leadsTo(earlier, later *caddyhttp.Route) bool {
	return !earlier.Terminal && (earlier.Group == "" || earlier.Group != later.Group)
}

// wrapHandlers changes handlers in place, since Caddy may be part of the way through them.
func wrapHandlers(handlers []json.RawMessage) {
	for i, raw := range handlers {
		if !bytes.Contains(raw, []byte("reverse_proxy")) {
			continue
		}
		// Numbers stay as they are written, and whatever is malformed is left for Caddy to report.
		var handler map[string]json.RawMessage
		var name string
		if json.Unmarshal(raw, &handler) != nil || json.Unmarshal(handler["handler"], &name) != nil {
			continue
		}
		switch name {
		case "reverse_proxy":
			// With both of these it is a forward_auth, which must be asked every time.
			if handler["rewrite"] == nil || handler["handle_response"] == nil {
				handlers[i] = encoded(map[string]json.RawMessage{"handler": encoded(upstreamID.Name()), "proxy": raw})
			}
		case "subroute":
			var routes []map[string]json.RawMessage
			if json.Unmarshal(handler["routes"], &routes) != nil {
				continue
			}
			for _, route := range routes {
				var inner []json.RawMessage
				if json.Unmarshal(route["handle"], &inner) == nil {
					wrapHandlers(inner)
					route["handle"] = encoded(inner)
				}
			}
			handler["routes"] = encoded(routes)
			handlers[i] = encoded(handler)
		}
	}
}

// encoded is for values that were decoded from JSON, and so cannot fail to encode.
func encoded(value any) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}
