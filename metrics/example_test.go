package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/xfetch/xfetch/metrics"
	"github.com/xfetch/xfetch/xfetch"
)

func ExampleNewCollector() {
	users, err := xfetch.New(xfetch.Options[int, string]{
		TTL:  time.Minute,
		Load: func(context.Context, int) (string, error) { return "Ada", nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer users.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector("users", users))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	for range 3 {
		if _, err := users.Get(context.Background(), 7); err != nil {
			log.Fatal(err)
		}
	}

	scrape := httptest.NewRecorder()
	handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "xfetch_hits") || strings.HasPrefix(line, "xfetch_misses") {
			fmt.Print(line)
		}
	}
	// Output:
	// xfetch_hits_total{cache="users"} 2
	// xfetch_misses_total{cache="users"} 1
}
