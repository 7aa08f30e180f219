package xfetchcaddy

import (
	"errors"
	"net/http"

	"github.com/caddyserver/caddy/v2"

	"github.com/xfetch/xfetch/internal/gateway"
)

func init() { caddy.RegisterModule(adminAPI{}) }

// adminAPI adds the proxy's admin API to Caddy's, under /xfetch.
type adminAPI struct{}

func (adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.xfetch", New: func() caddy.Module { return new(adminAPI) }}
}

const adminPrefix = "/xfetch"

func (adminAPI) Routes() (routes []caddy.AdminRoute) {
	for _, path := range gateway.AdminPaths {
		routes = append(routes, caddy.AdminRoute{Pattern: adminPrefix + path, Handler: caddy.AdminHandlerFunc(serveAdmin)})
	}
	return routes
}

func serveAdmin(w http.ResponseWriter, r *http.Request) error {
	app, err := caddy.ActiveContext().AppIfConfigured(appName)
	if err != nil {
		return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: errors.New("the config has no xfetch handler")}
	}
	http.StripPrefix(adminPrefix, app.(*App).store.admin).ServeHTTP(w, r)
	return nil
}
