//go:build unix

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

// TestInstalledProxy runs the command as a user gets it: installed without the
// workspace, as a process, and driven by flags and signals.
func TestInstalledProxy(t *testing.T) {
	dir := t.TempDir()
	install := exec.CommandContext(t.Context(), "go", "install", ".")
	install.Env = append(os.Environ(), "GOWORK=off", "GOBIN="+dir)
	output, err := install.CombinedOutput()
	require.NoError(t, err, "%s", output)
	binary := filepath.Join(dir, "xfetch")

	for name, test := range map[string]func(*testing.T, string){
		"reloads, and keeps its cache over a restart": testSignals,
		"follows a failover behind one address":       testFailover,
		"does what tune advises":                      testTunedRules,
		"runs behind Traefik":                         testBehindTraefik,
		"runs as a sidecar":                           testSidecars,
		"feeds the dashboard and the alerts":          testMonitoring,
	} {
		t.Run(name, func(t *testing.T) { test(t, binary) })
	}
}

func testSignals(t *testing.T, binary string) {
	dir := t.TempDir()
	rules := filepath.Join(dir, "rules")
	require.NoError(t, os.WriteFile(rules, []byte("rule {\npath /account\nbypass\n}\n"), 0o600))
	flags := []string{"--origin", numberingOrigin(t), "--config", rules, "--snapshot", filepath.Join(dir, "cache")}
	p := startProcess(t, binary, flags...)
	assert.Equal(t, []string{"1", "1", "2"}, []string{p.get("/"), p.get("/"), p.get("/account")})

	require.NoError(t, os.Truncate(rules, 0))
	require.NoError(t, p.command.Process.Signal(syscall.SIGHUP))
	p.awaitLog("the old rules stay")
	assert.Equal(t, []string{"3", "4"}, []string{p.get("/account"), p.get("/account")})

	require.NoError(t, p.stop())
	p = startProcess(t, binary, flags...)
	assert.Equal(t, "1", p.get("/"))
	assert.Equal(t, http.StatusOK, p.purge("url=/"))
	assert.Equal(t, "5", p.get("/"))
}

// A managed Redis moves its address to the new master, and leaves open the
// connections to the old one, which then refuses every write.
func testFailover(t *testing.T, binary string) {
	redistest.NeedReal(t, "replication")
	old, promoted := redistest.Start(t), redistest.Start(t)
	var master atomic.Pointer[redistest.Server]
	master.Store(old)
	p := startProcess(t, binary, "--origin", numberingOrigin(t), "--namespace", "shop", "--redis", "redis://"+relay(t, func() string { return master.Load().Addr }))
	reachesRedis := func() bool { return p.purge("tag=a") == http.StatusOK }
	require.Eventually(t, reachesRedis, 20*time.Second, 50*time.Millisecond)

	master.Store(promoted)
	host, port, _ := net.SplitHostPort(promoted.Addr)
	require.NoError(t, old.Client(t).Do(t.Context(), "replicaof", host, port).Err())
	require.Eventually(t, reachesRedis, 20*time.Second, 50*time.Millisecond)
}

// relay returns an address whose new connections lead to target.
func relay(t *testing.T, target func() string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	carry := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", target())
			if err != nil {
				_ = client.Close()
				continue
			}
			go carry(client, server)
			go carry(server, client)
		}
	}()
	return listener.Addr().String()
}

// numberingOrigin answers with its number of requests so far. The query is its Cache-Control.
func numberingOrigin(t *testing.T) string {
	var n atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "" {
			w.Header().Set("Cache-Control", "max-age=600")
		} else if r.URL.RawQuery != "none" {
			w.Header().Set("Cache-Control", r.URL.RawQuery)
		}
		fmt.Fprint(w, n.Add(1))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

type proxyProcess struct {
	t             *testing.T
	command       *exec.Cmd
	log           string
	listen, admin string
	stop          func() error
}

func startProcess(t *testing.T, binary string, flags ...string) *proxyProcess {
	p := &proxyProcess{t: t, log: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.log)
	require.NoError(t, err)
	defer log.Close()
	p.command = exec.Command(binary, append([]string{"proxy", "--listen", "0", "--admin", "0"}, flags...)...)
	p.command.Stderr = log
	require.NoError(t, p.command.Start())
	p.stop = sync.OnceValue(func() error {
		_ = p.command.Process.Signal(syscall.SIGTERM)
		return p.command.Wait()
	})
	t.Cleanup(func() { assert.NoError(t, p.stop()) })
	addresses := p.awaitLog(`listen=(\S+) admin=(\S+)\n`)
	p.listen, p.admin = addresses[1], addresses[2]
	return p
}

func (p *proxyProcess) awaitLog(pattern string) (match []string) {
	require.EventuallyWithT(p.t, func(t *assert.CollectT) {
		text, _ := os.ReadFile(p.log)
		match = regexp.MustCompile(pattern).FindStringSubmatch(string(text))
		assert.NotNil(t, match, "%s", text)
	}, 30*time.Second, 5*time.Millisecond)
	return match
}

func (p *proxyProcess) get(path string) string {
	_, body := p.send(path)
	return body
}

func (p *proxyProcess) send(path string) (http.Header, string) {
	r, err := http.NewRequest(http.MethodGet, "http://"+p.listen+path, nil)
	require.NoError(p.t, err)
	r.Host = "shop.example"
	resp, err := http.DefaultClient.Do(r)
	require.NoError(p.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(p.t, err)
	return resp.Header, string(body)
}

func (p *proxyProcess) purge(form string) int {
	resp, err := http.Post("http://"+p.admin+"/purge", "application/x-www-form-urlencoded", strings.NewReader(form))
	require.NoError(p.t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}
