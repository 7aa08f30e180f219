//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const wrkScript = `function done(summary, latency)
	local e = summary.errors
	print(string.format("result %d %f %f %f %d", summary.requests, summary.requests / summary.duration * 1e6,
		latency:percentile(99.9) / 1e3, latency.max / 1e3, e.connect + e.read + e.write + e.status + e.timeout))
end`

type wrkResult struct {
	requests      int64
	rate          float64
	p999, slowest float64 // milliseconds
}

// wrk loads url. Its requests are plain GETs, unless lua changes them.
func (r *rig) wrk(ctx context.Context, url string, length time.Duration, lua string) (load wrkResult, err error) {
	script := filepath.Join(r.dir, "report.lua")
	if err := os.WriteFile(script, []byte(lua+"\n"+wrkScript), 0o644); err != nil {
		return load, err
	}
	output, err := exec.CommandContext(ctx, "wrk", fmt.Sprint("-t", *threads), fmt.Sprint("-c", *connections),
		fmt.Sprint("-d", int(length.Seconds())), "-s", script, url).CombinedOutput()
	if err != nil {
		return load, fmt.Errorf("wrk: %w\n%s", err, output)
	}
	_, result, _ := bytes.Cut(output, []byte("result "))
	var failures int
	if _, err := fmt.Sscan(string(result), &load.requests, &load.rate, &load.p999, &load.slowest, &failures); err != nil || failures > 0 {
		return load, fmt.Errorf("wrk did not run cleanly:\n%s", output)
	}
	return load, nil
}
