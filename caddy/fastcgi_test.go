package xfetchcaddy

import (
	"fmt"
	"net"
	"net/http"
	"net/http/fcgi"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// php serves FastCGI, and answers with the variables that Caddy works out for it.
func (tw *twins) php(cacheControl string) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tw, err)
	tw.Cleanup(func() { assert.NoError(tw, listener.Close()) })
	go func() {
		_ = fcgi.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			tw.calls.Add(1)
			env := fcgi.ProcessEnv(r)
			w.Header().Set("Cache-Control", cacheControl)
			fmt.Fprintln(w, r.Host, r.URL.RequestURI(), env["SCRIPT_FILENAME"], env["PATH_TRANSLATED"], env["SERVER_ADDR"], env["REMOTE_USER"], env["TEAM"])
		}))
	}()
	for _, language := range []string{"en", "fr"} {
		require.NoError(tw, os.WriteFile(filepath.Join(tw.files, language, "index.php"), nil, 0o600))
	}
	return listener.Addr().String()
}

func TestPHPIsCachedByAllThatItIsTold(t *testing.T) {
	tw := newTwins(t)
	tw.load("xfetch;root FILES/{header.X-Lang};basic_auth /in USERS;request_header -Authorization;php_fastcgi " + tw.php("max-age=600") + " {;env TEAM {header.X-Team};}")
	english := []string{"X-Lang", "en"}
	for _, path := range []string{"/a", "/b?c", "/index.php/d", "/index.php/e"} {
		assert.Equal(t, 3, tw.visit(path, english, []string{"X-Lang", "fr"}, append(english, "X-Team", "web")), path)
	}
	assert.Zero(t, tw.visit("/in", append(english, ann...), append(english, bob...)))
}

func TestPHPIsToldTheSameInARefresh(t *testing.T) {
	tw := newTwins(t)
	tw.load("xfetch;root FILES/en;php_fastcgi " + tw.php("max-age=1, stale-while-revalidate=600"))
	page := tw.get("/a?b")
	for tw.calls.Load() < 3 {
		require.Equal(t, page, tw.get("/a?b"))
		time.Sleep(20 * time.Millisecond)
	}
	assert.EqualValues(t, 1, runningStore(t).Stats().Misses-runningStore(t).Stats().StaleAnswers)
}
