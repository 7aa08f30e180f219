package report

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
)

// view is what testdata/frames.html saw in one frame.
type view struct {
	Dark          bool
	LeastContrast float64 // of the charts' text
	TooWide       []string
	Tables        int
	First, Moved  []struct {
		Title, Options, Gateways string
		Figures                  []string
	}
}

// lookInChromium loads the pages, and fails if they ask for anything more.
func lookInChromium(t *testing.T, pages map[string]string) map[string]view {
	t.Helper()
	browser, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("chromium is not on the PATH")
	}
	require.NoError(t, err)

	posted := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch page, ok := pages[r.URL.Path]; {
		case ok:
			fmt.Fprint(w, page)
		case r.URL.Path == "/":
			http.ServeFile(w, r, "testdata/frames.html")
		case r.URL.Path == "/views":
			body, _ := io.ReadAll(r.Body) // a part would not be JSON
			posted <- body
		default:
			assert.Equal(t, "/favicon.ico", r.URL.Path)
		}
	}))
	defer server.Close()

	// The browser's helpers may still write to it as the test ends, which t.TempDir would report.
	profile, err := os.MkdirTemp("", "xfetch-chromium")
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(profile) }()

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, browser, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars",
		"--no-proxy-server", "--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir="+profile, "--dump-dom", server.URL)
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	require.Len(t, posted, 1, "%v: %s", err, output)

	var views map[string]view
	require.NoError(t, json.Unmarshal(<-posted, &views))
	return views
}

func TestPagesInABrowser(t *testing.T) {
	w := slowLog("/a", "/"+strings.Repeat("long", 50)+"/x", "/b?"+strings.Repeat("q", 200))
	w.TTL = 10 * time.Second
	tuning, err := sim.Sweep(t.Context(), sim.SweepConfig{
		Workload: w, AdaptiveBetas: []float64{0.25, 1, 3}, MaxStale: time.Second, OtherTTLs: []time.Duration{time.Minute}, Seeds: 2,
	})
	require.NoError(t, err)
	tuned := OfSweep("shop.log", tuning)
	tuned.ShowKeys = true
	views := lookInChromium(t, map[string]string{
		"/tune": written(t, tuned, HTML), "/sim": written(t, OfRun("cliff", simulate(t, smallCliff())), HTML),
	})
	require.Len(t, views, 7)
	for name, v := range views {
		assert.Empty(t, v.TooWide, name)
		assert.Equal(t, strings.Contains(name, "dark"), v.Dark, name)
		assert.Greater(t, v.LeastContrast, 3.0, name)
		assert.GreaterOrEqual(t, v.Tables, 2, name)
	}
	for _, name := range []string{"desk", "phone"} {
		moved := views[name].Moved
		require.Len(t, moved, 3, name)
		for i, beta := range []string{"0.25", "1", "3"} {
			assert.Contains(t, moved[i].Title, "β="+beta, name)
			assert.Regexp(t, `Beta: +`+beta+",", moved[i].Options, name)
			assert.Equal(t, beta != "1", strings.Contains(moved[i].Gateways, "beta "+beta), name)
			require.Len(t, moved[i].Figures, 2, name)
		}
		assert.True(t, moved[0].Figures[1] != moved[2].Figures[1], "%s: the refresh times move", name)

		still := views[name+" without script"]
		assert.Empty(t, still.Moved, "no slider is shown")
		require.Len(t, still.First, 1, name)
		assert.Equal(t, views[name].First[0].Title, still.First[0].Title)
		assert.Len(t, still.First[0].Figures, 2)
	}
}
