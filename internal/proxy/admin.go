package proxy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/internal/gateway"
	"github.com/xfetch/xfetch/metrics"
)

// adminHandler asks for token, if there is one, on all but /healthz. A recording
// ends with serving, or it would hold up the shutdown.
func adminHandler(serving context.Context, cache *httpcache.Cache, routes *gateway.Routes, token string) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		metrics.NewCollector("proxy", cache),
		metrics.NewRequestCollector("proxy", cache),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", requireToken(token, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	api := requireToken(token, gateway.Admin(cache, routes))
	for _, path := range gateway.AdminPaths {
		mux.Handle(path, api)
	}
	mux.HandleFunc("GET /record", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		api.ServeHTTP(w, r.WithContext(ctx))
	})
	// A page in an operator's browser can reach loopback.
	return http.NewCrossOriginProtection().Handler(mux)
}

func requireToken(token string, next http.Handler) http.Handler {
	if token == "" {
		return next
	}
	// The time that it takes to compare two hashes says nothing of the token.
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || sha256.Sum256([]byte(strings.TrimSpace(given))) != want {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "Send the admin token as Authorization: Bearer TOKEN.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
