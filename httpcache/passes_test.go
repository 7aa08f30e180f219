package httpcache

import (
	"hash/maphash"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProbesGoOneAtATimeAndAreRationed(t *testing.T) {
	p := &passes{seed: maphash.MakeSeed(), start: epoch}
	id, now := p.id("key", anonymous), epoch.AddDate(100, 0, 0)
	assert.Zero(t, p.find(id))
	for range freeProbes - 1 {
		p.refuse(id, now)
		mark := p.find(id)
		assert.True(t, p.startProbe(id, mark, now))
		assert.False(t, p.startProbe(id, p.find(id), now))
		p.endProbe(id, mark)
		assert.True(t, p.startProbe(id, p.find(id), now))
	}
	p.refuse(id, now)
	p.refuse(id, now)
	mark := p.find(id)
	assert.Zero(t, p.find(p.id("key", credentialed)))
	assert.False(t, p.startProbe(id, mark, now))
	assert.True(t, p.startProbe(id, mark, now.Add(probeInterval)))
	assert.False(t, p.expired(mark, now.Add(-time.Second)), "the caller read the clock before the mark was made")
	assert.True(t, p.expired(mark, now.Add(passLifetime)))
	p.forget(id)
	p.endProbe(id, mark)
	assert.Zero(t, p.find(id))
}

func TestEveryNotableFieldGetsThroughTheSieve(t *testing.T) {
	cache, err := newCache(Options{CredentialHeaders: []string{"x-a-name-of-more-than-thirty-two-letters"}}, nil)
	require.NoError(t, err)
	defer cache.Close()
	for _, name := range slices.Concat(cache.credentials, conditionFields, routingFields, otherNotableFields) {
		r := httptest.NewRequest("GET", "/", nil)
		r.Header.Set(name, "text/event-stream")
		var found traits
		cache.inspect(r, &found)
		assert.NotZero(t, found, name)
	}
}
