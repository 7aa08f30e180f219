package report

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
)

// The tests of the proxy and of Caddy run the same files.
func TestRulesAreThoseThatTheGatewaysRun(t *testing.T) {
	for folder, c := range map[string]struct {
		policy       sim.Policy
		staleIfError time.Duration
		paths        Paths
		options      Options
	}{
		".": {
			policy: sim.Policy{Strategy: sim.Adaptive, Beta: 1.5, Stale: 90 * time.Second}, staleIfError: time.Hour,
			paths: Paths{Include: []string{"/shop/*", "/a b/{id}"}, Exclude: []string{"/shop/cart*"}},
		},
		"never": {
			policy: sim.Policy{Strategy: sim.Singleflight},
			paths:  Paths{Exclude: []string{"/my%20account/*", "/my basket/*", "/caf%C3%A9/*", "admin/*"}},
		},
		"forced": {policy: sim.Policy{Strategy: sim.Classic, Beta: 4}, options: Options{ForceTTL: true}},
	} {
		content := sweepContent{paths: c.paths, options: c.options, Tuning: &sim.Tuning{
			Workload:       sim.Workload{TTL: 10 * time.Minute, StaleIfError: c.staleIfError},
			Recommendation: sim.Recommendation{Point: sim.Point{Policy: c.policy}},
		}}
		for file, got := range map[string]string{
			"proxy.rules": content.proxyRules(), "proxy.flags": content.proxyFlags(),
			"caddy.directive": content.caddyDirective(), "caddy.global": content.caddyGlobal(),
		} {
			want, err := os.ReadFile(filepath.Join("testdata", folder, file))
			require.NoError(t, err)
			assert.Equal(t, string(want), got+"\n", "%s/%s", folder, file)
		}
	}
}

func TestStaleAnswersAloneTurnRefreshOff(t *testing.T) {
	c := sweepContent{Tuning: &sim.Tuning{Workload: sim.Workload{TTL: time.Minute}}}
	assert.Equal(t, "Proxy and Caddy: default_ttl 1m, stale_while_revalidate 5s, refresh never.",
		c.gatewaySummary(sim.Point{Policy: sim.Policy{Strategy: sim.SWR, Stale: 5 * time.Second}}))
}
