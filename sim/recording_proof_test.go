package sim_test

import (
	"compress/gzip"
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/xfetch"
)

var traces = flag.String("traces", "", "a folder of key traces, as gzip text with one number a line; it turns on the long proof of recordings")

// traceKeys reads a trace's keys in order, again and again.
func traceKeys(t *testing.T, name string) func(*rand.Rand) func() uint64 {
	file, err := os.Open(filepath.Join(*traces, name+".txt.gz"))
	require.NoError(t, err)
	defer file.Close()
	r, err := gzip.NewReader(file)
	require.NoError(t, err)
	text, err := io.ReadAll(r)
	require.NoError(t, err)
	var keys []uint64
	for line := range strings.FieldsSeq(string(text)) {
		key, err := strconv.ParseUint(line, 10, 64)
		require.NoError(t, err)
		keys = append(keys, key)
	}
	return func(*rand.Rand) func() uint64 {
		i := -1
		return func() uint64 { i++; return keys[i%len(keys)] }
	}
}

// Each workload runs at a rate that is recorded whole, and at one that is sampled.
func TestRecordingsAtFullSize(t *testing.T) {
	if *traces == "" {
		t.Skip("give -traces")
	}
	const ttl = 10 * time.Second
	for _, c := range []struct {
		name    string
		traffic liveTraffic
	}{
		{"long-tail", liveTraffic{options: liveOptions{TTL: ttl}, keys: zipfKeys(1_000_000, 1.1)}},
		{"writes", liveTraffic{options: liveOptions{TTL: ttl, MaxEntries: 20_000}, keys: zipfKeys(200_000, 1.01), deleted: 0.001}},
		{"oltp", liveTraffic{options: liveOptions{TTL: ttl, MaxEntries: 25_000}, keys: traceKeys(t, "oltp")}},
		{"orm-busy", liveTraffic{options: liveOptions{TTL: ttl, MaxEntries: 6000}, keys: traceKeys(t, "orm-busy")}},
	} {
		for _, rate := range []float64{3000, 100_000} {
			traffic := c.traffic
			traffic.rate, traffic.loadTime, traffic.warm, traffic.span = rate, 20*time.Millisecond, 2*ttl, 6*ttl
			t.Run(c.name+"/"+strconv.Itoa(int(rate)), func(t *testing.T) { checkPrediction(t, traffic) })
			if traffic.options.MaxEntries == 0 {
				traffic.options.Refresh = xfetch.Never
				t.Run(c.name+"/"+strconv.Itoa(int(rate))+"/advice", func(t *testing.T) { checkAdvice(t, traffic, sim.SweepConfig{Seeds: 1}) })
			}
		}
	}
}
