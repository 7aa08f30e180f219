package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

func parseProxy(args ...string) (*proxyCmd, error) {
	command := new(proxyCmd)
	_, err := kong.Must(command).Parse(args)
	return command, err
}

func TestProxyFlags(t *testing.T) {
	const origin = "--origin=http://127.0.0.1:3000"
	command, err := parseProxy(origin)
	require.NoError(t, err)
	assert.Equal(t, []string{"127.0.0.1:8080", ""}, []string{command.Listen, command.Admin})
	assert.Equal(t, "127.0.0.1:9000", listenAddress("9000"))

	for want, args := range map[string][]string{
		"--origin=URL":       {},
		"http or https URL":  {"--origin=localhost:3000"},
		"has one origin":     {"--origin=http://127.0.0.1:1,http://127.0.0.1:2"},
		"no user":            {"--origin=http://me:secret@127.0.0.1"},
		"not a size":         {origin, "--max-bytes=1 parsec"},
		"--max-body-bytes":   {origin, "--max-bytes=1MB", "--max-body-bytes=1MiB"},
		"not an IP address":  {origin, "--trusted-proxy=everyone"},
		"must not be empty":  {origin, "--admin=9090", "--admin-token= "},
		"needs --admin":      {origin, "--admin-token=secret"},
		"-loads must":        {origin, "--max-concurrent-loads=-1"},
		"classic or never":   {origin, "--refresh=sometimes"},
		"--listen must":      {origin, "--listen="},
		"--send-timeout":     {origin, "--send-timeout=0s"},
		"--default-ttl must": {origin, "--default-ttl=-1s"},
	} {
		_, err := parseProxy(args...)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}

	t.Setenv("XFETCH_ORIGIN", "https://origin.example/base/")
	t.Setenv("XFETCH_MAX_BYTES", "1.5 GiB")
	t.Setenv("XFETCH_TRUSTED_PROXY", "10.0.0.0/8, ::1")
	command, err = parseProxy()
	require.NoError(t, err)
	assert.Equal(t, "https://origin.example/base", command.Origin.String())
	assert.EqualValues(t, 3<<29, command.MaxBytes)
	assert.Equal(t, "[10.0.0.0/8 ::1/128]", fmt.Sprint(command.config().TrustedProxies))

	t.Setenv("XFETCH_ADMIN_TOKEN", "")
	_, err = parseProxy("--admin=9090")
	require.ErrorContains(t, err, "--admin-token must not be empty")
	t.Setenv("XFETCH_ADMIN_TOKEN", "secret\n")
	command, err = parseProxy("--admin=9090", "--max-concurrent-loads=7", "--config=rules", "--access-log=-", "--refresh=never", "--disable-adaptive-limit")
	require.NoError(t, err)
	config := command.config()
	assert.Equal(t, xfetch.Never, config.Cache.Refresh)
	assert.True(t, config.Cache.DisableAdaptiveLimit)
	assert.Equal(t, []any{"secret", 7, "rules", "-"}, []any{config.AdminToken, config.Cache.MaxConcurrentLoads, config.RulesFile, config.AccessLog})
}

func TestASecondValueForAFlagIsRefused(t *testing.T) {
	for flag, args := range map[string]string{
		"--origin": "proxy --origin http://127.0.0.1:1 --origin http://127.0.0.1:2",
		"--listen": "proxy --origin http://127.0.0.1:1 --listen 1 --listen=2",
		"--beta":   "sim --beta 1 --beta 2",
	} {
		var stderr strings.Builder
		assert.Equal(t, exitUsage, run(t.Context(), strings.Fields(args), streams{err: &stderr}))
		assert.Contains(t, stderr.String(), flag+" is given twice")
	}
}
