package httpcache

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAWaitForAnothersLoadIsTraced(t *testing.T) {
	type nameKey struct{}
	synctest.Test(t, func(t *testing.T) {
		waited := map[string]time.Duration{}
		cached, err := NewHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			respond(w, "page", cc, minute)
		}), Options{TraceWait: func(request context.Context) func(context.Context) {
			began := time.Now()
			return func(context.Context) { waited[request.Value(nameKey{}).(string)] = time.Since(began) }
		}})
		require.NoError(t, err)
		defer cached.Close()
		var requests sync.WaitGroup
		for _, name := range []string{"miss", "collapsed", "hit"} {
			requests.Go(func() {
				cached.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(context.WithValue(t.Context(), nameKey{}, name), "GET", "/", nil))
			})
			time.Sleep(600 * time.Millisecond)
		}
		requests.Wait()
		assert.Equal(t, map[string]time.Duration{"collapsed": 400 * time.Millisecond}, waited)
	})
}
