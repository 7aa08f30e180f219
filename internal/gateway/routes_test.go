package gateway

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/httpcache"
)

var hit = httpcache.Report{Outcome: httpcache.OutcomeHit}

func note(routes *Routes, times int, target string, report httpcache.Report) {
	r := httptest.NewRequest("GET", target, nil)
	for range times {
		routes.Note(r.Host, r.URL.Path, report)
	}
}

func TestBusyRoutesOutlastMadeUpOnes(t *testing.T) {
	routes := new(Routes)
	for i := range 20 * maxRoutes {
		note(routes, 1, fmt.Sprintf("http://%d%s.example/", i, strings.Repeat("x", 300)), hit)
		if i%100 == 0 {
			note(routes, 1, fmt.Sprint("http://shop.example/products/", i), hit)
		}
	}
	all := routes.Busiest(1 << 30)
	assert.LessOrEqual(t, len(all), maxRoutes)
	assert.Equal(t, RouteCounts{"shop.example", "/products/*", 205, []ResultCount{{Outcome: "hit", Requests: 205}}}, all[0])
	assert.Len(t, all[1].Host, maxName)
}

func TestARouteThatBecomesBusyDisplacesThoseThatWere(t *testing.T) {
	routes := new(Routes)
	for i := range maxRoutes {
		note(routes, 20, fmt.Sprintf("http://old%d.example/", i), hit)
	}
	for i := range 20 * maxRoutes {
		note(routes, 1, fmt.Sprintf("http://%d.example/", i), hit)
		if i%100 == 0 {
			note(routes, 1, "http://new.example/", hit)
		}
	}
	assert.Equal(t, "new.example", routes.Busiest(1)[0].Host)
}

func TestMadeUpCookiesAreCountedWithoutTheirNames(t *testing.T) {
	routes := new(Routes)
	for i := range 1000 {
		note(routes, 1, "/", httpcache.Report{Outcome: httpcache.OutcomePass, Reason: "credentials", Credential: fmt.Sprint("cookie:", i)})
	}
	results := routes.Busiest(1)[0].Results
	assert.Len(t, results, maxResults+1)
	assert.Equal(t, ResultCount{Outcome: "pass", Reason: "credentials", Requests: 1000 - maxResults}, results[0])
}

func BenchmarkNoteAHit(b *testing.B) {
	routes := new(Routes)
	b.ReportAllocs()
	for b.Loop() {
		routes.Note("shop.example", "/api/v2/products/12345", hit)
	}
}
