package xfetchcaddy

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

var released = flag.Bool("released", false, "build the last release, and run it beside the checkout")

const releasedCommit = "24d01bb"

// startReleased runs the last release's Caddy, with a rig's origin and addresses of its own.
func startReleased(r *rig, global, sites string) *rig {
	dir := r.TempDir()
	for _, command := range [][]string{
		{"git", "-C", "..", "archive", "-o", filepath.Join(dir, "released.tar"), releasedCommit},
		{"tar", "-C", dir, "-xf", filepath.Join(dir, "released.tar")},
		{"go", "-C", filepath.Join(dir, "caddy"), "build", "-trimpath", "-o", filepath.Join(dir, "released"), "./cmd/caddy"},
	} {
		output, err := exec.CommandContext(r.Context(), command[0], command[1:]...).CombinedOutput()
		require.NoError(r, err, "%s", output)
	}
	old := &rig{T: r.T, site: r.second, second: r.second, origin: r.origin, client: r.client}
	old.moveAdmin()
	config, err := old.adapt(global, sites)
	require.NoError(r, err)
	require.NoError(r, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	process := exec.CommandContext(r.Context(), filepath.Join(dir, "released"), "run", "--config", filepath.Join(dir, "config.json"))
	require.NoError(r, process.Start())
	r.Cleanup(func() { _ = process.Wait() }) // it is killed as the test ends
	require.Eventually(r, func() bool {
		conn, err := net.Dial("tcp", old.site)
		return err == nil && conn.Close() == nil
	}, time.Minute, 20*time.Millisecond)
	return old
}

func TestPurgesCrossToAndFromTheLastRelease(t *testing.T) {
	if !*released {
		t.Skip("pass -released")
	}
	global := "xfetch {;redis redis://" + redistest.Start(t).Addr + ";namespace shop;}"
	const sites = "http://SITE {;xfetch;handle_path /app/* {;request_header Host app.internal;reverse_proxy ORIGIN {;header_down Cache-Tag t{path};};};}"
	current := newRig(t)
	require.NoError(t, current.tryLoad(global, sites))
	old := startReleased(current, global, sites)

	page := 0
	for _, nodes := range [][2]*rig{{old, current}, {current, old}} {
		from, to := nodes[0], nodes[1]
		for _, purge := range []string{"url=http://shop.example/app/PAGE", "url=/app/PAGE", "url=http://shop.example/app/*", "tag=t/PAGE", "all=true", "a write"} {
			page++
			path, stored := fmt.Sprint("/app/", page), ""
			require.Eventually(t, func() bool { // earlier purges may still be arriving
				stored = to.get(path)
				time.Sleep(300 * time.Millisecond)
				return to.get(path) == stored
			}, 30*time.Second, time.Millisecond)
			if purge == "a write" {
				from.send("POST", "http://"+from.site+path)
			} else {
				require.Equal(t, http.StatusOK, from.purge(strings.ReplaceAll(purge, "PAGE", fmt.Sprint(page))))
			}
			require.Eventually(t, func() bool { return to.get(path) != stored }, 30*time.Second, 10*time.Millisecond, "%s, from the release: %t", purge, from == old)
		}
	}
}
