package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/metrics"
)

func TestRequestsAreCountedByRuleOutcomeAndReason(t *testing.T) {
	cached, err := httpcache.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", r.URL.RawQuery)
	}), httpcache.Options{Rules: []httpcache.Rule{{Host: "*.com", Path: "/static/*"}}})
	require.NoError(t, err)
	defer cached.Close()
	for range 3 {
		for _, target := range []string{"/?max-age=600", "/?private", "/static/a?max-age=600"} {
			cached.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", target, nil))
		}
	}
	require.NoError(t, testutil.CollectAndCompare(metrics.NewRequestCollector("pages", cached), strings.NewReader(`
# HELP xfetch_http_requests_total HTTP requests, by how they were answered and why they were no hit.
# TYPE xfetch_http_requests_total counter
xfetch_http_requests_total{cache="pages",outcome="hit",reason="",rule="",site=""} 2
xfetch_http_requests_total{cache="pages",outcome="hit",reason="",rule="*.com/static/*",site=""} 2
xfetch_http_requests_total{cache="pages",outcome="miss",reason="uri-miss",rule="",site=""} 1
xfetch_http_requests_total{cache="pages",outcome="miss",reason="uri-miss",rule="*.com/static/*",site=""} 1
xfetch_http_requests_total{cache="pages",outcome="pass",reason="private",rule="",site=""} 3
`)))
}

func TestSitesPastTheBoundShareALabel(t *testing.T) {
	cache, err := httpcache.New(httpcache.Options{})
	require.NoError(t, err)
	defer cache.Close()
	next := func(http.ResponseWriter, *http.Request) error { return nil }
	for i := range 2000 {
		require.NoError(t, cache.Serve(httptest.NewRecorder(), httptest.NewRequest("OPTIONS", "/", nil), httpcache.Route{Next: next, Site: strconv.Itoa(i % 1000)}))
	}
	bySite := map[string]uint64{}
	cache.RequestCountsByLabel(func(site, _, _, _ string, n uint64) { bySite[site] += n })
	require.Equal(t, []uint64{2, 2, 0, 2 * (1000 - 256), 2000}, []uint64{bySite["0"], bySite["255"], bySite["256"], bySite["(other)"], cache.Stats().Misses})
}
