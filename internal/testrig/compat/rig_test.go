package compat

import (
	"bufio"
	"flag"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	compare = flag.Bool("released", false, "build the released commits, and run them beside the checkout")
	otherGo = flag.String("othergo", "", "a GOTOOLCHAIN, such as go1.27.5, with which to build the last release and the checkout too")
)

const (
	firstRelease = "6c33202"
	lastRelease  = "24d01bb"
	checkout     = ""

	nodePackage = "internal/testrig/compat/node"
	host        = "shop.example"
	patience    = 30 * time.Second
)

// release is a node's program.
type release struct{ name, program string }

// build compiles the node against a commit, with that commit's own requirements. An empty
// toolchain is the one that runs the test.
func build(t *testing.T, name, commit, toolchain string) release {
	root, err := filepath.Abs("../../..")
	require.NoError(t, err)
	dir, source := t.TempDir(), root
	run := func(in, advice string, command ...string) {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Dir, cmd.Env = in, append(os.Environ(), "GOWORK=off")
		if toolchain != "" {
			cmd.Env = append(cmd.Env, "GOTOOLCHAIN="+toolchain, "GOROOT=")
		}
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s\n%s", advice, output)
	}
	if commit != checkout {
		source = t.TempDir()
		archive := filepath.Join(dir, "released.tar")
		run(root, "this needs the git history; in a shallow clone, run git fetch --unshallow", "git", "archive", "-o", archive, commit)
		run(source, "unpacking the release", "tar", "-xf", archive)
		require.NoError(t, os.RemoveAll(filepath.Join(source, nodePackage)))
		require.NoError(t, os.CopyFS(filepath.Join(source, nodePackage), os.DirFS("node")))
	}
	r := release{name, filepath.Join(dir, name)}
	run(source, "the node must build against every release", "go", "build", "-trimpath", "-o", r.program, "./"+nodePackage)
	return r
}

type node struct {
	t          *testing.T
	name, addr string
	stop       func()
}

// start runs a node until the test ends. With a Redis, it waits for the node to subscribe.
func (r release) start(t *testing.T, redisAddr string) *node {
	cmd := exec.Command(r.program, "-name", r.name, "-redis", redisAddr)
	cmd.Stderr = t.Output()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	stop := sync.OnceFunc(func() {
		require.NoError(t, stdin.Close())
		require.NoError(t, cmd.Wait())
	})
	t.Cleanup(stop)
	addr, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	n := &node{t, r.name, strings.TrimSpace(addr), stop}
	if redisAddr != "" {
		for _, kind := range stores {
			n.await(kind+" has subscribed", func() bool { return n.call(kind, "subscribed", "") == "true" })
		}
	}
	return n
}

// request takes header names and values in turn.
func (n *node) request(method, target, body string, header ...string) string {
	n.t.Helper()
	req, err := http.NewRequestWithContext(n.t.Context(), method, "http://"+n.addr+target, strings.NewReader(body))
	require.NoError(n.t, err)
	req.Host = host
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	require.NoError(n.t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	require.NoError(n.t, err)
	require.Equal(n.t, http.StatusOK, resp.StatusCode, "%s on %s: %s", target, n.name, answer)
	return string(answer)
}

func (n *node) call(kind, verb, id string) string {
	n.t.Helper()
	return n.request(http.MethodPost, "/"+kind+"/"+verb+"?id="+url.QueryEscape(id), "")
}

func (n *node) await(what string, condition func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		require.True(n.t, time.Now().Before(deadline), "on %s, it never happened that %s", n.name, what)
	}
}
