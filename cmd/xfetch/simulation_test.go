package main

import (
	"context"
	"encoding/json"
	"fmt"
	"go/parser"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const smallRun = " --keys 100 --rate 500 --ttl 10s --duration 25s"

type commandResult struct {
	status   int
	out, err string
}

func runLine(ctx context.Context, stdin io.Reader, line string) commandResult {
	var out, err strings.Builder
	status := run(ctx, strings.Fields(line), streams{stdin, &out, &err})
	return commandResult{status, out.String(), err.String()}
}

func mustRunLine(t *testing.T, line string) string {
	t.Helper()
	r := runLine(t.Context(), nil, line)
	require.Zero(t, r.status, r.err)
	return r.out
}

// sampleLog has 600 GETs of three keys, a POST, and a torn line 3.
func sampleLog() string {
	log := "time,method,path,duration_ms\n1700000000.5,POST,/form,5\n17000\n"
	for i := range 600 {
		log += fmt.Sprintf("%d.25,GET,/item/%d,%d\n", 1700000000+i, i%3, 10+100*(i%3))
	}
	return log
}

func folderContents(t *testing.T) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	contents := map[string]string{}
	for _, e := range entries {
		content, _ := os.ReadFile(e.Name()) // a folder has none
		contents[e.Name()] = string(content)
	}
	return contents
}

func TestSimShowsTheCliff(t *testing.T) {
	r := runLine(t.Context(), nil, "sim --keys 200 --rate 4000 --duration 65s")
	require.Zero(t, r.status, r.err)
	assert.Empty(t, r.err, "no progress bar without a terminal")
	assert.Regexp(t, `(?s)^cliff.*naive +│.*█.*singleflight +│.*classic +│.*adaptive +│.*With adaptive, .* peak fell`, strings.ReplaceAll(r.out, "\n", " "))
}

func TestSimJSONIsAllThatIsPrinted(t *testing.T) {
	t.Chdir(t.TempDir())
	out := mustRunLine(t, "sim --json --out r.csv"+smallRun)
	require.True(t, json.Valid([]byte(out)))
	assert.JSONEq(t, `["naive","singleflight","jitter","swr","refresh-ahead","keep-warm","xfetch-paper","classic","adaptive"]`, gjson.Get(out, "strategies.#.name").Raw)
	assert.Equal(t, out, mustRunLine(t, "sim --json"+smallRun))
	assert.NotEqual(t, gjson.Get(out, "strategies").Raw, gjson.Get(mustRunLine(t, "sim --json --seed 2"+smallRun), "strategies").Raw)
}

func TestFlagsOverrideTheScenario(t *testing.T) {
	out := mustRunLine(t, "sim --json --scenario long-tail --keys 7 --rate 30 --zipf 0.5 --arrivals even --ttl 2s --stale-if-error 3s "+
		"--max-entries 5 --preload --instances 4 --tier shared --load-time 20ms --load-sigma 0 --key-sigma 0.25 --pool 6 "+
		"--outage 10%-20% --duration 50s --warmup 0 --seed 9 --beta 2 --window 25% --strategy classic,refresh-ahead")
	assert.Equal(t, "long-tail (changed): 7 keys, 30 reads/s, Zipf 0.5, even arrivals, TTL 2 s, all stored at the start, loads of 20 ms, "+
		"σ 0.25 between keys, an origin pool of 6, an outage from 5 s to 10 s, 4 instances, a shared tier, at most 5 entries, "+
		"stale-if-error 3 s. Counted for 50 s, on seed 9, with β=2.", gjson.Get(out, "input.description").Str)
	assert.JSONEq(t, `["refresh-ahead","classic"]`, gjson.Get(out, "strategies.#.name").Raw)
	assert.Equal(t, 0.25, gjson.Get(out, "strategies.0.window").Num)
}

func TestBadFlagsAreRefusedBeforeTheLogIsRead(t *testing.T) {
	for line, want := range map[string]string{
		"sim --scenario cliffs":              "choose from cliff, ",
		"sim --strategy lru":                 "--strategy must be one of",
		"sim --keys 0":                       "--keys must be positive",
		"sim --rate 1e12":                    "the limit is",
		"sim --rate NaN":                     "--rate must be positive",
		"sim --rate -5":                      "--rate must be positive, not -5",
		"sim --ttl -1s":                      "--ttl must not be negative",
		"sim --log --json":                   "--log: expected",
		"sim --log - --date-order ymd":       "--date-order is",
		"sim --log - --duration-unit h":      "--duration-unit is",
		"sim --instances 0":                  "--instances must be",
		"sim --outage 40%-30%":               "--outage: expected",
		"sim --time-field ts":                "need --log",
		"sim --log=":                         "--log is empty",
		"sim --log - --rate 5":               "cannot go with",
		"sim --log - --ttl 60":               "--ttl",
		"sim --log - --ttl 0":                "--ttl must be positive",
		"sim --log - --duration 0":           "--duration must be",
		"sim --log - --beta 0":               "--beta must be",
		"sim --log - --beta=-1":              "--beta must be",
		"sim --log - --window 0":             "--window must be",
		"sim --log - --load-sigma 9":         "--load-sigma must be",
		"sim --log - --tier redis":           "--tier must be",
		"sim --log - --time-zone Mars/Base":  "--time-zone",
		"tune --log - --max-waited 0.1":      "percentage with its sign",
		"tune --log - --max-waited 101%":     "--max-waited must be",
		"tune --log - --max-extra-load NaN%": "--max-extra-load must be",
		"tune --log - --seeds 0":             "--seeds must be",
		"tune --log - --seeds 1000000":       "--seeds must be",
		"tune --log - --beta 1,0":            "--beta must be",
	} {
		r := runLine(t.Context(), iotest.ErrReader(io.ErrNoProgress), line)
		assert.Equal(t, exitUsage, r.status, line)
		assert.Contains(t, r.err, want, line)
		assert.Empty(t, r.out, line)
	}
}

func TestReplayReportsWhatItLeftOut(t *testing.T) {
	text := runLine(t.Context(), strings.NewReader(sampleLog()), "sim --log -")
	assert.Regexp(t, `Left out 1 request whose method is not GET or HEAD\. Skipped 1 unreadable line; the first is line 3`, strings.ReplaceAll(text.out, "\n", " "))

	object := runLine(t.Context(), strings.NewReader(sampleLog()), "sim --log - --json")
	assert.JSONEq(t, `[600,3,1,3,1]`, gjson.Get(object.out, "input.[requests,keys,skipped,first_skipped_line,other_methods]").Raw)
}

func TestLogFlagsReachTheReader(t *testing.T) {
	log := "a,b,c,d,e,f\n01/02/2024 10:00:00,GET,/x,q=1,shop.example,30\n01/02/2024 10:00:09,PUT,/x,q=1,shop.example,30\n"
	flags := "tune --json --log - --time-field a --method-field b --path-field c --query-field d --host-field e --duration-field f --duration-unit ms"
	assert.Contains(t, runLine(t.Context(), strings.NewReader(log), flags).err, "--date-order")

	r := runLine(t.Context(), strings.NewReader(log), flags+" --date-order dmy --show-keys")
	require.Zero(t, r.status, r.err)
	assert.JSONEq(t, `[1,"shop.example/x?q=1",0.03]`, gjson.Get(r.out, "[input.other_methods,keys_at_risk.0.key,keys_at_risk.0.load_time_seconds]").Raw)
}

func TestTuneBeginsWithOptionsToPaste(t *testing.T) {
	out := mustRunLine(t, "tune --warmup 10s --beta 0.5,1 --max-extra-load 200%"+smallRun)
	_, err := parser.ParseExpr(out[strings.Index(out, "xfetch.Options["):strings.Index(out, "Proxy and Caddy")])
	assert.NoError(t, err)
	assert.Regexp(t, `TTL: +10 \* time\.Second,`, out)

	out = mustRunLine(t, "tune --json --warmup 0 --beta 1 --max-waited 0.1% --max-extra-load 0"+smallRun)
	assert.JSONEq(t, `[{"max_waited":0.001,"max_extra_load":0},false]`, gjson.Get(out, "[goal,recommendation.met]").Raw)
}

func TestOutWritesEachFormat(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("a,b.HTML", []byte("old"), 0o600))
	mustRunLine(t, "sim --out a,b.HTML --out r.svg --out r.png --out r.csv --out r.json"+smallRun)
	contents := folderContents(t)
	assert.Len(t, contents, 5, "no temporary file is left")
	for name, start := range map[string]string{"a,b.HTML": "<!DOCTYPE html>", "r.svg": "<?xml", "r.png": "\x89PNG", "r.csv": "strategy,", "r.json": "{"} {
		assert.True(t, strings.HasPrefix(contents[name], start), name)
	}
	if info, err := os.Stat("a,b.HTML"); assert.NoError(t, err) && runtime.GOOS != "windows" {
		assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	}
}

func TestBadOutIsRefusedBeforeTheLogIsRead(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("folder.html", 0o700))
	for name, want := range map[string]string{
		"r.pdf": "must end in", "r": "must end in", "folder.html": "not a regular file", filepath.Join("missing", "r.html"): "cannot write missing",
	} {
		r := runLine(t.Context(), iotest.ErrReader(io.ErrNoProgress), "tune --log - --out good.csv --out "+name)
		assert.Equal(t, exitFailure, r.status, name)
		assert.Contains(t, r.err, want, name)
	}
	assert.Len(t, folderContents(t), 1)
}

func TestOutNeverReplacesTheLog(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("log.csv", []byte(sampleLog()), 0o600))
	require.NoError(t, os.Link("log.csv", "link.csv"))
	redirected, err := os.Open("log.csv")
	require.NoError(t, err)
	defer redirected.Close()

	for name, r := range map[string]commandResult{
		"same name":  runLine(t.Context(), nil, "sim --log log.csv --out ./log.csv"),
		"link":       runLine(t.Context(), nil, "sim --log log.csv --out link.csv"),
		"redirected": runLine(t.Context(), redirected, "sim --log - --out log.csv"),
		"piped":      runLine(t.Context(), strings.NewReader(sampleLog()), "sim --log - --out log.csv"),
	} {
		assert.Equal(t, exitFailure, r.status, name)
		assert.Contains(t, r.err, "the log that is", name)
	}
	assert.Equal(t, map[string]string{"log.csv": sampleLog(), "link.csv": sampleLog()}, folderContents(t))

	for range 2 {
		r := runLine(t.Context(), strings.NewReader(sampleLog()), "sim --log - --out report.csv")
		assert.Zero(t, r.status, "an earlier report may be replaced: %s", r.err)
	}
}

func TestInterruptLeavesOutAsItWas(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("r.html", []byte("<old>"), 0o600))
	ctx, interrupt := context.WithCancel(t.Context())
	stdin, producer := io.Pipe()
	defer stdin.Close()
	go func() {
		_, _ = io.WriteString(producer, sampleLog()) // returns once the command is reading
		interrupt()
	}()
	want := commandResult{status: exitInterrupted, err: "xfetch: interrupted\n"}
	assert.Equal(t, want, runLine(ctx, stdin, "sim --log - --out r.html"))
	assert.Equal(t, want, runLine(ctx, nil, "tune --out r.html"))
	assert.Equal(t, map[string]string{"r.html": "<old>"}, folderContents(t))
}
