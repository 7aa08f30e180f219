package proxy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/httpcache"
)

// A test in sim/report holds this file to what tune prints.
func TestTheRulesThatTunePrintsAreAccepted(t *testing.T) {
	rules, err := readRules("../../sim/report/testdata/proxy.rules")
	require.NoError(t, err)
	require.Len(t, rules, 3)
	assert.Equal(t, []httpcache.Rule{
		{Path: "/shop/cart*", Bypass: true},
		{Path: "/shop/*", DefaultTTL: 10 * time.Minute, StaleWhileRevalidate: 90 * time.Second, StaleIfError: time.Hour},
	}, rules[:2])
}
