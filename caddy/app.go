package xfetchcaddy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap/exp/zapslog"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/internal/gateway"
	"github.com/xfetch/xfetch/metrics"
	"github.com/xfetch/xfetch/xfetch"
)

const (
	appName         = "xfetch"
	defaultMaxBytes = 256 << 20 // as in httpcache
	// shutdownTimeout is within the 10 s that Docker allows a process to stop.
	shutdownTimeout = 5 * time.Second
)

func init() { caddy.RegisterModule(App{}) }

// App holds the cache that all handlers share. Caddy loads it with its defaults
// if the config leaves it out. The cache survives a reload that leaves these
// options as they were. [httpcache.Options] describes most of them.
type App struct {
	MaxBytes             int64          `json:"max_bytes,omitempty"`
	MaxBodyBytes         int64          `json:"max_body_bytes,omitempty"`
	DefaultTTL           caddy.Duration `json:"default_ttl,omitempty"`
	Heuristic            bool           `json:"heuristic,omitempty"`
	CredentialHeaders    []string       `json:"credential_headers,omitempty"`
	ClientRevalidation   bool           `json:"client_revalidation,omitempty"`
	Refresh              string         `json:"refresh,omitempty"`
	Beta                 float64        `json:"beta,omitempty"`
	LoadTimeout          caddy.Duration `json:"load_timeout,omitempty"`
	MaxConcurrentLoads   int            `json:"max_concurrent_loads,omitempty"`
	DisableAdaptiveLimit bool           `json:"disable_adaptive_limit,omitempty"`

	// Redis is the URL of a server, Sentinel or Cluster, through which a fleet
	// shares responses and purges. It may hold placeholders such as {env.REDIS_URL}.
	Redis string `json:"redis,omitempty"`
	// Namespace is required with Redis. Only nodes with the same one share responses.
	Namespace string `json:"namespace,omitempty"`

	store    *store
	storeKey string
	servers  map[*caddyhttp.Server]bool // those that have a directive
	survey   func()                     // calls makePlans once, when every route has been provisioned
}

// stores outlives configs. Caddy provisions the new one before it cleans up the old.
var stores = caddy.NewUsagePool()

type store struct {
	*httpcache.Cache
	close      func() error
	admin      http.Handler
	compressed *xfetch.Cache[compressedKey, []byte]
}

// Destruct closes the cache. A reload does not wait for that, and the end of the process does.
func (s *store) Destruct() error {
	if caddy.Exiting() {
		s.shutdown()
	} else {
		go s.shutdown()
	}
	return nil
}

// shutdown lets the loads that have begun answer their clients, and reach Redis.
func (s *store) shutdown() {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if err := errors.Join(s.Shutdown(ctx), s.close(), s.compressed.Close()); err != nil {
		slog.New(currentLog{}).Warn("the cache did not close cleanly", "error", err)
	}
}

// CaddyModule returns the Caddy module information.
func (App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appName, New: func() caddy.Module { return new(App) }}
}

// Provision opens the cache, or takes over the last config's.
func (a *App) Provision(ctx caddy.Context) (err error) {
	a.servers = map[*caddyhttp.Server]bool{}
	a.survey = sync.OnceFunc(func() { a.makePlans(ctx.Slogger()) })
	for _, option := range []*string{&a.Redis, &a.Namespace} {
		if *option, err = caddy.NewReplacer().ReplaceOrErr(*option, true, true); err != nil {
			return err
		}
	}
	if (a.Redis == "") != (a.Namespace == "") {
		return errors.New("redis and namespace go together: only nodes with the same namespace share responses")
	}
	options, err := json.Marshal(a)
	if err != nil {
		return err
	}
	opened, _, err := stores.LoadOrNew(string(options), func() (caddy.Destructor, error) { return a.open(ctx) })
	if err != nil {
		return err
	}
	a.store, a.storeKey = opened.(*store), string(options)
	registry := ctx.GetMetricsRegistry()
	return errors.Join(registry.Register(metrics.NewCollector("caddy", a.store)), registry.Register(metrics.NewRequestCollector("caddy", a.store.Cache)))
}

func (a *App) open(ctx context.Context) (*store, error) {
	refresh, err := gateway.ParseRefresh(a.Refresh)
	if err != nil {
		return nil, fmt.Errorf("refresh: %w", err)
	}
	options := httpcache.Options{
		MaxBytes: a.MaxBytes, MaxBodyBytes: a.MaxBodyBytes, DefaultTTL: time.Duration(a.DefaultTTL), Heuristic: a.Heuristic,
		CredentialHeaders: a.CredentialHeaders, ClientRevalidation: a.ClientRevalidation,
		Beta: a.Beta, LoadTimeout: time.Duration(a.LoadTimeout), MaxConcurrentLoads: a.MaxConcurrentLoads,
		Refresh: refresh, DisableAdaptiveLimit: a.DisableAdaptiveLimit, Logger: slog.New(currentLog{}),
	}
	routes := new(gateway.Routes)
	options.OnRequest = func(r *http.Request, report httpcache.Report) {
		path := r.URL.Path
		if original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
			path = original.URL.Path
		}
		routes.Note(r.Host, path, report)
	}
	cache, closeCache, err := gateway.OpenCache(ctx, options, a.Redis, a.Namespace)
	if err != nil {
		return nil, err
	}
	compressed, err := newCompressedBodies(cmp.Or(a.MaxBytes, defaultMaxBytes))
	if err != nil {
		return nil, errors.Join(err, closeCache())
	}
	return &store{cache, closeCache, gateway.Admin(cache, routes), compressed}, nil
}

func appOf(ctx caddy.Context) (*App, error) {
	app, err := ctx.App(appName)
	if err != nil {
		return nil, err
	}
	return app.(*App), nil
}

// makePlans gives each upstream a plan for each directive that may come before it.
func (a *App) makePlans(log *slog.Logger) {
	for server := range a.servers {
		// A client may send any Host to any port, so servers are kept apart. The nodes
		// of a fleet may listen on different addresses, so a lone server has no name.
		name := strings.Join(server.Listen, " ")
		if a.Redis != "" && len(a.servers) == 1 {
			name = ""
		}
		for u, approach := range surveyOf(server) {
			u.plans = map[*Handler]*plan{}
			for _, handler := range approach.before {
				if directive, ok := handler.(*Handler); ok && u.plans[directive] == nil {
					u.plans[directive] = newPlan(u, directive, approach, server, name)
					for _, warning := range u.plans[directive].warnings {
						log.Warn(warning, "upstream", u.origin, "site", directive.site)
					}
				}
			}
		}
	}
}

// Start logs what keeps an upstream from being cached.
func (a *App) Start() error {
	a.survey()
	return nil
}

// Stop does nothing: requests may still be in progress.
func (*App) Stop() error { return nil }

// Cleanup closes the cache, unless another config has taken it over.
func (a *App) Cleanup() error {
	if a.store == nil {
		return nil
	}
	_, err := stores.Delete(a.storeKey)
	return err
}

// currentLog writes to the running config's default log. The logger of the
// config that opened the cache is closed by a reload.
type currentLog struct{}

func (currentLog) handler() slog.Handler {
	return zapslog.NewHandler(caddy.Log().Core(), zapslog.WithName(appName))
}

func (l currentLog) Enabled(ctx context.Context, level slog.Level) bool {
	return l.handler().Enabled(ctx, level)
}
func (l currentLog) Handle(ctx context.Context, r slog.Record) error {
	return l.handler().Handle(ctx, r)
}
func (l currentLog) WithAttrs(attrs []slog.Attr) slog.Handler { return l.handler().WithAttrs(attrs) }
func (l currentLog) WithGroup(name string) slog.Handler       { return l.handler().WithGroup(name) }

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
