package httpcache

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const staleIfError = "max-age=60, stale-if-error=600"

// slowLog takes a second over each line.
type slowLog struct{}

func (slowLog) Write(p []byte) (int, error) {
	time.Sleep(time.Second)
	return len(p), nil
}

// The failure is logged just after the load's callers are released, so the log holds the load there.
func TestStaleAnswerReportsTheFailureThatItStandsInFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var report Report
		cache, err := New(Options{
			Logger:    slog.New(slog.NewTextHandler(slowLog{}, nil)),
			OnRequest: func(_ *http.Request, r Report) { report = r },
		})
		require.NoError(t, err)
		defer cache.Close()
		g := gateway{cache, t}
		g.get(routeTo(counting(cc, staleIfError)), "/")
		time.Sleep(2 * time.Minute)

		w := g.get(routeTo(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Millisecond)
			w.WriteHeader(http.StatusServiceUnavailable)
		}), "/")
		assert.Equal(t, "1", w.Body.String())
		assert.Equal(t, http.StatusServiceUnavailable, report.OriginStatus)
		assert.Equal(t, time.Millisecond, report.OriginTime)
	})
}

// A 304 for another version needs a second call of the router, for which it is then too late.
func TestLoadWhoseClientHasLeftBeforeTheRouterIsCalledIsNoFailureOfTheOrigin(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		g.get(routeTo(counting(cc, staleIfError, "ETag", `"old"`)), "/")
		time.Sleep(2 * time.Minute)

		changed := routeTo(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			if w.Header().Set("ETag", `"new"`); r.Header.Get("If-None-Match") != "" {
				w.WriteHeader(http.StatusNotModified)
				return
			}
			respond(w, "new", cc, staleIfError)
		})
		leaving, leave := context.WithTimeout(t.Context(), time.Millisecond)
		defer leave()
		var first sync.WaitGroup
		first.Go(func() { _, _ = g.serve(leaving, changed, "/") })
		synctest.Wait()

		assert.Equal(t, "new", g.get(changed, "/").Body.String())
		first.Wait()
		assert.Zero(t, g.engine.Stats().LoadErrors)
	})
}
