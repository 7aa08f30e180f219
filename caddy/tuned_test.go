package xfetchcaddy

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tuned runs a site with the settings in a folder that a test in sim/report holds to what tune prints.
func tuned(t *testing.T, folder string) *rig {
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join("../sim/report/testdata", folder, name))
		require.NoError(t, err)
		return string(text)
	}
	r := newRig(t)
	r.cacheControl.Store("")
	require.NoError(t, r.tryLoad(read("caddy.global"), "http://SITE {;"+read("caddy.directive")+"reverse_proxy ORIGIN;}"))
	return r
}

func TestTunesRulesCacheWhatItReplayed(t *testing.T) {
	r := tuned(t, "")
	r.stored("/shop/hats", "1 /shop/hats")
	r.expect("/shop/cart", "2 /shop/cart", "3 /shop/cart")
	r.stored("/a%20b/%7Bid%7D", "4 /a%20b/%7Bid%7D")
	r.expect("/other", "5 /other", "6 /other")
}

func TestTunesExclusionsAreBypassed(t *testing.T) {
	r := tuned(t, "never")
	for _, path := range []string{"/my%20account/a", "/my%20basket/a", "/caf%C3%A9/a", "/admin/a"} {
		assert.Equal(t, "XFetch; fwd=bypass; detail=rule", r.status(path), path)
	}
}

func TestTunesLifetimeYieldsToTheOriginUnlessForced(t *testing.T) {
	r := tuned(t, "never")
	r.stored("/none", "1 /none")
	r.cacheControl.Store("no-cache")
	r.expect("/a", "2 /a", "3 /a")
	r.cacheControl.Store("max-age=0")
	r.expect("/b", "4 /b", "5 /b")
	r.cacheControl.Store("max-age=31536000")
	r.get("/year")
	assert.Regexp(t, `hit; ttl=3153\d{4}`, r.status("/year"))

	r = tuned(t, "forced")
	r.cacheControl.Store("no-cache")
	r.stored("/a", "1 /a")
}

func TestTunesAdviceOnRefreshesIsFollowed(t *testing.T) {
	for folder, refreshes := range map[string]bool{"never": false, "": true} {
		t.Run(folder, func(t *testing.T) {
			r := tuned(t, folder)
			r.cacheControl.Store("max-age=1, must-revalidate")
			r.delay.Store(int64(100 * time.Millisecond))
			last := r.get("/shop/a")
			early := func() bool { // a fresh hit on a page that no client has fetched
				resp, page := r.send("GET", "http://"+r.site+"/shop/a")
				changed := page != last
				last = page
				return changed && isHit(resp.Header)
			}
			if refreshes {
				assert.Eventually(t, early, 30*time.Second, 5*time.Millisecond)
				return
			}
			for r.calls.Load() < 3 {
				require.False(t, early())
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
}
