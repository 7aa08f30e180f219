package httpcache

import (
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// A cleanup that touched the bubble's channels would end the process.
func TestAUsersTestMayLeaveABodyOpen(t *testing.T) {
	collected := make(chan struct{})
	synctest.Test(t, func(t *testing.T) {
		transport, err := NewTransport(roundTripFunc(func(*http.Request) (*http.Response, error) {
			body := io.NopCloser(strings.NewReader("hello"))
			return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Header: http.Header{cc: {"max-age=60"}}, Body: body}, nil
		}), Options{})
		require.NoError(t, err)
		defer transport.Close()
		resp, err := (&http.Client{Transport: transport}).Get("http://origin.test/") //nolint:bodyclose,noctx // the case under test
		require.NoError(t, err)
		runtime.AddCleanup(resp.Body.(*arrivingBody), func(ch chan struct{}) { close(ch) }, collected)
		synctest.Wait()
	})
	require.Eventually(t, func() bool {
		runtime.GC()
		select {
		case <-collected:
			return true
		default:
			return false
		}
	}, time.Minute, time.Millisecond)
}
