package main

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/metrics"
)

const purgeUsage = "Give url=URL, url=/PATH or tag=TAG, each as often as needed and percent-encoded, or all=true."

func adminHandler(cache *httpcache.Cache) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		metrics.NewCollector("proxy", cache),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("POST /purge", func(w http.ResponseWriter, r *http.Request) { purge(cache, w, r) })
	// A page in an operator's browser can reach loopback.
	return http.NewCrossOriginProtection().Handler(mux)
}

func purge(cache *httpcache.Cache, w http.ResponseWriter, r *http.Request) {
	valid := r.ParseForm() == nil && len(r.Form) > 0
	for name, values := range r.Form {
		// An unknown name is most likely the rest of a URL that was not encoded.
		valid = valid && (name == "url" || name == "tag" || name == "all" && values[0] == "true")
	}
	if !valid {
		http.Error(w, purgeUsage, http.StatusBadRequest)
		return
	}

	var err error
	for _, target := range r.Form["url"] {
		err = errors.Join(err, cache.Purge(r.Context(), target))
	}
	for _, tag := range r.Form["tag"] {
		err = errors.Join(err, cache.PurgeTag(r.Context(), tag))
	}
	if r.Form.Has("all") {
		err = errors.Join(err, cache.PurgeAll(r.Context()))
	}
	switch {
	case errors.Is(err, httpcache.ErrPurgeTarget):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, "Purged on this node. Redis has not been reached yet, and will be tried again.", http.StatusBadGateway)
	default:
		fmt.Fprintln(w, "purged")
	}
}
