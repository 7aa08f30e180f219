//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startTuned tunes on a log, and starts a proxy with the rules and flags as they are printed.
func startTuned(t *testing.T, binary string, tuneFlags ...string) (p *proxyProcess, proxyFlags string) {
	log := "time,path,status,duration_ms\n"
	paths := []string{"/shop/shoes", "/shop/cart", "/my%20account/orders", "/caf%C3%A9/menu"}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 4000 {
		at := time.Date(2027, 1, 1, 0, 0, 3*i, 0, time.UTC)
		log += fmt.Sprintf("%s,%s/%d,200,100\n", at.Format(time.RFC3339), paths[i%len(paths)], random.IntN(25))
	}
	tune := exec.CommandContext(t.Context(), binary, append([]string{"tune", "--json", "--log", "-", "--ttl", "10m", "--seeds", "1"}, tuneFlags...)...)
	tune.Stdin, tune.Stderr = strings.NewReader(log), t.Output()
	output, err := tune.Output()
	require.NoError(t, err)
	var printed struct {
		Recommendation struct {
			Rules string `json:"proxy_rules"`
			Flags string `json:"proxy_flags"`
		}
	}
	require.NoError(t, json.Unmarshal(output, &printed))
	advice, rules := printed.Recommendation, filepath.Join(t.TempDir(), "rules")
	require.NoError(t, os.WriteFile(rules, []byte(advice.Rules), 0o600))
	return startProcess(t, binary, append(strings.Fields(advice.Flags), "--origin", numberingOrigin(t), "--config", rules)...), advice.Flags
}

// lifetime returns how long a target is fresh for, to the minute, or 0 if it is not served from the cache.
func (p *proxyProcess) lifetime(target string) time.Duration {
	p.get(target)
	header, _ := p.send(target)
	var seconds time.Duration
	_, _ = fmt.Sscanf(header.Get("Cache-Status"), "XFetch; hit; ttl=%d", &seconds) // fails for a miss
	return (seconds * time.Second).Round(time.Minute)
}

func testTunedRules(t *testing.T, binary string) {
	const tuned, year = 10 * time.Minute, 365 * 24 * time.Hour
	check := func(p *proxyProcess, want map[string]time.Duration) {
		for target, lifetime := range want {
			assert.Equal(t, lifetime, p.lifetime(target), target)
		}
	}

	p, flags := startTuned(t, binary, "--exclude", "/my%20account/*", "--exclude", "/café/*", "--max-waited", "100%")
	assert.Equal(t, "--refresh never", strings.TrimSpace(flags))
	check(p, map[string]time.Duration{
		"/shop/shoes?none": tuned, "/shop/shoes?no-cache": 0, "/shop/shoes?max-age=0": 0, "/shop/shoes?max-age=31536000": year,
		"/my%20account/orders": 0, "/my%20%61ccount/orders": 0, "/caf%C3%A9/menu": 0,
	})

	p, _ = startTuned(t, binary, "--include", "/shop/*", "--exclude", "/shop/cart*", "--force-ttl")
	check(p, map[string]time.Duration{
		"/shop/shoes?no-cache": tuned, "/shop/shoes?max-age=31536000": tuned, "/shop/shoes?private": 0,
		"/shop/cart": 0, "/other?none": 0, "/other?max-age=31536000": year,
	})
}
