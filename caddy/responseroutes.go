package xfetchcaddy

import (
	"context"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// proxyResponseKey finds the response that copy_response_headers reads. Caddy does not export it.
const proxyResponseKey caddy.CtxKey = "reverse_proxy_handle_response_context"

// withoutResponseRoutes returns a copy of proxy in which a response that handle_response
// matches becomes a [matchedResponse] error. The routes of handle_response may decide by
// client, so their answer is never stored: they run once the cache is done with the request.
func withoutResponseRoutes(ctx caddy.Context, proxy *reverseproxy.Handler) (*reverseproxy.Handler, error) {
	if len(proxy.HandleResponse) == 0 {
		return proxy, nil
	}
	loader := *proxy
	loader.HandleResponse = slices.Clone(proxy.HandleResponse)
	for i, handler := range proxy.HandleResponse {
		routes := caddyhttp.RouteList{{Handlers: []caddyhttp.MiddlewareHandler{postponed{handler.Routes}}}}
		if err := routes.ProvisionHandlers(ctx, nil); err != nil {
			return nil, err
		}
		loader.HandleResponse[i].Routes = routes
	}
	return &loader, nil
}

// postponed stands in for the routes of one handle_response.
type postponed struct{ routes caddyhttp.RouteList }

func (p postponed) ServeHTTP(_ http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	value, _ := replacerOf(r.Context()).Get(proxyPlaceholders + "status_code")
	status, _ := value.(int)
	return &matchedResponse{routes: p.routes, status: status, response: r.Context().Value(proxyResponseKey)}
}

// matchedResponse is a response, less its body, that handle_response is yet to handle.
type matchedResponse struct {
	routes   caddyhttp.RouteList
	status   int
	response any
}

func (*matchedResponse) Error() string     { return "handle_response matched the response" }
func (m *matchedResponse) StatusCode() int { return m.status }

// handle runs the routes for the client's own request.
func (m *matchedResponse) handle(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	r = r.WithContext(context.WithValue(r.Context(), proxyResponseKey, m.response))
	if err := m.routes.Compile(next).ServeHTTP(w, r); err != nil {
		return caddyhttp.Error(http.StatusBadGateway, err) // as reverse_proxy does: an error with a status keeps it
	}
	return nil
}
