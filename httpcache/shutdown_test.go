package httpcache

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShutdownLetsALoadEndAndFailsNoRequest(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		proceed := make(chan struct{})
		g := start(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				<-proceed
			}
			respond(w, r.URL.Path, cc, minute)
		})
		g.get("/stored")
		first := g.later(t.Context(), http.MethodGet, "/slow")
		g.untilCalls(2)
		joined := g.later(t.Context(), http.MethodGet, "/slow")
		g.untilWaiting(3)

		ended := make(chan error, 1)
		go func() { ended <- g.Shutdown(t.Context()) }()
		path := "/"
		g.until("misses are passed on, and not stored", func() bool {
			path += "x"
			assert.Equal(t, path, g.get(path).body)
			calls := g.calls.Load()
			g.get(path)
			return g.calls.Load() > calls
		})
		calls := g.calls.Load()
		assert.Contains(t, g.get("/stored").cacheStatus(), "hit")
		assert.Empty(t, ended)

		close(proceed)
		assert.Equal(t, "/slow", (<-first).body)
		assert.Equal(t, "/slow", (<-joined).body)
		require.NoError(t, <-ended)
		assert.Equal(t, calls, g.calls.Load())
		assert.Equal(t, "/stored", g.get("/stored").body)
	})
}
