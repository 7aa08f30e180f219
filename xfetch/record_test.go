package xfetch_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/recording"
	"github.com/xfetch/xfetch/xfetch"
)

func newRecordedCache(t *testing.T) *xfetch.Cache[string, string] {
	cache, err := xfetch.New(xfetch.Options[string, string]{
		TTL: time.Minute, Beta: 2,
		Class: func(string) string { return "tenant" },
		Tags:  func(key, _ string) []string { return []string{"tag of " + key} },
		Load: func(context.Context, string) (string, error) {
			time.Sleep(time.Second)
			return "secret value", nil
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

// recordWhile returns a recording of what do does, and its events but for the totals.
func recordWhile(t *testing.T, cache *xfetch.Cache[string, string], do func()) (file []byte, header recording.Header, events []recording.Event) {
	var buffer bytes.Buffer
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- cache.Record(ctx, &buffer) }()
	synctest.Wait()
	do()
	stop()
	require.NoError(t, <-done)

	file = buffer.Bytes()
	d, err := recording.NewDecoder(&buffer)
	require.NoError(t, err)
	for e := new(recording.Event); d.Next(e) == nil; {
		if e.Kind != recording.Counted {
			events = append(events, *e)
		}
	}
	return file, d.Header, events
}

func TestRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const key = "secret token"
		cache, ctx := newRecordedCache(t), t.Context()
		require.NoError(t, cache.Set(ctx, key, "secret value"))
		file, header, events := recordWhile(t, cache, func() {
			_, _ = cache.Get(ctx, key)
			_, _ = cache.GetMany(ctx, []string{key})
			cache.Peek(key)
			_ = cache.Delete(ctx, key)
			_, _ = cache.Get(ctx, key)
			_ = cache.DeleteTag(ctx, "tag of "+key)
			_ = cache.Set(ctx, key, "secret value")
			_ = cache.Clear(ctx)
		})

		assert.NotContains(t, string(file), "secret ")
		assert.Equal(t, []any{time.Minute, "adaptive", 2.0, 100_000}, []any{header.TTL, header.Refresh, header.Beta, header.MaxEntries})
		id := events[0].Key
		assert.Equal(t, []recording.Event{
			{Kind: recording.Held, Key: id, Life: time.Minute, Took: events[0].Took},
			{Kind: recording.Read, Key: id},
			{Kind: recording.Read, Key: id},
			{Kind: recording.Deleted, Key: id},
			{Kind: recording.Read, Key: id},
			{Kind: recording.Loaded, Key: id, At: time.Second, Took: time.Second, Life: time.Minute, Class: "tenant"},
			{Kind: recording.Deleted, Key: id, At: time.Second},
			{Kind: recording.Set, Key: id, At: time.Second, Life: time.Minute},
			{Kind: recording.Cleared, At: time.Second},
		}, events)

		_, _, again := recordWhile(t, cache, func() { _ = cache.Delete(ctx, key) })
		assert.NotEqual(t, id, again[0].Key, "each recording has a secret of its own")
	})
}

func TestHowRecordEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, broken := newRecordedCache(t), errors.New("broken")
		recordWhile(t, cache, func() { assert.ErrorIs(t, cache.Record(t.Context(), io.Discard), xfetch.ErrRecording) })

		r, w := io.Pipe()
		_ = r.CloseWithError(broken)
		assert.ErrorIs(t, cache.Record(t.Context(), w), broken)

		time.AfterFunc(time.Minute+time.Millisecond, func() { _ = cache.Close() })
		var file bytes.Buffer
		assert.ErrorIs(t, cache.Record(t.Context(), &file), xfetch.ErrClosed)
		d, err := recording.NewDecoder(&file)
		require.NoError(t, err)
		var last recording.Event
		for e := last; d.Next(&e) == nil; {
			last = e
		}
		assert.Equal(t, recording.Cleared, last.Kind, "what was buffered is written")
	})
}
