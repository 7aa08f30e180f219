package redistier_test

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
	"go.uber.org/goleak"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
	"github.com/xfetch/xfetch/redistier"
	"github.com/xfetch/xfetch/xfetch"
)

// valueField returns the field of a record that holds its only value.
func (f *fleet) valueField(record string) string {
	for _, field := range f.admin.HKeys(f.Context(), record).Val() {
		if field != "state" {
			return field
		}
	}
	f.Fatal("the record has no value")
	return ""
}

func TestUnreadableEntryIsAMissAndIsReplaced(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	value := func(edit func(string) string) func(*fleet, string) error {
		return func(f *fleet, record string) error {
			field := f.valueField(record)
			return f.admin.HSet(ctx, record, field, edit(f.admin.HGet(ctx, record, field).Val())).Err()
		}
	}
	state := func(text string) func(*fleet, string) error {
		return func(f *fleet, record string) error { return f.admin.HSet(ctx, record, "state", text).Err() }
	}
	for name, damage := range map[string]func(*fleet, string) error{
		"truncated":        value(func(data string) string { return data[:len(data)-3] }),
		"empty":            value(func(string) string { return "" }),
		"altered":          value(func(data string) string { return strings.Replace(data, "v1", "v9", 1) }),
		"another version":  value(func(data string) string { return data[:1] + "\x02" + data[2:] }),
		"truncated state":  state(`{"a":`),
		"mistyped state":   state(`{"a":{"lease":"soon"}}`),
		"state of a value": state(`7`),
		"wrong type":       func(f *fleet, record string) error { return f.admin.Set(ctx, record, "text", 0).Err() },
		"wrong type of guard": func(f *fleet, record string) error {
			return f.admin.Set(ctx, record[:len(record)-64]+"guard", "text", 0).Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			a, b := f.node(), f.node()
			a.get("k")
			require.NoError(t, damage(f, a.keyName("k")))
			require.Equal(t, "v2", b.get("k"))
			require.EqualValues(t, 1, b.remote().BadEntries)
			require.Zero(t, b.remote().Hits+b.remote().Errors)
			require.Contains(t, b.log.String(), "could not be shared")
			require.Equal(t, "v2", f.node().get("k"))
		})
	}
}

func TestValueWithNoTimeLeftIsExpired(t *testing.T) {
	f := newFleet(t)
	a, b := f.node(), f.node()
	for i, left := range []time.Duration{-time.Second, 0, 400 * time.Microsecond, time.Millisecond, 3 * time.Millisecond} {
		key, expires := fmt.Sprint(i), time.Time{}
		_, _, err := a.Fetch(t.Context(), key, func(context.Context, string, *string) (result, error) {
			expires = time.Now().Add(left)
			return result{Value: "brief", Expires: expires}, nil
		})
		require.NoError(t, err)
		require.NotEqual(t, time.Duration(-1), f.admin.PTTL(t.Context(), a.keyName(key)).Val(), "it has no expiry")
		// Read right through the end of its life, so that some read finds it with next to none.
		for {
			asked := time.Now()
			if value, _ := b.fetch(key, result{Value: "next", NoStore: true}); value != "brief" {
				break
			}
			require.True(t, asked.Before(expires), "it was returned %v after its expiry", asked.Sub(expires))
		}
	}
}

func newCache[K comparable, V any](f *fleet, opts xfetch.Options[K, V]) (*xfetch.Cache[K, V], error) {
	tier, err := redistier.New(f.client(), redistier.Options{Namespace: "test", Timeout: patience})
	require.NoError(f, err)
	opts.TTL, opts.Remote, opts.Logger = time.Hour, tier, slog.New(slog.DiscardHandler)
	cache, err := xfetch.New(opts)
	if err == nil {
		f.Cleanup(func() { require.NoError(f, cache.Close()) })
	}
	return cache, err
}

// loading returns a cache whose every load gives value.
func loading[K comparable, V any](f *fleet, value V, codec xfetch.Codec[V]) *xfetch.Cache[K, V] {
	cache, err := newCache(f, xfetch.Options[K, V]{Codec: codec, Load: func(context.Context, K) (V, error) { return value, nil }})
	require.NoError(f, err)
	return cache
}

func get[K comparable, V any](t *testing.T, cache *xfetch.Cache[K, V], key K) V {
	value, err := cache.Get(t.Context(), key)
	require.NoError(t, err)
	return value
}

type jsonCodec[T any] struct{}

func (jsonCodec[T]) Marshal(value T) ([]byte, error) { return json.Marshal(value) }
func (jsonCodec[T]) Unmarshal(data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}

func TestTypesThatWouldNotSurviveAreRefused(t *testing.T) {
	f := newFleet(t)
	type hidden struct{ tenant string }
	type loose struct{ Claims any }
	_, err := newCache(f, xfetch.Options[hidden, string]{})
	require.ErrorContains(t, err, "tenant")
	_, err = newCache(f, xfetch.Options[string, hidden]{})
	require.ErrorContains(t, err, "tenant")
	_, err = newCache(f, xfetch.Options[string, loose]{})
	require.ErrorContains(t, err, "Claims")
	_ = hidden{}.tenant

	type stamped struct{ At time.Time }
	at := stamped{time.Unix(1e9, 5).UTC()}
	get(t, loading[int](f, at, nil), 1)
	require.Equal(t, at, get(t, loading[int](f, stamped{}, nil), 1))

	get(t, loading[int](f, loose{"admin"}, jsonCodec[loose]{}), 2)
	require.Equal(t, loose{"admin"}, get(t, loading[int](f, loose{}, jsonCodec[loose]{}), 2))
}

type failingCodec struct{ jsonCodec[string] }

func (failingCodec) Marshal(value string) ([]byte, error) { return nil, errors.New("bad: " + value) }

func TestCodecThatFails(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*config){
		"of values": func(c *config) { c.Codec = failingCodec{} },
		"of keys":   func(c *config) { c.KeyCodec = failingCodec{} },
	} {
		t.Run(name, func(t *testing.T) {
			n := newFleet(t).node(edit)
			require.Equal(t, "v1", n.get("secret"))
			require.EqualValues(t, 1, n.remote().BadEntries)
			err := n.Set(t.Context(), "secret", "secret")
			require.ErrorContains(t, err, "cannot be encoded")
			require.NotContains(t, err.Error()+n.log.String(), "secret")
		})
	}
}

func TestTwoVersionsOfAType(t *testing.T) {
	type before struct{ Banned bool }
	type after struct{ Blocked bool }
	f := newFleet(t)
	v1, v2 := loading[string](f, before{true}, nil), loading[string](f, after{true}, nil)
	for heard, invalidate := range []func() error{
		func() error { return v1.Delete(t.Context(), "k") },
		func() error { return v1.Set(t.Context(), "k", before{true}) },
		func() error { return v1.Clear(t.Context()) },
	} {
		get(t, v1, "k")
		require.Equal(t, after{true}, get(t, v2, "k"))
		require.EqualValues(t, heard+1, v2.Stats().Loads)
		require.True(t, get(t, loading[string](f, before{}, nil), "k").Banned, "neither displaces the other")
		require.True(t, get(t, loading[string](f, after{}, nil), "k").Blocked)

		require.NoError(t, invalidate())
		eventually(t, "the other version has heard", func() bool { return v2.Stats().Remote.Invalidations > uint64(heard) })
		require.Zero(t, v2.Len())
	}
}

func TestInvalidationsCrossAChangeOfTheKeysType(t *testing.T) {
	type (
		before struct{ ID int }
		after  struct {
			Region string
			ID     int
		}
	)
	for name, invalidate := range map[string]func(context.Context, *xfetch.Cache[after, string]) error{
		"Delete": func(ctx context.Context, c *xfetch.Cache[after, string]) error { return c.Delete(ctx, after{ID: 1}) },
		"Set": func(ctx context.Context, c *xfetch.Cache[after, string]) error {
			return c.Set(ctx, after{ID: 1}, "set")
		},
		"Reload": func(ctx context.Context, c *xfetch.Cache[after, string]) error {
			_, err := c.Reload(ctx, after{ID: 1})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			v1, v2, peer := loading[before](f, "allow", nil), loading[after](f, "allow", nil), loading[after](f, "allow", nil)
			get(t, v1, before{1})
			get(t, peer, after{ID: 2})
			require.NoError(t, invalidate(t.Context(), v2))
			require.Equal(t, "deny", get(t, loading[before](f, "deny", nil), before{1}))
			eventually(t, "the old version has heard", func() bool { return v1.Len() == 0 })
			require.Equal(t, "deny", get(t, v1, before{1}), "it still shares with its own version")

			require.NoError(t, v2.DeleteTag(t.Context(), "heard last"))
			eventually(t, "the peer has heard", func() bool { return peer.Stats().Remote.Invalidations == 2 })
			require.Equal(t, 1, peer.Len(), "the sender's own version loses nothing else")
			require.Equal(t, "allow", get(t, loading[after](f, "deny", nil), after{ID: 2}))
		})
	}
}

func TestKeyTypesWithOneEncodingInvalidateOnlyTheKey(t *testing.T) {
	type userID int32
	f := newFleet(t)
	users, tool := loading[userID](f, "", nil), loading[int64](f, "", nil)
	get(t, users, 1)
	get(t, users, 2)
	require.NoError(t, tool.Delete(t.Context(), 1))
	require.NoError(t, tool.DeleteTag(t.Context(), "heard last"))
	eventually(t, "it has heard", func() bool { return users.Stats().Remote.Invalidations >= 2 })
	require.Equal(t, 1, users.Len())
}

func TestAKeyTypeThatHasLeftIsClearedOnceAndForgotten(t *testing.T) {
	f := newFleet(t)
	n := f.node()
	n.get("k")
	require.NoError(t, f.admin.HSet(t.Context(), journalKey, "namings", "abc:1").Err())
	for range 3 {
		require.NoError(t, n.Delete(t.Context(), "k"))
	}
	item := n.keyName("k")
	require.Equal(t, "1", f.admin.HGet(t.Context(), item[:len(item)-64]+"guard", "clearsabc").Val())
}

// Value has the name that Go 1.27 gives json.RawMessage, and so the fingerprint that the
// last release gave it there.
type Value []byte

func TestAValueStoredUnderGo127sNameForRawMessageOpens(t *testing.T) {
	f := newFleet(t)
	get(t, loading[string](f, Value("1"), nil), "k")
	for range 2 {
		cache := loading[string](f, json.RawMessage("2"), nil)
		require.Equal(t, "1", string(get(t, cache, "k")))
	}
	require.Equal(t, "1", string(get(t, loading[string](f, Value("3"), nil), "k")), "the nodes that stored it still find it")
}

// fixture is what version 1 put in Redis for one key. Only its times are moved, to the present.
type fixture struct {
	Record, Guard, Tag string
	State, Field       string
	Value              string // in hex
	Epoch, TagToken    string
}

type account struct {
	Name   string
	Banned bool
	Quota  map[string]int
}

func TestVersion1EntryStillOpens(t *testing.T) {
	f := newFleet(t)
	text, err := os.ReadFile("testdata/entry-v1.json")
	require.NoError(t, err)
	var v1 fixture
	require.NoError(t, json.Unmarshal(text, &v1))
	value, err := hex.DecodeString(v1.Value)
	require.NoError(t, err)
	var plain []any
	require.NoError(t, msgpack.Unmarshal(value, &plain), "it is msgpack to any reader")
	require.EqualValues(t, 1, plain[0])

	ctx, now := t.Context(), time.Now()
	state := strings.NewReplacer("BORN", fmt.Sprint(now.Add(-time.Minute).UnixMilli()),
		"EXPIRY", fmt.Sprint(now.Add(time.Hour).UnixMilli())).Replace(v1.State)
	require.NoError(t, f.admin.HSet(ctx, v1.Record, "state", state, v1.Field, value).Err())
	require.NoError(t, f.admin.HSet(ctx, v1.Guard, "epoch", v1.Epoch).Err())
	require.NoError(t, f.admin.Set(ctx, v1.Tag, v1.TagToken, 0).Err())

	cache := loading[string](f, account{}, nil)
	require.Equal(t, account{Name: "Ada", Banned: true, Quota: map[string]int{"day": 7}}, get(t, cache, "user:1"))
	require.NoError(t, cache.DeleteTag(ctx, "team:9"))
	require.Zero(t, get(t, cache, "user:1"))
}

func TestBadOptions(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(t).Addr})
	defer client.Close()
	for want, opts := range map[string]redistier.Options{
		"Namespace is required": {},
		"hash tag":              {Namespace: "a{b"},
		"Timeout":               {Namespace: "n", Timeout: -1},
		"Lease":                 {Namespace: "n", Lease: 5},
		"MaxWait":               {Namespace: "n", MaxWait: -1},
		"MaxValueBytes":         {Namespace: "n", MaxValueBytes: -1},
	} {
		_, err := redistier.New(client, opts)
		require.ErrorContains(t, err, want)
	}
	_, err := redistier.New(nil, redistier.Options{Namespace: "n"})
	require.ErrorContains(t, err, "nil")
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	_, err = redistier.New(ring, redistier.Options{Namespace: "n"})
	require.ErrorContains(t, err, "Ring")
	_, err = xfetch.New(options{TTL: time.Hour, Remote: (*redistier.Tier)(nil)})
	require.ErrorContains(t, err, "redistier.New")
}

// It is not parallel, so that the only new goroutines are its own.
func TestCloseLeavesNoGoroutine(t *testing.T) {
	others := goleak.IgnoreCurrent()
	t.Run("use", func(t *testing.T) {
		server := redistest.Start(t)
		f := &fleet{T: t, client: func() redis.UniversalClient { return server.Client(t) }}
		a, b := f.node(), f.node()
		a.begin("k").awaitLoading()
		waiter := b.begin("k")
		b.awaitWaiting(1)
		require.NoError(t, b.Close())
		_, err := waiter.outcome()
		require.ErrorIs(t, err, xfetch.ErrClosed)
	})
	for deadline := time.Now().Add(patience); goleak.Find(others) != nil && time.Now().Before(deadline); {
	}
	goleak.VerifyNone(t, others)
}
