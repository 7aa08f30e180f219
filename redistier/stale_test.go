package redistier_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/redistier"
	"github.com/xfetch/xfetch/xfetch"
)

var errDown = errors.New("down")

func staleIfError(c *config) { c.StaleIfError = time.Hour }

func originDown(c *config) {
	c.Load = func(context.Context, string) (string, error) { return "", errDown }
}

// leaveStale has a node load the value "old" with the tag "t", and returns once that has expired.
func (n *node) leaveStale(key string, r result) {
	r.Value, r.Tags, r.Expires = old.Value, old.Tags, time.Now().Add(20*time.Millisecond)
	n.fetch(key, r)
	time.Sleep(time.Until(r.Expires) + time.Millisecond) // Redis's clock cannot be faked
}

func TestANodeThatStartsDuringAnOutageServesWhatItsPeersDo(t *testing.T) {
	f := newFleet(t)
	a := f.node(staleIfError, originDown)
	a.leaveStale("k", result{})
	a.leaveStale("own window", result{StaleIfError: 2 * time.Hour})
	a.leaveStale("no window", result{StaleIfError: -1})
	a.fetch("born expired", result{Value: "old", Expires: time.Now().Add(-time.Minute)})
	for range 5 { // the later ones find the fleet backing off
		late := f.node(staleIfError, originDown)
		for _, key := range []string{"k", "own window", "born expired"} {
			require.Equal(t, "old", late.get(key), key)
			require.False(t, late.holds(key), "it is not live")
		}
		_, err := late.Get(t.Context(), "no window")
		require.Error(t, err)
	}
	values, err := f.node(staleIfError, originDown).GetMany(t.Context(), []string{"k", "own window"})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"k": "old", "own window": "old"}, values)

	strict := f.node(originDown)
	_, err = strict.Get(t.Context(), "k")
	require.Error(t, err, "each node applies its own windows")
	require.Equal(t, "old", strict.get("own window"))
	_, found := f.node(staleIfError).Lookup(t.Context(), "k")
	require.False(t, found)
}

func TestAStaleValueFromRedisIsNoAnswerWhileTheOriginIsWell(t *testing.T) {
	f := newFleet(t)
	f.node(staleIfError).leaveStale("k", result{})
	value, info, err := f.node(staleIfError).Fetch(t.Context(), "k", func(_ context.Context, _ string, old *string) (result, error) {
		return result{Value: fmt.Sprint("after ", *old)}, nil
	})
	require.NoError(t, err)
	require.Equal(t, "after old", value)
	require.False(t, info.Stale)
	require.Equal(t, "after old", f.node(staleIfError, originDown).get("k"))
}

func TestAStaleValueFromRedisIsServedWhileItIsRevalidated(t *testing.T) {
	f := newFleet(t)
	f.node().leaveStale("k", result{StaleWhileRevalidate: time.Hour})
	b := f.node()
	r := b.begin("k")
	require.Equal(t, "old", r.get())
	require.True(t, r.info.Stale)
	r.awaitLoading().give("new")
	eventually(t, "it is refreshed", func() bool { return b.holds("k") })
}

func TestAStaleValueLeavesRedisWithItsWindow(t *testing.T) {
	f := newFleet(t)
	a := f.node()
	a.leaveStale("k", result{StaleIfError: time.Minute, Keep: time.Hour})
	require.InDelta(t, time.Minute, f.admin.PTTL(t.Context(), a.keyName("k")).Val(), float64(patience))
}

func TestAnInvalidationLeavesNoStaleCopy(t *testing.T) {
	check := func(f *fleet, invalidate func(*node) error) {
		f.node(staleIfError).leaveStale("k", result{})
		require.NoError(f, invalidate(f.node(staleIfError)))
		value, _ := f.node(staleIfError, originDown).Get(f.Context(), "k")
		require.NotEqual(f, "old", value)
	}
	for name, answer := range map[string]func(*read){
		"not found": func(r *read) { r.end(result{}, xfetch.ErrNotFound) },
		"NoStore":   func(r *read) { r.end(result{NoStore: true}, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			check(newFleet(t), func(n *node) error {
				r := n.begin("k")
				answer(r)
				_, _ = r.outcome()
				return nil
			})
		})
	}
	eachInvalidation(t, check)
}

func TestAStaleValueOnItsWayFromRedisIsNotKept(t *testing.T) {
	eachInvalidation(t, func(f *fleet, invalidate func(*node) error) {
		a, client := f.node(staleIfError), f.client()
		a.leaveStale("k", result{})
		g := addGate(f.T, client, true, ":guard:e3b") // the look that declares the tag, and gets the value
		b := f.nodeOn(client, staleIfError, originDown)
		r := b.begin("k").end(result{}, errDown)
		await(f.T, "the value is on its way", g.reached)
		require.NoError(f, invalidate(a))
		b.awaitHeard(1)
		g.open()
		_, _ = r.outcome()
		value, _ := b.Get(f.Context(), "k")
		require.NotEqual(f, "old", value)
	})
}

func TestAStaleValueThatDoesNotFitIsAskedForOnce(t *testing.T) {
	f := newFleet(t)
	f.node(staleIfError).leaveStale("k", result{})
	small := f.node(staleIfError, func(c *config) {
		c.MaxBytes, c.Size = 2, func(_, value string) int64 { return int64(len(value)) }
	})
	require.Equal(t, "v1", small.get("k"))
}

func TestStaleValuesThatEvictEachOtherAreAskedForOnce(t *testing.T) {
	f := newFleet(t)
	a, keys := f.node(staleIfError), numbered("k", 60)
	for _, key := range keys {
		a.fetch(key, result{Expires: time.Now().Add(-time.Minute)})
	}
	small, link := f.linkedNode(staleIfError, func(c *config) {
		c.MaxEntries, c.LoadMany = 1, func(context.Context, []string) (map[string]string, error) { return nil, nil }
	})
	before := link.Writes()
	_, err := small.GetMany(t.Context(), keys)
	require.NoError(t, err)
	require.Less(t, link.Writes()-before, len(keys), "or each round would load only the key that stayed")
}

func TestAProxyThatStartsDuringAnOutageServesStalePages(t *testing.T) {
	f := newFleet(t)
	var down atomic.Bool
	start := func() *httpcache.Handler {
		tier, err := redistier.New(f.client(), redistier.Options{Namespace: "pages", Timeout: patience})
		require.NoError(t, err)
		h, err := httpcache.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			w.Header().Set("Cache-Control", "max-age=1, "+r.URL.Query().Get("window")+"=600")
			w.Header().Set("Vary", r.URL.Query().Get("vary"))
			_, _ = io.WriteString(w, "page")
		}), httpcache.Options{Remote: tier, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		t.Cleanup(func() { _ = h.Close() })
		return h
	}
	get := func(h http.Handler, target string) string {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		return fmt.Sprint(w.Code, " ", w.Body)
	}
	targets := []string{"/a?window=stale-if-error", "/b?window=stale-while-revalidate", "/c?window=stale-if-error&vary=Accept"}
	first := start()
	for _, target := range targets {
		get(first, target)
	}
	down.Store(true)
	time.Sleep(time.Second + 10*time.Millisecond)
	for _, target := range targets {
		require.Equal(t, "200 page", get(start(), target), target)
		require.NoError(t, first.Purge(t.Context(), target))
		require.Equal(t, "503 ", get(start(), target), target)
	}
	for _, key := range f.admin.Keys(t.Context(), "*").Val() {
		if !strings.HasSuffix(key, "journal") {
			require.Less(t, f.admin.PTTL(t.Context(), key).Val(), 4*time.Hour, "an index does not stay for days: %s", key)
		}
	}
}
