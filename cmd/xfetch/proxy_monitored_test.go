//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

const alertRules = "../../metrics/alerts.yml"

func TestAlertRules(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), program(t, "promtool"), "test", "rules", "../../metrics/testdata/alerts_test.yml").CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// monitoredQueries returns the dashboard's queries as Grafana sends them, and each series that an alert reads.
func monitoredQueries(t *testing.T) (queries []string) {
	text, err := os.ReadFile("../../metrics/dashboard.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))
	variables := strings.NewReplacer("$job", ".*", "$cache", "proxy", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	require.NotEmpty(t, queries)
	rules, err := os.ReadFile(alertRules)
	require.NoError(t, err)
	return append(queries, regexp.MustCompile(`[\w:]*xfetch_[\w:]+(\{.*?\})?`).FindAllString(string(rules), -1)...)
}

// Every query must find series in a Prometheus that scrapes a proxy in front of an overloaded origin.
func testMonitoring(t *testing.T, binary string) {
	program(t, "prometheus")
	worker := make(chan struct{}, 1)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case worker <- struct{}{}:
			time.Sleep(25 * time.Millisecond)
			<-worker
			w.Header().Set("Cache-Control", "max-age=60")
		case <-r.Context().Done():
		}
	}))
	defer origin.Close()
	p := startProcess(t, binary, "--origin", origin.URL, "--namespace", "shop", "--redis", "redis://"+redistest.Start(t).Addr)
	rules, err := filepath.Abs(alertRules)
	require.NoError(t, err)
	config := fmt.Sprintf("{global: {scrape_interval: 250ms, evaluation_interval: 500ms}, rule_files: [%q], "+
		"scrape_configs: [{job_name: shop, static_configs: [{targets: [%q]}]}]}", rules, p.admin)
	prometheus := startServer(t, "prometheus", "--web.listen-address=ADDRESS", "--log.level=warn",
		"--config.file="+writeFile(t, "prometheus.yml", config), "--storage.tsdb.path="+t.TempDir())

	var clients sync.WaitGroup
	defer clients.Wait()
	flood, stop := context.WithCancel(t.Context())
	defer stop()
	clients.Go(func() {
		impatient := http.Client{Timeout: 500 * time.Millisecond}
		for i := 0; flood.Err() == nil; i++ {
			clients.Go(func() {
				if resp, err := impatient.Get(fmt.Sprint("http://", p.listen, "/search?q=", i)); err == nil {
					_ = resp.Body.Close()
				}
			})
			time.Sleep(5 * time.Millisecond)
		}
	})

	hasSeries := func(query string) bool {
		resp, err := http.PostForm("http://"+prometheus+"/api/v1/query", url.Values{"query": {query}})
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		var answer struct {
			Data struct{ Result []json.RawMessage }
		}
		return json.NewDecoder(resp.Body).Decode(&answer) == nil && len(answer.Data.Result) > 0
	}
	empty := append(monitoredQueries(t), fmt.Sprintf(`xfetch_origin_load_limit{origin=%q, class="/search"}`, origin.Listener.Addr()))
	for end := time.Now().Add(time.Minute); len(empty) > 0 && time.Now().Before(end); time.Sleep(time.Second) {
		empty = slices.DeleteFunc(empty, hasSeries)
	}
	assert.Empty(t, empty)
}
