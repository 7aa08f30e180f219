package proxy

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (p *runningProxy) ask(method, target string) string {
	_, body := p.send(method, p.admin+target)
	return body
}

func TestAnOperatorCanSeeWhyARouteMisses(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	p := startProxy(t, countingOrigin(t), func(c *Config) { c.AccessLog = log })
	for _, path := range []string{"/products/1", "/products/1", "/about"} {
		p.get(path)
	}
	for _, path := range []string{"/products/2", "/products/3", "/products/4"} {
		p.get(path, "Cookie", "_ga=1; consent=s3cret")
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) { // a request is counted after it is answered
		assert.JSONEq(t, `{"routes": [{"host": "shop.example", "route": "/products/*", "requests": 5, "results": [
			{"outcome": "pass", "reason": "credentials", "credential": "cookie:consent", "requests": 3},
			{"outcome": "hit", "requests": 1},
			{"outcome": "miss", "reason": "uri-miss", "requests": 1}]}]}`, p.ask("GET", "/routes?limit=1"))
	}, 20*time.Second, time.Millisecond)

	var stored struct {
		Total     int
		Responses []struct {
			Status, TTL int
			Fresh       bool
			Header      map[string]string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(p.ask("GET", "/stored?url=/products/1")), &stored))
	require.Equal(t, 1, stored.Total)
	page := stored.Responses[0]
	assert.Equal(t, []any{200, true, "pages"}, []any{page.Status, page.Fresh, page.Header["Cache-Tag"]})
	assert.InDelta(t, 570, page.TTL, 30)
	assert.JSONEq(t, `{"total": 0, "responses": []}`, p.ask("GET", "/stored?url=/products/2"))
	for _, target := range []string{"/stored", "/stored?url=products", "/stored?url=/a&soft=true", "/stored?url=/a&limit=-1", "/routes?limit=many"} {
		resp, body := p.send("GET", p.admin+target)
		assert.Equal(t, http.StatusBadRequest, resp.StatusCode, target)
		assert.Contains(t, body, `"error"`)
	}

	require.NoError(t, p.stop())
	var credentials []string
	for _, line := range readLog(t, log) {
		credentials = append(credentials, line.Credential)
	}
	assert.ElementsMatch(t, []string{"", "", "", "cookie:consent", "cookie:consent", "cookie:consent"}, credentials)
}

func TestAPurgeSaysWhatItDropped(t *testing.T) {
	p := startProxy(t, countingOrigin(t))
	p.get("/a")
	p.get("/b")
	for _, query := range []string{"all=true&host=", "all=true&host=a&host=b", "host=shop.example", "group=a", `group=%22a%22&host=a`, "tag=pages&url=a"} {
		assert.Equal(t, http.StatusBadRequest, p.purge(query), query)
	}
	assert.JSONEq(t, `{"dropped": 0}`, p.ask("POST", "/purge?tag=pages&host=other.example"))
	assert.JSONEq(t, `{"dropped": 2}`, p.ask("POST", "/purge?tag=pages&host=shop.example"))
	assert.Equal(t, "3", p.get("/a"))
}

func TestARecordingEndsWholeWhenTheProxyStops(t *testing.T) {
	p := startProxy(t, countingOrigin(t))
	resp, err := proxyClient.Get("http://" + p.admin + "/record?seconds=3600")
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Contains(t, p.ask("GET", "/record"), "Another recording")
	p.get("/products/17")

	require.NoError(t, p.stop())
	assert.NotContains(t, p.logged.String(), "outlasted")
	recording, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Contains(t, string(recording), "/products/*")
}
