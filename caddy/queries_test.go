package xfetchcaddy

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withAPI runs a site whose API answers with its number of requests so far, and the body that it got.
func withAPI(t *testing.T, directives string) (r *rig, ask func(method, path, body string, fields ...string) string) {
	r = newRig(t)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", r.cacheControl.Load().(string))
		if strings.Contains(string(body), "mutation") {
			w.Header().Set("Cache-Group-Invalidation", `"books"`)
		} else {
			w.Header().Set("Cache-Groups", `"books"`)
		}
		fmt.Fprintf(w, `{"data":{"a":[%d,%s]}}`, r.calls.Add(1), body)
	}))
	t.Cleanup(api.Close)
	r.load(directives + ";reverse_proxy " + api.Listener.Addr().String())
	return r, func(method, path, body string, fields ...string) (call string) {
		t.Helper()
		_, answer, err := r.exchange(method, "http://"+r.site+path, body, append([]string{"Content-Type", "application/json"}, fields...)...)
		require.NoError(t, err)
		call, echoed, _ := strings.Cut(strings.TrimPrefix(answer, `{"data":{"a":[`), ",")
		assert.Equal(t, body+"]}}", echoed)
		return call
	}
}

func TestReadsWithABodyAreCached(t *testing.T) {
	_, ask := withAPI(t, "xfetch {;rule {;path /search;read_only;};}")
	assert.Equal(t, []string{"1", "1", "2", "3", "3", "4", "5"}, []string{
		ask("POST", "/search", `"a"`), ask("POST", "/search", `"a"`), ask("POST", "/search", `"b"`),
		ask("QUERY", "/other", `"a"`), ask("QUERY", "/other", `"a"`), ask("POST", "/other", `"a"`), ask("POST", "/other", `"a"`),
	})
	long := `"` + strings.Repeat("x", 2<<20) + `"`
	assert.NotEqual(t, ask("POST", "/search", long), ask("POST", "/search", long))
}

func TestAMutationPurgesItsGroupOnItsSite(t *testing.T) {
	const query, mutation = `{"query":"{books{id}}"}`, `{"query":"mutation{add}"}`
	for _, directives := range []string{"", "request_header Host app.internal"} {
		t.Run(directives, func(t *testing.T) {
			_, ask := withAPI(t, "xfetch {;graphql;};"+directives)
			assert.Equal(t, []string{"1", "1", "2", "1", "3", "4", "5"}, []string{
				ask("POST", "/", query), ask("POST", "/", query),
				ask("POST", "/", mutation, "Host", "other.example", "X-Forwarded-Host", "shop.example"), ask("POST", "/", query),
				ask("POST", "/", mutation), ask("POST", "/", mutation), ask("POST", "/", query),
			})
		})
	}
}

func TestARefreshSendsTheBodyAgain(t *testing.T) {
	r, ask := withAPI(t, "xfetch {;read_only;}")
	r.cacheControl.Store("max-age=1, stale-while-revalidate=600")
	for ask("POST", "/", `"a"`) == "1" {
		time.Sleep(20 * time.Millisecond)
	}
}

func TestPerUserGoesByWhomCaddyHasAuthenticated(t *testing.T) {
	tw := newTwins(t)
	tw.load("xfetch[per_user];root FILES/en;basic_auth /in USERS;request_header -Authorization;php_fastcgi " + tw.php("private, max-age=600"))
	assert.Equal(t, 2, tw.visit("/in", ann, bob, guest))
	assert.Equal(t, 2, tw.visit("/out", member, admin, guest))
}
