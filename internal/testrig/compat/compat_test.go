// Package compat runs nodes of the last release beside nodes of the checkout, as an
// upgrade does, and has the checkout open what every release stored:
//
//	go test -count=1 ./internal/testrig/compat -released
package compat

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

// The node's caches, which differ in how their keys and values are encoded.
var (
	caches = []string{"plain", "struct", "codec", "methods", "raw"}
	stores = append([]string{"pages"}, caches...)
)

type page struct {
	target string
	header []string
}

var pages = []page{
	{"/site/plain", nil},
	{"/site/caf%C3%A9/a%2Fb?b=2&a=1", nil},
	{"/site/varied?vary=Accept-Language", []string{"Accept-Language", "fr"}},
	{"/site/varied?vary=Accept-Language", []string{"Accept-Language", "de"}},
	{"/site/encoded?vary=Accept-Encoding", []string{"Accept-Encoding", "gzip, deflate, br"}},
	{"/site/account", []string{"Authorization", "Bearer ada"}},
}

func (n *node) page(p page) string { return n.request(http.MethodGet, p.target, "", p.header...) }

// readAll reads a value from each cache, and each page. A value shows the load that made it.
func (n *node) readAll() map[string]string {
	values := map[string]string{}
	for _, kind := range caches {
		values[kind] = n.call(kind, "get", "1")
	}
	for _, p := range pages {
		values[fmt.Sprint(p)] = n.page(p)
	}
	return values
}

func (n *node) expectNotFounds(want string) {
	for _, kind := range caches {
		assert.Equal(n.t, want+" a not-found", n.call(kind, "get", "none"), kind)
	}
}

func TestReleasesWorkTogether(t *testing.T) {
	if !*compare {
		t.Skip("pass -released")
	}
	redistest.NeedReal(t, "a mixed fleet")
	last, current := build(t, "last", lastRelease, ""), build(t, "new", checkout, "")
	stored := [][2]release{{build(t, "first", firstRelease, ""), current}, {last, current}}
	running := [][2]release{{last, current}, {current, last}}
	if *otherGo != "" {
		lastByOther, currentByOther := build(t, "last-"+*otherGo, lastRelease, *otherGo), build(t, "new-"+*otherGo, checkout, *otherGo)
		stored = append(stored, [][2]release{{last, currentByOther}, {lastByOther, current}, {lastByOther, currentByOther}, {currentByOther, current}}...)
		running = append(running, [][2]release{{last, currentByOther}, {currentByOther, last}}...)
	}
	for _, pair := range stored {
		t.Run(pair[1].name+" opens what "+pair[0].name+" stored", func(t *testing.T) {
			t.Run("snapshots", func(t *testing.T) { testSnapshots(t, pair[0], pair[1]) })
			t.Run("entries", func(t *testing.T) { testEntries(t, pair[0], pair[1]) })
		})
	}
	for _, pair := range running {
		t.Run(pair[0].name+" beside "+pair[1].name, func(t *testing.T) {
			t.Run("sharing", func(t *testing.T) { testSharing(t, pair[0], pair[1]) })
			t.Run("invalidations", func(t *testing.T) { testInvalidations(t, pair[0], pair[1]) })
			t.Run("purges", func(t *testing.T) { testPurges(t, pair[0], pair[1]) })
			t.Run("loads in flight", func(t *testing.T) { testLoadsInFlight(t, pair[0], pair[1]) })
		})
	}
	t.Run("stale values", func(t *testing.T) { testStaleValues(t, last, current) })
}

func testSnapshots(t *testing.T, old, current release) {
	before, after := old.start(t, ""), current.start(t, "")
	saved := before.readAll()
	before.expectNotFounds("loaded")
	for _, kind := range stores {
		after.request(http.MethodPost, "/"+kind+"/restore", before.call(kind, "save", ""))
	}
	require.Equal(t, saved, after.readAll())
	after.expectNotFounds("remembered")
	after.expectTagsToWork()
}

// expectTagsToWork invalidates all that readAll reads, by its tags.
func (n *node) expectTagsToWork() {
	before := n.readAll()
	for _, kind := range caches {
		n.call(kind, "deletetag", "1")
	}
	for _, p := range pages {
		n.call("pages", "purge", "http://"+host+p.target)
	}
	for what, value := range n.readAll() {
		assert.NotEqual(n.t, before[what], value, "%s has kept its tags", what)
	}
}

func testEntries(t *testing.T, old, current release) {
	redis := redistest.Start(t)
	before := old.start(t, redis.Addr)
	shared := before.readAll()
	before.expectNotFounds("loaded")
	before.stop()

	after := current.start(t, redis.Addr)
	require.Equal(t, shared, after.readAll())
	after.expectNotFounds("remembered")
	after.expectNoBadEntries()
	after.expectTagsToWork()
}

func (n *node) expectNoBadEntries() {
	for _, kind := range stores {
		assert.Equal(n.t, "0", n.call(kind, "bad", ""), kind)
	}
}

func testSharing(t *testing.T, from, to release) {
	redis := redistest.Start(t)
	loader, reader := from.start(t, redis.Addr), to.start(t, redis.Addr)
	require.Equal(t, loader.readAll(), reader.readAll())
	loader.expectNotFounds("loaded")
	reader.expectNotFounds("remembered")
	reader.expectNoBadEntries()
}

// testLoadsInFlight has only Redis stand between a load that was invalidated and a third node.
func testLoadsInFlight(t *testing.T, from, to release) {
	redis := redistest.Start(t)
	sender, loader := from.start(t, redis.Addr), to.start(t, redis.Addr)
	for _, verb := range []string{"delete", "deletetag", "clear", "nothing"} {
		loader.call("plain", "begin", verb)
		if verb != "nothing" {
			sender.call("plain", verb, verb)
		} else {
			sender.call("plain", "deletetag", "another")
		}
		loaded := loader.call("plain", "end", verb)
		assert.Equal(t, verb == "nothing", loaded == sender.call("plain", "get", verb), verb)
	}
}

// testStaleValues leaves expired values in Redis, which the last release never did.
func testStaleValues(t *testing.T, last, current release) {
	redis := redistest.Start(t)
	writer, old := current.start(t, redis.Addr), last.start(t, redis.Addr)
	verbs, stale := []string{"get", "fail", "set", "delete", "deletetag", "reload", "clear"}, map[string]string{}
	for _, verb := range verbs {
		stale[verb] = writer.call("plain", "brief", verb)
	}
	time.Sleep(briefLife)

	late := current.start(t, redis.Addr)
	for _, verb := range verbs {
		require.Equal(t, stale[verb], late.call("plain", "fail", verb), "it is there to be taken")
	}
	assert.Contains(t, old.call("plain", "get", "get"), last.name+"-", "an expired value is not live")
	assert.Equal(t, "failed", old.call("plain", "fail", "fail"))
	for _, verb := range verbs[2:] {
		old.call("plain", verb, verb)
		assert.NotEqual(t, stale[verb], current.start(t, redis.Addr).call("plain", "fail", verb), "after %s", verb)
	}
}

// briefLife is a little more than that of the node's brief values.
const briefLife = 60 * time.Millisecond

// mixedFleet calls check with each node as the first to load, since the entry in
// Redis may be of either release.
func mixedFleet(t *testing.T, from, to release, check func(sender, receiver, first *node)) {
	for first := range 2 {
		redis := redistest.Start(t)
		nodes := []*node{from.start(t, redis.Addr), to.start(t, redis.Addr)}
		check(nodes[0], nodes[1], nodes[first])
	}
}

func testInvalidations(t *testing.T, from, to release) {
	mixedFleet(t, from, to, func(sender, receiver, first *node) {
		for _, kind := range caches {
			for _, verb := range []string{"set", "delete", "deletetag", "clear"} {
				first.call(kind, "get", verb)
				stale := receiver.call(kind, "get", verb)
				require.Equal(t, stale, receiver.call(kind, "get", verb), "the value is cached")

				sender.call(kind, verb, verb)
				receiver.await(kind+": "+verb+" arrived", func() bool { return receiver.call(kind, "get", verb) != stale })
				assert.Equal(t, sender.call(kind, "get", verb), receiver.call(kind, "get", verb), "%s: after %s", kind, verb)
				if verb == "set" {
					assert.Contains(t, receiver.call(kind, "get", verb), "set-by-"+sender.name)
				}
			}
		}
	})
}

func testPurges(t *testing.T, from, to release) {
	mixedFleet(t, from, to, func(sender, receiver, first *node) {
		round := 0
		for _, p := range pages {
			for how, purge := range map[string]func(page){
				"a purge of the URL":  func(p page) { sender.call("pages", "purge", "https://"+host+p.target) },
				"a purge of the path": func(p page) { sender.call("pages", "purge", p.target) },
				"a purge of the tag":  func(page) { sender.call("pages", "purgetag", "") },
				"a purge of a prefix": func(page) { sender.call("pages", "purge", "/site/*") },
				"a purge of all":      func(page) { sender.call("pages", "purgeall", "") },
				"a PUT":               func(p page) { sender.request(http.MethodPut, p.target, "", p.header...) },
			} {
				round++
				fresh := page{strings.Replace(p.target, "/site/", fmt.Sprint("/site/", round, "/"), 1), p.header}
				first.page(fresh)
				stale := receiver.page(fresh)
				require.Equal(t, stale, receiver.page(fresh), "%v is cached", fresh)

				purge(fresh)
				receiver.await(fmt.Sprint(how, " arrived for ", fresh), func() bool { return receiver.page(fresh) != stale })
			}
		}
	})
}
