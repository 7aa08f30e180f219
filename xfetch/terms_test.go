package xfetch_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// tagsInValue takes a value such as "v1 red blue" to have the tags red and blue.
func tagsInValue(_, value string) []string { return strings.Fields(value)[1:] }

func (r *rig) requireLive(keys ...string) {
	r.t.Helper()
	var live []string
	for key := range r.All() {
		live = append(live, key)
	}
	require.ElementsMatch(r.t, keys, live)
}

func (r *rig) set(key, value string) {
	r.t.Helper()
	require.NoError(r.t, r.Set(context.Background(), key, value))
}

func (r *rig) info(key string) xfetch.EntryInfo {
	r.t.Helper()
	info, ok := r.Inspect(key)
	require.True(r.t, ok, "%s should have an entry", key)
	return info
}

func TestOptionsTags(t *testing.T) {
	inBubble(t, "reach values from every source", func(t *testing.T) {
		r := newRig(t, textOptions{Tags: tagsInValue, LoadMany: func(context.Context, []string) (map[string]string, error) {
			return map[string]string{"many red": "v red", "many blue": "v blue"}, nil
		}})
		c := r.get("load")
		r.next().returns("v red")
		c.got("v red")
		_, err := r.GetMany(t.Context(), []string{"many red", "many blue", "missing"})
		require.NoError(t, err)
		r.set("set", "v red")
		r.fill("fetch", textResult{Value: "v red", Tags: []string{"own", "red"}})
		require.Equal(t, []string{"own", "red"}, r.info("fetch").Tags)

		require.NoError(t, r.DeleteTag(t.Context(), "red"))
		r.requireLive("many blue")
	})
	inBubble(t, "follow the value, and do not pile up", func(t *testing.T) {
		r := newRig(t, textOptions{Tags: tagsInValue})
		r.set("k", "v1 red")
		r.reload("k")
		r.next().returns("v2 blue")
		require.Equal(t, []string{"blue"}, r.info("k").Tags)
	})
	inBubble(t, "supersede a load that turns out to have a deleted tag", func(t *testing.T) {
		r := newRig(t, textOptions{Tags: tagsInValue})
		early := r.get("k")
		require.NoError(t, r.DeleteTag(t.Context(), "red"))
		late := r.get("k")
		r.next().returns("v1 red")
		early.got("v1 red")
		r.requireLive()
		r.next().returns("v2 red")
		late.got("v2 red")
	})
	inBubble(t, "are copied", func(t *testing.T) {
		buffer := []byte("red")
		reused := []string{unsafe.String(&buffer[0], len(buffer))}
		r := newRig(t, textOptions{Tags: func(_, _ string) []string { return reused }})
		r.set("k", "v")
		copy(buffer, "tan")
		reused[0] = "blue"
		require.Equal(t, []string{"red"}, r.info("k").Tags)
	})
	inBubble(t, "reach a snapshot that was saved without them", func(t *testing.T) {
		before, after := newRig(t, textOptions{}), newRig(t, textOptions{Tags: tagsInValue})
		before.set("k", "v red")
		var saved bytes.Buffer
		require.NoError(t, before.Save(&saved))
		require.NoError(t, after.Restore(&saved))
		require.Equal(t, []string{"red"}, after.info("k").Tags)
	})
	inBubble(t, "a panic fails the load, and leaves the key working", func(t *testing.T) {
		r := newRig(t, textOptions{Tags: tagsInValue})
		c := r.get("k")
		r.next().returns("")
		require.ErrorAs(t, c.error(), new(*xfetch.PanicError))
		require.Panics(t, func() { r.set("k", "") })
		r.fill("k", textResult{Value: "v"})
	})
}

func TestADeletedTagReachesANotFound(t *testing.T) {
	reads := map[string]struct {
		tags func(_, _ string) []string
		read func(*rig, string) *call
	}{"Options.Tags": {tagsInValue, (*rig).get}, "a Result with no tags": {nil, (*rig).fetch}}
	for name, by := range reads {
		for method, drop := range map[string]func(*rig, context.Context, string) error{"DeleteTag": (*rig).DeleteTag, "ExpireTag": (*rig).ExpireTag} {
			inBubble(t, name+", "+method, func(t *testing.T) {
				r := newRig(t, textOptions{Tags: by.tags, NotFoundTTL: ttl})
				by.read(r, "k")
				r.next().fails(xfetch.ErrNotFound)
				by.read(r, "k").failed(xfetch.ErrNotFound)
				require.Empty(t, r.info("k").Tags)
				require.NoError(t, drop(r, t.Context(), "red"))
				reader := by.read(r, "k")
				r.next().returns("v red")
				reader.got("v red")
				require.NoError(t, drop(r, t.Context(), "blue"))
				r.requireLive("k")
			})
		}
		inBubble(t, name+", in flight", func(t *testing.T) {
			r := newRig(t, textOptions{Tags: by.tags})
			early := by.read(r, "k")
			require.NoError(t, r.DeleteTag(t.Context(), "red"))
			late := by.read(r, "k")
			r.next().fails(xfetch.ErrNotFound)
			early.failed(xfetch.ErrNotFound)
			r.next().returns("v red")
			late.got("v red")
		})
	}
	inBubble(t, "from a snapshot that was saved without tags", func(t *testing.T) {
		before, after := newRig(t, textOptions{NotFoundTTL: ttl}), newRig(t, textOptions{NotFoundTTL: ttl, Tags: tagsInValue})
		before.get("k")
		before.next().fails(xfetch.ErrNotFound)
		var saved bytes.Buffer
		require.NoError(t, before.Save(&saved))
		require.NoError(t, after.Restore(&saved))
		require.Equal(t, 1, after.Len())
		require.NoError(t, after.DeleteTag(t.Context(), "red"))
		require.Zero(t, after.Len())
	})
	inBubble(t, "but not one whose Result names other tags", func(t *testing.T) {
		r := newRig(t, textOptions{NotFoundTTL: ttl})
		r.fetch("k")
		r.next().ends(textResult{Tags: []string{"blue"}}, xfetch.ErrNotFound)
		require.NoError(t, r.DeleteTag(t.Context(), "red"))
		r.fetch("k").failed(xfetch.ErrNotFound)
	})
}

// expiresInValue takes a value such as "10s" to expire that long after the call.
func expiresInValue(_, value string) time.Time {
	life, err := time.ParseDuration(value)
	if err != nil {
		return time.Time{}
	}
	return time.Now().Add(life)
}

func TestOptionsExpires(t *testing.T) {
	for value, life := range map[string]time.Duration{"10s": 10 * time.Second, "1h": ttl, "no expiry": ttl} {
		inBubble(t, value, func(t *testing.T) {
			r := newRig(t, textOptions{Expires: expiresInValue, LoadMany: func(context.Context, []string) (map[string]string, error) {
				return map[string]string{"many": value}, nil
			}})
			r.get("load")
			r.next().returns(value)
			r.set("set", value)
			r.fill("fetch", textResult{Value: value})
			_, err := r.GetMany(t.Context(), []string{"many"})
			require.NoError(t, err)
			elapse(life - 1)
			r.requireLive("load", "set", "fetch", "many")
			elapse(1)
			r.requireLive()
		})
	}
	inBubble(t, "shortens a result's own expiry", func(t *testing.T) {
		r := newRig(t, textOptions{Expires: expiresInValue})
		r.fill("k", textResult{Value: "1h", Expires: time.Now().Add(2 * time.Hour)})
		require.Equal(t, time.Hour, r.info("k").ExpiresIn)
	})
	inBubble(t, "a value that has expired is returned, not stored, and ends the old one", func(t *testing.T) {
		r := newRig(t, textOptions{Expires: expiresInValue, StaleIfError: time.Hour})
		r.set("loaded", "old")
		r.set("set", "old")
		c := r.reload("loaded")
		r.next().returns("-1s")
		c.got("-1s")
		r.set("set", "-1s")
		require.Zero(t, r.Len())
	})
	inBubble(t, "a fixed expiry is not refreshed again and again", func(t *testing.T) {
		end, loads := time.Now().Add(ttl/2), 0
		c := open(t, textOptions{
			Refresh: xfetch.Classic, Beta: 1e9,
			Expires: func(_, _ string) time.Time { return end },
			Load:    func(context.Context, string) (string, error) { loads++; return "token", nil },
		})
		for ; time.Now().Before(end); elapse(10 * time.Millisecond) {
			_, err := c.Get(t.Context(), "k")
			require.NoError(t, err)
		}
		require.LessOrEqual(t, loads, 4)
	})
}

func TestSetResult(t *testing.T) {
	inBubble(t, "stores a lifetime, windows, tags and a load time", func(t *testing.T) {
		r := newRig(t, textOptions{})
		tags := []string{"red"}
		require.NoError(t, r.SetResult(t.Context(), "k", textResult{
			Value: "v", Expires: time.Now().Add(time.Hour), Tags: tags, StaleIfError: time.Minute, LoadTime: time.Second,
		}))
		tags[0] = "reused"
		info := r.info("k")
		require.Equal(t, time.Hour, info.ExpiresIn)
		require.Equal(t, time.Second, info.LoadTime)
		elapse(time.Hour)
		c := r.get("k")
		r.next().fails(errDown)
		c.got("v")
		require.NoError(t, r.DeleteTag(t.Context(), "red"))
		require.Zero(t, r.Len())
	})
	for name, result := range map[string]textResult{"NoStore": {NoStore: true}, "expired": {Expires: time.Unix(1, 0)}} {
		inBubble(t, name+" deletes the key and supersedes its load", func(t *testing.T) {
			r := newRig(t, textOptions{StaleIfError: 100 * 365 * 24 * time.Hour})
			r.set("k", "old")
			r.reload("k")
			require.NoError(t, r.SetResult(t.Context(), "k", result))
			r.next().returns("loaded before")
			require.Zero(t, r.Len())
		})
	}
	inBubble(t, "refuses a private result", func(t *testing.T) {
		r := newRig(t, textOptions{})
		r.set("k", "old")
		require.ErrorContains(t, r.SetResult(t.Context(), "k", textResult{Value: "mine", Private: true}), "Private")
		r.get("k").got("old")
	})
}

func TestTheNameIsInEveryLogLine(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		var log bytes.Buffer
		r := newRig(t, textOptions{
			Name: "users", Logger: slog.New(slog.NewTextHandler(&log, nil)), StaleIfError: time.Hour,
			OnRemove: func(string, string, xfetch.Removal) { panic("in OnRemove") },
		})
		r.set("k", "old")
		elapse(ttl)
		r.get("k")
		r.next().fails(errDown)
		r.set("k", "new")
		require.Equal(t, 2, strings.Count(log.String(), "\n"))
		require.Equal(t, 2, strings.Count(log.String(), " cache=users "))
	})
}
