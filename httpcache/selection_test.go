package httpcache

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// grouping numbers its responses, and takes its status and the fields of groups from the request.
func grouping(pairs ...string) http.HandlerFunc {
	var n atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h["Cache-Groups"], h["Cache-Group-Invalidation"] = r.Header["X-In"], r.Header["X-Outdates"]
		for i := 0; i < len(pairs); i += 2 {
			h.Set(pairs[i], pairs[i+1])
		}
		status, _ := strconv.Atoi(r.Header.Get("X-Status"))
		w.WriteHeader(cmp.Or(status, http.StatusOK))
		fmt.Fprint(w, n.Add(1))
	}
}

func TestAWriteInvalidatesTheGroupsThatItsAnswerNames(t *testing.T) {
	options := Options{Rules: []Rule{{Path: "/admin", Bypass: true}, {Path: "/graphql", GraphQL: true}, {Path: "/search", ReadOnly: true}}}
	everywhere(t, options, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(grouping(cc, "max-age=600", "Vary", "Accept"))
		pages := func() string {
			var hits string
			for _, page := range [][]string{
				{"/a", "X-In", `"shoes", "sale, today"`}, {"/a", "X-In", `"shoes";v=1`, "Accept", "text/csv"},
				{"/b", "X-In", `"hats"`, "X-In", `"Shoes"`}, {"/a", "X-In", `"shoes"`, "Host", "other.example"},
			} {
				hits += map[bool]string{true: "h", false: "-"}[g.isHit(page[0], page[1:]...)]
			}
			return hits
		}
		pages()
		for _, c := range []struct{ method, path, outdates, status, want string }{
			{"POST", "/cart", `"shoes"`, "200", "--hh"},
			{"DELETE", "/admin", `"none", "Shoes"`, "204", "hh-h"},
			{"PUT", "/cart", `hats`, "500", "hh-h"},
			{"POST", "/graphql", `"hats"`, "200", "hh-h"},
			{"POST", "/cart", `"sale", "today"`, "200", "hhhh"},
			{"POST", "/cart", `"hats`, "200", "hhhh"},
			{"GET", "/cart", `"hats"`, "200", "hhhh"},
			{"OPTIONS", "/cart", `"hats"`, "200", "hhhh"},
			{"QUERY", "/cart", `"hats"`, "200", "hhhh"},
			{"POST", "/search", `"hats"`, "200", "hhhh"},
		} {
			got := g.do(c.method, c.path, "X-Outdates", c.outdates, "X-Status", c.status)
			assert.Equal(t, c.outdates, got.header.Get("Cache-Group-Invalidation"), "caches nearer the client need it too")
			assert.Equal(t, c.want, pages(), "%+v", c)
		}
	})
}

func TestAGroupsInvalidationWinsOverALoadInFlight(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		slow, origin := newGate(), grouping(cc, "max-age=600")
		g := start(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Slow") != "" {
				slow.wait(r)
			}
			origin(w, r)
		})
		old := g.later(t.Context(), "GET", "/", "X-In", `"shoes"`, "X-Slow", "yes")
		g.untilCalls(1)
		g.do("POST", "/cart", "X-Outdates", `"shoes"`)
		slow.open()
		assert.NotEqual(t, (<-old).body, g.get("/").body)
	})
}

func TestGroupsAndConfinedPurgesCrossAFleet(t *testing.T) {
	fleet, _ := newFleet(t, 2, grouping(cc, "max-age=600", "Cache-Tag", "pages"))
	a, b := fleet[0], fleet[1]
	mine, theirs := []string{"X-In", `"shoes"`}, []string{"X-In", `"shoes"`, "Host", "other.example"}
	kept := b.get("/", theirs...).body
	for _, purge := range []func(){
		func() { a.do("POST", "/cart", "X-Outdates", `"shoes"`) },
		func() {
			_, err := a.PurgeSelected(t.Context(), Selection{Tags: []string{"pages"}, Host: "shop.example"})
			require.NoError(t, err)
		},
	} {
		old := b.get("/", mine...).body
		purge()
		b.until("the other node hears of it", func() bool { return b.get("/", mine...).body != old })
		assert.Equal(t, kept, b.get("/", theirs...).body)
	}
}

func TestAPurgeIsConfinedToItsHostAndCountsResponses(t *testing.T) {
	everywhere(t, Options{}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(grouping(cc, "max-age=600", "Cache-Tag", "pages", "Vary", "Accept"))
		misses := func(host string) (n int) {
			for _, page := range [][2]string{{"/p/a", "text/html"}, {"/p/a", "text/csv"}, {"/b", "text/html"}} {
				if !g.isHit(page[0], "Accept", page[1], "Host", host, "X-In", `"shoes"`) {
					n++
				}
			}
			return n
		}
		misses("shop.example")
		misses("other.example")
		for _, c := range []struct {
			Selection
			mine, theirs int
		}{
			{Selection{Host: "shop.example", All: true}, 3, 0},
			{Selection{Host: "SHOP.example:443", Tags: []string{"pages"}}, 3, 0},
			{Selection{Host: "shop.example", Groups: []string{"shoes"}}, 3, 0},
			{Selection{Host: "shop.example", URLs: []string{"/p/a", "https://shop.example/p/*"}}, 2, 0},
			{Selection{Host: "shop.example:8080", All: true}, 0, 0},
			{Selection{Tags: []string{"pages"}, URLs: []string{"/b"}}, 3, 3},
			{Selection{All: true}, 3, 3},
		} {
			for _, purge := range []func(context.Context, Selection) (int, error){g.PurgeSelected, g.SoftPurgeSelected} {
				n, err := purge(t.Context(), c.Selection)
				require.NoError(t, err)
				assert.Equal(t, []int{c.mine + c.theirs, c.mine, c.theirs}, []int{n, misses("shop.example"), misses("other.example")}, "%+v", c)
			}
		}

		for _, bad := range []Selection{
			{}, {Host: "shop.example"}, {Groups: []string{"shoes"}}, {URLs: []string{"/b", "b"}}, {All: true, Host: "*.example"},
			{All: true, Host: "https://shop.example"}, {URLs: []string{"https://other.example/b"}, Host: "shop.example"},
		} {
			_, err := g.PurgeSelected(t.Context(), bad)
			assert.ErrorIs(t, err, ErrPurgeTarget, "%+v", bad)
		}
		assert.Zero(t, misses("shop.example")+misses("other.example"))
	})
}

func TestAConfinedPurgeReachesWhatAnEarlierReleaseTagged(t *testing.T) {
	g := newRig(t, aroundRouter, Options{}, counting(), nil)
	old := xfetch.Result[*response]{Value: &response{status: http.StatusOK}, Tags: []string{prefixTag("shop.example", "/"), contentTag("pages")}}
	require.NoError(t, g.engine.SetResult(t.Context(), "old", old))
	for _, c := range []struct {
		host string
		left int
	}{{"other.example", 1}, {"shop.example", 0}} {
		_, err := g.PurgeSelected(t.Context(), Selection{Tags: []string{"pages"}, Host: c.host})
		require.NoError(t, err)
		assert.Equal(t, c.left, g.Stats().Entries)
	}
}

func TestStoredDescribesEachVariantAndNothingOfItsUser(t *testing.T) {
	g := newRig(t, aroundRouter, Options{Rules: []Rule{{PerUser: true, IgnoreQuery: []string{"utm_*"}}}},
		counting(cc, "max-age=600, stale-if-error=60", "Vary", "Accept", "X-Name", "alice"), nil)
	g.get("/a?utm_source=mail")
	g.clock.Advance(time.Minute)
	g.get("/a", "Authorization", "Bearer secret")
	g.get("/b")

	list, total, err := g.Stored(Selection{URLs: []string{"https://shop.example/a?utm_source=ad"}}, 10)
	require.NoError(t, err)
	require.Equal(t, []int{2, 2}, []int{total, len(list)})
	assert.Equal(t, []bool{true, false}, []bool{list[0].PerUser, list[1].PerUser})
	assert.Equal(t, []time.Duration{time.Minute, 9 * time.Minute, time.Minute}, []time.Duration{list[1].Age, list[1].ExpiresIn, list[1].StaleIfError})
	assert.Equal(t, "Accept", list[0].Header.Get("Vary"))
	assert.NotRegexp(t, "alice|secret", fmt.Sprint(list))

	list, total, _ = g.Stored(Selection{All: true}, 1)
	assert.Equal(t, []int{3, 1}, []int{total, len(list)})
}
