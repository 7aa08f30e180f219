package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestReplaySaysWhatItUnderstood(t *testing.T) {
	log := "ts,url,took\n1700000000.5,/a?page=2&token=0123456789,10ms\n1700000001.5,/b,30ms\n1700000002.5,/c,20ms\n1700000003.5,/d,-\n"
	for _, command := range []string{"sim", "tune"} {
		out := oneLine(runLine(t.Context(), strings.NewReader(log), command+" --log -").out)
		assert.Contains(t, out, "Fields used: time from ts, path from url, duration from took.")
		assert.Contains(t, out, "/a?page=*&token=* /b /c The median load time is 20 ms.")
		assert.Contains(t, runLine(t.Context(), strings.NewReader(log), command+" --log - --show-keys").out, "/a?page=2&token=0123456789")
		out = oneLine(runLine(t.Context(), strings.NewReader(log), command+" --log - --duration-field none").out)
		assert.Contains(t, out, "load times are assumed")
	}
}

func TestFiltersLeaveOutRequests(t *testing.T) {
	log := "time,path,status\n"
	for i, end := range []string{"/a,200", "/a,304", "/a,302", "/a,302", "/b,503", "/s/x.css?v=1,200", "/c,-"} {
		log += fmt.Sprintf("170000000%d.5,%s\n", i, end)
	}
	for flags, want := range map[string]int64{
		"": 4, "--status all": 7, "--status 3xx,503": 5, "--exclude *.css": 3, "--include /s/* --include /c": 2, "--include /* --exclude /a": 2,
	} {
		r := runLine(t.Context(), strings.NewReader(log), "sim --json --log - "+flags)
		assert.Equal(t, want, gjson.Get(r.out, "input.requests").Int(), flags+r.err)
	}
	assert.Contains(t, oneLine(runLine(t.Context(), strings.NewReader(log), "sim --log -").out), "2 of status 302, 1 of status 503; --status")
	for flags, want := range map[string]string{"--status 20": "--status has", "--exclude /a?b": "without a query", "--include /none": "7 requests were left out"} {
		assert.Contains(t, runLine(t.Context(), strings.NewReader(log), "sim --log - "+flags).err, want)
	}
}

func TestPatternMeansTheSameToTheReplayAndInTheRules(t *testing.T) {
	log := "time,path\n"
	for i, path := range []string{"/", "/my%20account/a", "/my account/b", "/%6Dy%20account/c", `/my\x20account/d`, "/x/../my%20account/e"} {
		log += fmt.Sprintf("170000000%d.5,%s\n", i, path)
	}
	tune := func(flag, pattern string) gjson.Result {
		var out strings.Builder
		require.Zero(t, run(t.Context(), []string{"tune", "--json", "--seeds=1", "--log=-", flag, pattern}, streams{strings.NewReader(log), &out, &out}), out.String())
		return gjson.Parse(out.String())
	}
	for _, pattern := range []string{"/my%20account/*", "/my account/*", "my account/*"} {
		// A path that origins read in two ways is bypassed, and no other rule applies to it.
		for flag, replayed := range map[string]int{"--exclude": 1, "--include": 4} {
			r := tune(flag, pattern)
			assert.EqualValues(t, replayed, r.Get("input.requests").Int(), flag+pattern)
			assert.Contains(t, r.Get("recommendation.proxy_rules").Str, "\tpath /my%20account/*\n")
			assert.NotContains(t, r.Get("input.notes").Raw, "No request matches")
		}
	}
	assert.Contains(t, tune("--exclude", "/acount/*").Get("input.notes").Raw, "No request matches --exclude /acount/*.")
}

func TestChartsShowTheLogsClock(t *testing.T) {
	for _, c := range []struct{ offset, flags, want string }{
		{"", "", "UTC 12:01"},
		{"Z", "", "UTC 12:01"},
		{"-04:00", "", "UTC-04:00 12:01"},
		{"-04:00", "--time-layout 2006-01-02T15:04:05Z07:00", "UTC-04:00 12:01"},
		{"-04:00", "--time-zone UTC", "UTC 16:01"},
		{"", "--time-zone Europe/Paris", "CET 12:01"},
		{"Z", "--time-zone Asia/Tokyo", "JST 21:01"},
	} {
		log := fmt.Sprintf("time,path\n2024-03-15T12:00:30%[1]s,/a\n2024-03-15T12:04:20%[1]s,/a\n", c.offset)
		assert.Contains(t, oneLine(runLine(t.Context(), strings.NewReader(log), "sim --log - "+c.flags).out), c.want, c)
	}
}

func TestLogsAreMerged(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("a.csv", []byte(sampleLog()), 0o600))
	require.NoError(t, os.WriteFile("b.csv", []byte("time,path\n1700000100,/other\n"), 0o600))
	out := mustRunLine(t, "sim --json --log b.csv --log a.csv")
	assert.EqualValues(t, 601, gjson.Get(out, "input.requests").Int())
	assert.Contains(t, out, "line 3 of a.csv")
	assert.Contains(t, runLine(t.Context(), nil, "sim --log a.csv --log ./a.csv").err, "given twice")
	assert.Contains(t, runLine(t.Context(), nil, "sim --log a.csv --log b.csv --out b.csv").err, "the log that is being read")
}

func TestTuneComparesTTLs(t *testing.T) {
	tune := func(flags string) gjson.Result {
		r := runLine(t.Context(), strings.NewReader(sampleLog()), "tune --json --seeds 1 --beta 1 --log - "+flags)
		require.Zero(t, r.status, r.err)
		return gjson.Parse(r.out)
	}
	for flags, want := range map[string]string{"": "[60,[10,60]]", "--ttl 2m,5s": "[120,[5,120]]", "--ttl 2m": "[120,[]]"} {
		assert.JSONEq(t, want, tune(flags).Get("[input.ttl_seconds,ttls.#.ttl_seconds]").Raw, flags)
	}
	assert.Contains(t, tune("--ttl 2s,30s --max-waited 20%").Get("finding").Raw, "A TTL of 30 s would meet the goal")
	assert.Regexp(t, `(?s)path /item/2\n\tbypass.*\tdefault_ttl 2s\n.*stale_while_revalidate 5s`,
		tune("--ttl 2s --max-stale 5s --exclude /item/2").Get("recommendation.proxy_rules").Str)
	assert.Equal(t, "rule {\n\tttl 2s\n}", tune("--ttl 2s --force-ttl").Get("recommendation.proxy_rules").Str)

	for line, want := range map[string]string{
		"sim --ttl 1m,5m": "sim takes one --ttl", "tune --ttl 1m,0": "--ttl must be positive", "tune --max-stale=-1s": "--max-stale must be",
	} {
		r := runLine(t.Context(), nil, line)
		assert.Equal(t, exitUsage, r.status, line)
		assert.Contains(t, r.err, want)
	}
}

func TestHelpHasNoUnfilledVariable(t *testing.T) {
	for _, command := range []string{"sim", "tune"} {
		assert.NotContains(t, runLine(t.Context(), nil, command+" --help").out, "${")
	}
}
