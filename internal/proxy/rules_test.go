package proxy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/xfetch/xfetch/httpcache"
)

func writeRules(t *testing.T, file, text string) string {
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func TestRulesAreReadHoweverTheFileWasSaved(t *testing.T) {
	const clean = "# shop\nrule {\n\tpath /café/*  # menus\n\tttl 5m\n\tignore_query utm_* \"ref\"\n}\n\nrule {\n  bypass\n}"
	windows := strings.ReplaceAll(clean, "\n", " \r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	require.NoError(t, err)
	for _, text := range []string{clean, "\uFEFF" + windows, wide} {
		rules, err := readRules(writeRules(t, filepath.Join(t.TempDir(), "rules"), text))
		require.NoError(t, err)
		assert.Equal(t, []httpcache.Rule{{Path: "/café/*", TTL: 5 * time.Minute, IgnoreQuery: []string{"utm_*", "ref"}}, {Bypass: true}}, rules)
	}
}

func TestABadRuleIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"ttl 5m":                          `rules:1: expected "rule {"`,
		"rule { ttl 5m }":                 `rules:1: expected "rule {"`,
		"rule {\n}\n}":                    `rules:3: expected "rule {"`,
		"\nrule {\nttl 5m":                `rules:2: this rule has no "}"`,
		"rule {\nrule {\n}":               `rules:1: this rule has no "}"`,
		"rule {\n\nttl soon\n}":           "rules:3: ttl",
		"rule {\nttl 1m\nttl 2m\n}":       "rules:3: ttl",
		"rule {\nlifetime 5m\n}":          `rules:2: a rule has no setting "lifetime"`,
		"rule {\nignore_query a }":        "rules:2: a setting has no braces",
		"rule {\nbypass\nttl 1m\n}":       "rules:3: a rule with bypass",
		"\n" + strings.Repeat("x", 1<<20): "rules:2: ",
	} {
		_, err := readRules(writeRules(t, filepath.Join(t.TempDir(), "rules"), text))
		assert.ErrorContains(t, err, want)
	}
	_, err := tryProxy(t, countingOrigin(t), func(c *Config) { c.RulesFile = filepath.Join(t.TempDir(), "missing") })
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestProxyReloadsItsRulesAndKeepsItsCache(t *testing.T) {
	var n atomic.Int64
	origin := startOrigin(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, n.Add(1)) })
	rule := func(path string) string { return "rule {\npath " + path + "\nttl 1h\n}\n" }
	dir := t.TempDir()
	file := writeRules(t, filepath.Join(dir, "rules"), rule("/a")+rule("/b"))
	start := func() *runningProxy {
		return startProxy(t, origin, withSnapshot(filepath.Join(dir, "cache")), func(c *Config) { c.RulesFile = file })
	}
	p := start()
	pages := func() string { return p.get("/a") + " " + p.get("/b") }
	assert.Equal(t, []string{"1 2", "1 2"}, []string{pages(), pages()})

	writeRules(t, file, "rule {\nttl never\n}")
	p.hangUp()
	assert.Contains(t, p.logged.String(), "rules:2: ttl")
	assert.Equal(t, "1 2", pages())

	writeRules(t, file, rule("/b"))
	p.hangUp()
	assert.Equal(t, []string{"3 2", "4 2"}, []string{pages(), pages()})

	require.NoError(t, p.stop())
	p = start()
	assert.Equal(t, "5 2", pages())
	require.NoError(t, p.stop())
	writeRules(t, file, "")
	p = start()
	assert.Equal(t, "6 7", pages(), "the snapshot has /b, which no rule now stores")
}

func TestAReloadWithNoRulesKeepsTheOldOnes(t *testing.T) {
	file := writeRules(t, filepath.Join(t.TempDir(), "rules"), "# accounts\nrule {\nbypass\n}\n")
	p := startProxy(t, countingOrigin(t), func(c *Config) { c.RulesFile = file })
	for _, text := range []string{"", " \r\n", "\uFEFF", "\xff\xfe", "# accounts\n", "\x00\x00\x00", "# accounts\nrule {\n"} {
		writeRules(t, file, text)
		p.hangUp()
		assert.NotEqual(t, p.get("/"), p.get("/"), "%q", text)
	}
	assert.Contains(t, p.logged.String(), "has no rules")

	writeRules(t, file, "rule {\n}\n")
	p.hangUp()
	assert.Equal(t, p.get("/"), p.get("/"))
}
