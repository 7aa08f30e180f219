package httpcache

import (
	"bytes"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// The fixture was saved at epoch by the first release, and must never be
// written again: it proves that keys, tags and records still mean the same.
func TestVersion1SnapshotOpens(t *testing.T) {
	saved, err := os.ReadFile("testdata/v1.snapshot")
	require.NoError(t, err)
	g := newRig(t, aroundRouter, Options{}, counting(), nil)
	g.clock.Advance(10 * time.Second)
	require.NoError(t, g.Restore(bytes.NewReader(saved)))

	got := g.get("/a?b", "Accept-Language", "de", "Cookie", "alice")
	assert.Equal(t, "hallo", got.body)
	assert.Equal(t, "15", got.header.Get("Age"))
	assert.Equal(t, []string{"1", "2"}, got.header["X-Lines"])
	assert.Equal(t, http.StatusNotModified, g.get("/a?b", "Accept-Language", "de", "If-None-Match", `"a"`).code)
	assert.Zero(t, g.calls.Load())

	require.NoError(t, g.Purge(t.Context(), "http://shop.example/a?b"))
	assert.Zero(t, g.Stats().Entries)
}

func TestRestoredResponseIsStillKeptFromUsers(t *testing.T) {
	before, after := newRig(t, aroundRouter, Options{}, page(cc, minute), nil), newRig(t, aroundRouter, Options{}, counting(), nil)
	before.get("/")
	var saved bytes.Buffer
	require.NoError(t, before.Save(&saved))
	require.NoError(t, after.Restore(&saved))
	assert.False(t, after.isHit("/", "Cookie", "alice"))
	assert.True(t, after.isHit("/"))
}

func TestCodecRefusesWhatItCannotServe(t *testing.T) {
	c := codec{cache: newRig(t, aroundRouter, Options{}, counting(), nil).Cache}
	for want, r := range map[string]record{"version 2": {Version: 2, Status: 200}, "status": {Version: 1, Status: 42}} {
		data, err := msgpack.Marshal(&r)
		require.NoError(t, err)
		_, err = c.Unmarshal(data)
		assert.ErrorContains(t, err, want)
		_, err = c.Unmarshal(data[:len(data)-1])
		assert.Error(t, err)
	}
}

func TestPrefixPurgeReachesEntriesOfTheFirstRelease(t *testing.T) {
	saved, err := os.ReadFile("testdata/v1.snapshot")
	require.NoError(t, err)
	g := newRig(t, aroundRouter, Options{}, counting(cc, minute), nil)
	require.NoError(t, g.Restore(bytes.NewReader(saved)))
	require.NoError(t, g.Purge(t.Context(), "http://shop.example/*"))
	assert.False(t, g.isHit("/a?b", "Accept-Language", "de"))
	require.NoError(t, g.Purge(t.Context(), "/other/*"))
	assert.True(t, g.isHit("/a?b", "Accept-Language", "de"), "with those gone, a prefix is exact")
}
