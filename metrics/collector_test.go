package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/families"
	"github.com/xfetch/xfetch/internal/testrig/congested"
	"github.com/xfetch/xfetch/metrics"
	"github.com/xfetch/xfetch/xfetch"
)

type fixed xfetch.Stats

func (f fixed) Stats() xfetch.Stats { return xfetch.Stats(f) }

func registryOf(t testing.TB, caches map[string]metrics.Source) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	for name, cache := range caches {
		require.NoError(t, registry.Register(metrics.NewCollector(name, cache)))
	}
	return registry
}

func scrape(t testing.TB, registry *prometheus.Registry) string {
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	require.Equal(t, http.StatusOK, w.Code, w.Body)
	return w.Body.String()
}

func TestEachCountHasItsMetric(t *testing.T) {
	page := scrape(t, registryOf(t, map[string]metrics.Source{"a": fixed{
		Hits: 1, Misses: 2, Waits: 3, StaleAnswers: 4, Backoffs: 5, Loads: 6, LoadErrors: 7,
		EarlyRefreshes: 8, Evictions: 9, Expirations: 10, Entries: 11, Bytes: 12,
		Remote: xfetch.RemoteStats{
			Hits: 13, Locks: 14, Waits: 15, WaitTimeouts: 16, Bypasses: 17, Errors: 18, BadEntries: 19,
			Invalidations: 20, Resubscribes: 21, Pending: 22, BreakerOpen: true,
		},
		SnapshotSkips: 23, RefreshesRead: 24, RefreshesUnread: 25,
		ColdMisses: 1, ExpiredMisses: 2, EvictedMisses: 3, InvalidatedMisses: 4,
	}}))
	for i, name := range []string{
		"hits_total", "misses_total", "waits_total", "stale_answers_total", "backoffs_total", "loads_total", "load_errors_total",
		"early_refreshes_total", "evictions_total", "expirations_total", "entries", "size_bytes",
		"remote_hits_total", "remote_locks_total", "remote_waits_total", "remote_wait_timeouts_total", "remote_bypasses_total",
		"remote_errors_total", "remote_bad_entries_total", "remote_invalidations_total", "remote_resubscribes_total",
		"remote_pending_invalidations", "snapshot_skips_total", "refreshes_read_total", "refreshes_unread_total",
	} {
		assert.Contains(t, page, fmt.Sprintf("\nxfetch_%s{cache=\"a\"} %d\n", name, i+1))
	}
	for i, cause := range []string{"cold", "expired", "evicted", "invalidated"} {
		assert.Contains(t, page, fmt.Sprintf("\nxfetch_miss_causes_total{cache=\"a\",cause=%q} %d\n", cause, i+1))
	}
	assert.Contains(t, page, `xfetch_remote_breaker_open{cache="a"} 1`)
	assert.Contains(t, page, `xfetch_remote_subscribed{cache="a"} 0`)
}

func TestNoFieldOfStatsIsLeftOut(t *testing.T) {
	page := func(stats xfetch.Stats) string {
		return scrape(t, registryOf(t, map[string]metrics.Source{"a": fixed(stats)}))
	}
	var stats xfetch.Stats
	var change func(reflect.Value)
	change = func(fields reflect.Value) {
		for field, value := range fields.Fields() {
			before := page(stats)
			switch {
			case !field.IsExported():
				continue
			case value.Kind() == reflect.Struct:
				change(value)
			case value.Kind() == reflect.Bool:
				value.SetBool(true)
			default:
				value.Set(reflect.ValueOf(1).Convert(field.Type))
			}
			assert.NotEqual(t, before, page(stats), field.Name)
		}
	}
	change(reflect.ValueOf(&stats).Elem())
}

func TestEveryMetricIsDocumented(t *testing.T) {
	docs, err := os.ReadFile("../docs/metrics.md")
	require.NoError(t, err)
	for _, family := range families.All {
		assert.Contains(t, string(docs), "| `xfetch_"+family.Name+"` |")
	}
}

func TestACongestedClassIsNamedWhileItIsSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, stop := congested.Cache(t, "tenant-\xff")
		registry := registryOf(t, map[string]metrics.Source{"a": cache})
		assert.Regexp(t, `\nxfetch_origin_load_limit{cache="a",class=".+tenant-.+xff.+",origin=""} [1-9]`, scrape(t, registry))
		assert.Contains(t, scrape(t, registry), "\nxfetch_origin_loads_queued{")
		stop()
		assert.NotContains(t, scrape(t, registry), "xfetch_origin_")
	})
}

func TestNamesFollowTheConventions(t *testing.T) {
	problems, err := testutil.CollectAndLint(metrics.NewCollector("a", fixed{}))
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestCachesShareARegistry(t *testing.T) {
	registry := registryOf(t, map[string]metrics.Source{"a": fixed{Hits: 1}, `"b"`: fixed{Hits: 2}})
	page := scrape(t, registry)
	assert.Contains(t, page, `xfetch_hits_total{cache="a"} 1`)
	assert.Contains(t, page, `xfetch_hits_total{cache="\"b\""} 2`)

	assert.ErrorAs(t, registry.Register(metrics.NewCollector("a", fixed{})), new(prometheus.AlreadyRegisteredError))
	assert.ErrorContains(t, registry.Register(metrics.NewCollector("\xff", fixed{})), "UTF-8")
	require.True(t, registry.Unregister(metrics.NewCollector("a", fixed{})))
	assert.NotContains(t, scrape(t, registry), `cache="a"`)
}

func TestARealCacheIsReportedWithoutItsKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, err := xfetch.New(xfetch.Options[string, int]{
			TTL: time.Minute,
			Load: func(_ context.Context, key string) (int, error) {
				time.Sleep(40 * time.Millisecond)
				if key == "s3cret-bad" {
					return 0, errors.New(key)
				}
				return 1, nil
			},
		})
		require.NoError(t, err)
		registry := registryOf(t, map[string]metrics.Source{"a": cache})

		_, err = cache.Get(t.Context(), "s3cret-bad")
		require.Error(t, err)
		for range 900 {
			_, err = cache.Get(t.Context(), "s3cret")
			require.NoError(t, err)
			time.Sleep(time.Minute/900 - time.Nanosecond)
		}
		time.Sleep(time.Second)
		require.NoError(t, cache.Close())

		page := scrape(t, registry)
		for _, line := range []string{
			`xfetch_hits_total{cache="a"} 899`,
			`xfetch_load_errors_total{cache="a"} 1`,
			`xfetch_load_duration_seconds_bucket{cache="a",le="0.025"} 0`,
			`xfetch_load_duration_seconds_bucket{cache="a",le="0.05"} 3`,
			`xfetch_load_duration_seconds_bucket{cache="a",le="+Inf"} 3`,
			`xfetch_load_duration_seconds_sum{cache="a"} 0.12`,
			`xfetch_refresh_gap_seconds_bucket{cache="a",le="30"} 1`,
			`xfetch_refresh_gap_seconds_count{cache="a"} 1`,
		} {
			assert.Contains(t, page, line+"\n")
		}
		assert.NotContains(t, page, "s3cret")
	})
}

func BenchmarkScrape(b *testing.B) {
	cache, err := xfetch.New(xfetch.Options[int, int]{TTL: time.Minute, MaxEntries: 1 << 20})
	require.NoError(b, err)
	defer cache.Close()
	registry := registryOf(b, map[string]metrics.Source{"a": cache})
	for b.Loop() {
		scrape(b, registry)
	}
}
