package gateway

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
)

func TestARecordingOfAnHTTPCacheIsReplayed(t *testing.T) {
	recorded := httptest.NewRecorder()
	var loads int
	synctest.Test(t, func(t *testing.T) {
		site, err := httpcache.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(10 * time.Millisecond)
			w.Header().Set("Cache-Control", "max-age=5")
		}), httpcache.Options{})
		require.NoError(t, err)
		defer func() { assert.NoError(t, site.Shutdown(t.Context())) }()
		ask := func(w http.ResponseWriter, query string) int {
			status, _ := Record(w, httptest.NewRequest("GET", "/record"+query, nil), site.Cache)
			return status
		}
		for _, query := range []string{"?seconds=0", "?seconds=3601", "?seconds=1m", "?second=5", "?seconds=1&seconds=2"} {
			assert.Equal(t, http.StatusBadRequest, ask(httptest.NewRecorder(), query), query)
		}

		done := make(chan int, 1)
		go func() { done <- ask(recorded, "?seconds=60") }()
		synctest.Wait()
		assert.Equal(t, http.StatusConflict, ask(httptest.NewRecorder(), ""))
		for i := 0; len(done) == 0; i++ {
			site.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/users/"+strconv.Itoa(i%20)+"?token=hunter2", nil))
			time.Sleep(20 * time.Millisecond)
		}
		assert.Equal(t, http.StatusOK, <-done)
		loads = int(site.Stats().Loads)
	})
	assert.NotContains(t, recorded.Body.String(), "hunter2")
	assert.Contains(t, recorded.Body.String(), "/users/*")

	w, err := sim.ReplayRecordings(t.Context(), []accesslog.Source{{Reader: recorded.Body}})
	require.NoError(t, err)
	w.Warmup, w.WarmupLives = 0, 0
	report, err := sim.Run(t.Context(), sim.Config{Workload: w, Strategies: []sim.Strategy{sim.Adaptive}})
	require.NoError(t, err)
	assert.Equal(t, 5*time.Second, w.TTL)
	assert.InEpsilon(t, loads, report.Results[0].Loads, 0.1)
}
