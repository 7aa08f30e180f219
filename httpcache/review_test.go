package httpcache

import (
	"bytes"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

func TestStoredResponseIsServedOnlyIfTheNewOptionsWouldHaveStoredIt(t *testing.T) {
	watched, hour := Options{CredentialHeaders: []string{"X-Who"}}, Options{DefaultTTL: time.Hour}
	byKey := Options{UserKey: func(r *http.Request) string { return r.Header.Get("X-Who") }}
	ruled := Options{Rules: []Rule{{TTL: time.Hour}}}
	for name, c := range map[string]struct {
		before, after Options
		directives    string
		served        bool
	}{
		"a credential header is added":        {Options{}, watched, minute, false},
		"the same, for a public response":     {Options{}, watched, "public, max-age=60", true},
		"the same, with a lifetime of ours":   {hour, Options{DefaultTTL: time.Hour, CredentialHeaders: watched.CredentialHeaders}, "public", false},
		"one is added that was known already": {Options{}, Options{CredentialHeaders: []string{"X-Api-Key"}}, minute, true},
		"it stays":                            {watched, watched, minute, true},
		"it is removed":                       {watched, Options{}, minute, true},
		"UserKey is added":                    {Options{}, byKey, minute, false},
		"UserKey stays":                       {byKey, byKey, minute, true},
		"DefaultTTL is removed":               {hour, Options{}, "public", false},
		"DefaultTTL is cut":                   {hour, Options{DefaultTTL: time.Second}, "public", false},
		"DefaultTTL stays":                    {hour, hour, "public", true},
		"a rule's ttl stays":                  {ruled, ruled, "no-cache", true},
		"MaxBodyBytes is cut":                 {Options{}, Options{MaxBodyBytes: 100}, minute, false},
	} {
		t.Run(name, func(t *testing.T) {
			origin := page(cc, c.directives)
			before, after := newRig(t, aroundRouter, c.before, origin, nil), newRig(t, aroundRouter, c.after, origin, nil)
			before.get("/")
			var saved bytes.Buffer
			require.NoError(t, before.Save(&saved))
			require.NoError(t, after.Restore(&saved))
			assert.Equal(t, c.served, after.isHit("/"))
		})
	}
}

func TestNodeWithANewCredentialHeaderTakesNoUsersPageFromRedis(t *testing.T) {
	origin := echoing("X-Who", cc, minute)
	fleet, server := newFleet(t, 1, origin)
	assert.Equal(t, "alice", fleet[0].get("/", "X-Who", "alice").body)
	stricter := newNode(t, server.Client(t), Options{CredentialHeaders: []string{"X-Who"}}, origin)
	assert.Empty(t, stricter.get("/").body)
	assert.True(t, stricter.isHit("/"))
}

func TestRecordOfAnEarlierRelease(t *testing.T) {
	read := func(options Options, r record, fields ...string) *response {
		r.Version, r.Status, r.Lifetime, r.Prefixed, r.Header = 1, http.StatusOK, time.Minute, true, header(append(fields, "Date", date(0))...)
		data, err := msgpack.Marshal(&r)
		require.NoError(t, err)
		cache, err := New(options)
		require.NoError(t, err)
		defer cache.Close()
		s, _ := codec{cache: cache}.Unmarshal(data)
		return s
	}
	members := record{Public: true, Credentialed: true}
	assert.Nil(t, read(Options{}, members, cc, "s-maxage=60"))
	assert.Nil(t, read(Options{DefaultTTL: time.Minute}, members, cc, "public"))
	assert.Nil(t, read(Options{Rules: []Rule{{TTL: time.Minute}}}, members, cc, "public, max-age=0"))
	assert.Nil(t, read(Options{CredentialHeaders: []string{"X-Who"}}, record{}, cc, minute))

	assert.NotNil(t, read(Options{}, members, cc, "public, s-maxage=60"))
	assert.NotNil(t, read(Options{DefaultTTL: time.Minute}, record{}))
	assert.NotNil(t, read(Options{Rules: []Rule{{TTL: time.Minute}}}, record{}, cc, "no-cache"))
	assert.NotNil(t, read(Options{}, record{Credentialed: true}, cc, minute), "it is under one user's key")
	assert.NotNil(t, read(Options{}, record{}, cc, "private, max-age=60"), "likewise")

	guests := read(Options{}, record{Public: true}, cc, "s-maxage=60", "X-RateLimit-Remaining", "7")
	assert.False(t, guests.reuse.Public)
	assert.NotContains(t, guests.header(), "X-Ratelimit-Remaining")
}
