//go:build unix

package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

// program returns the path of a program that CI installs, and elsewhere may skip the test.
func program(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("%s is not on PATH", name)
	}
	require.NoError(t, err)
	return path
}

// startServer runs a program until the test ends. In its arguments, ADDRESS stands for a free one.
func startServer(t *testing.T, name string, args ...string) (address string) {
	port, err := redistest.FreePort()
	require.NoError(t, err)
	address = fmt.Sprint("127.0.0.1:", port)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "ADDRESS", address)
	}
	server := exec.CommandContext(t.Context(), program(t, name), args...)
	server.Stdout, server.Stderr = t.Output(), t.Output()
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	return address
}

func writeFile(t *testing.T, name, text string) string {
	file := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

// documented returns the YAML under a heading of docs/deploying.md.
func documented(t *testing.T, heading string) string {
	page, err := os.ReadFile("../../docs/deploying.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)## " + heading + "\n.*?```yaml\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, block)
	return string(block[1])
}

func testBehindTraefik(t *testing.T, binary string) {
	var calls atomic.Int64
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		fmt.Fprint(w, calls.Add(1), " ", r.Host, " ", r.Header.Get("X-Forwarded-For"))
	}))
	defer origin.Close()
	p := startProcess(t, binary, "--origin", origin.URL, "--trusted-proxy", "127.0.0.1")
	_, adminPort, _ := net.SplitHostPort(p.admin)
	config := strings.NewReplacer("127.0.0.1:8080", p.listen, "9090", adminPort).Replace(documented(t, "Behind Traefik"))
	p.listen = startServer(t, "traefik", "--entrypoints.web.address=ADDRESS", "--providers.file.filename="+writeFile(t, "shop.yml", config),
		"--global.checknewversion=false", "--global.sendanonymoususage=false")
	require.Eventually(t, func() bool {
		r, _ := http.NewRequest(http.MethodGet, "http://"+p.listen+"/", nil)
		r.Host = "shop.example"
		resp, err := http.DefaultClient.Do(r)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	}, time.Minute, 20*time.Millisecond)

	assert.Equal(t, "1 shop.example 127.0.0.1, 127.0.0.1", p.get("/"), "a hit, on a page for which the origin saw both hops")
	assert.Equal(t, http.StatusOK, p.purge("url=http://shop.example/"))
	assert.Equal(t, "2 shop.example 127.0.0.1, 127.0.0.1", p.get("/"))
}

// Two pods, each with an application of its own, and the variables of the documented sidecar.
func testSidecars(t *testing.T, binary string) {
	variables := regexp.MustCompile(`name: (XFETCH_\w+), value: "(.*?)"`).FindAllStringSubmatch(documented(t, "As a sidecar"), -1)
	require.NotEmpty(t, variables)
	for _, variable := range variables {
		t.Setenv(variable[1], variable[2]) // startProcess's flags keep both listeners on loopback
	}
	t.Setenv("XFETCH_REDIS", "redis://"+redistest.Start(t).Addr)
	pod := func() *proxyProcess {
		t.Setenv("XFETCH_ORIGIN", numberingOrigin(t))
		return startProcess(t, binary)
	}
	a, b := pod(), pod()
	a.get("/ahead") // so that the two applications' numbers differ
	var path, page string
	n := 0
	require.Eventually(t, func() bool { // on a loaded machine, a round trip to Redis may time out
		n++
		path = fmt.Sprint("/", n)
		page = a.get(path)
		time.Sleep(50 * time.Millisecond)
		return b.get(path) == page
	}, 30*time.Second, time.Millisecond)
	a.purge("url=" + path)
	assert.Eventually(t, func() bool { return b.get(path) != page }, 30*time.Second, 5*time.Millisecond)
}
