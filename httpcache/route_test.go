package httpcache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// gateway is a Cache in a synctest bubble, with no connections.
type gateway struct {
	*Cache
	t *testing.T
}

func inBubble(t *testing.T, options Options, test func(*testing.T, gateway)) {
	synctest.Test(t, func(t *testing.T) {
		options.Logger = slog.New(slog.DiscardHandler)
		cache, err := New(options)
		require.NoError(t, err)
		test(t, gateway{cache, t})
		require.NoError(t, cache.Close())
		time.Sleep(time.Hour) // for origins that ignore their context
	})
}

func (g gateway) serve(ctx context.Context, route Route, target string, pairs ...string) (*httptest.ResponseRecorder, error) {
	r, w := httptest.NewRequestWithContext(ctx, "GET", target, nil), httptest.NewRecorder()
	r.Header = header(pairs...)
	return w, g.Serve(w, r, route)
}

func (g gateway) get(route Route, target string, pairs ...string) *httptest.ResponseRecorder {
	w, err := g.serve(g.t.Context(), route, target, pairs...)
	assert.NoError(g.t, err)
	return w
}

func routeTo(origin http.HandlerFunc) Route {
	return Route{Next: func(w http.ResponseWriter, r *http.Request) error { origin(w, r); return nil }}
}

type statusError int

func (e statusError) Error() string   { return http.StatusText(int(e)) }
func (e statusError) StatusCode() int { return int(e) }

func TestErrorOfNextIsReturnedAndNeverStored(t *testing.T) {
	inBubble(t, Options{DefaultTTL: time.Minute}, func(t *testing.T, g gateway) {
		var failure error
		route := Route{Next: func(w http.ResponseWriter, _ *http.Request) error {
			if failure == nil {
				respond(w, "page", cc, "max-age=60, stale-if-error=600")
			}
			return failure
		}}
		g.get(route, "/stored")
		time.Sleep(2 * time.Minute)

		failure = errors.New("no upstream")
		for range 3 {
			w, err := g.serve(t.Context(), route, "/cold")
			assert.Same(t, failure, err)
			assert.False(t, w.Flushed || w.Body.Len() > 0)
			assert.Equal(t, header("Cache-Status", "XFetch; fwd=uri-miss; detail=origin-error"), w.Header())
		}
		assert.Equal(t, "page", g.get(route, "/stored").Body.String())
		assert.EqualValues(t, 4, g.Stats().LoadErrors)

		failure = fmt.Errorf("file server: %w", statusError(http.StatusNotFound))
		for range 5 {
			_, err := g.serve(t.Context(), route, "/stored")
			assert.Same(t, failure, err)
		}
		assert.EqualValues(t, 4, g.Stats().LoadErrors)
	})
}

func TestRewrittenRoutesKeepTheirOwnPages(t *testing.T) {
	rules, err := NewRuleSet([]Rule{{Path: "/shop/*", DefaultTTL: time.Minute}, {Path: "/blog/*", DefaultTTL: time.Minute}})
	require.NoError(t, err)
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		origin := counting()
		get := func(scope, public string) string {
			route := routeTo(origin)
			route.Scope, route.URL, route.Rules = scope, &url.URL{Path: public}, rules
			return g.get(route, "/index").Body.String()
		}
		pages := func() string { return get("", "/shop/index") + get("", "/blog/index") + get("other", "/blog/index") }
		assert.Equal(t, []string{"123", "123"}, []string{pages(), pages()})
		require.NoError(t, g.Purge(t.Context(), "/blog/index"))
		assert.Equal(t, "145", pages())
	})
}

func TestRefreshHasWhatItsRouteCopied(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		route := routeTo(echoing("X-None", cc, "max-age=1, stale-while-revalidate=60"))
		route.Refresh = func(r *http.Request) Next {
			variable := userOf(r.Context())
			return func(w http.ResponseWriter, r *http.Request) error {
				respond(w, variable+userOf(r.Context()), cc, minute)
				return nil
			}
		}
		g.get(route, "/")
		time.Sleep(2 * time.Second)
		_, err := g.serve(context.WithValue(t.Context(), userValue{}, "root"), route, "/")
		require.NoError(t, err)
		synctest.Wait()
		assert.Equal(t, "root", g.get(route, "/").Body.String())
	})
}

func TestEveryRequestHasAnOutcomeAndAReason(t *testing.T) {
	var last Report
	inBubble(t, Options{MaxBodyBytes: 100, OnRequest: func(_ *http.Request, r Report) { last = r }}, func(t *testing.T, g gateway) {
		route := routeTo(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			directed(w, r)
		})
		const storable = "/?Cache-Control=max-age=600"
		counts := map[string]uint64{}
		for _, c := range []struct {
			target        string
			fields        []string
			first, second string
		}{
			{storable + "&Vary=Accept", nil, "miss uri-miss", "hit "},
			{storable + "&Vary=Accept", []string{"Accept", "a"}, "miss vary-miss", "hit "},
			{"/?Cache-Control=no-store", nil, "pass no-store", "pass no-store"},
			{"/?Cache-Control=private", nil, "pass private", "pass private"},
			{"/", nil, "pass no-lifetime", "pass no-lifetime"},
			{storable + "&Vary=*", nil, "pass vary", "pass vary"},
			{storable + "&Content-Length=101", []string{"Cookie", strings.Repeat("_ga=1;", 17)[:101]}, "pass too-large", "pass too-large"},
			{storable, []string{"Authorization", "a"}, "pass credentials", "pass credentials"},
			{storable, []string{cc, "no-store"}, "pass request-no-store", "pass request-no-store"},
			{storable, []string{cc, "only-if-cached"}, "error only-if-cached", "error only-if-cached"},
			{storable, []string{"Upgrade", "websocket"}, "bypass upgrade", "bypass upgrade"},
		} {
			for _, want := range []string{c.first, c.second, c.second, c.second, c.second} {
				status := g.get(route, c.target, c.fields...).Header().Get("Cache-Status")
				assert.Equal(t, want, fmt.Sprint(last.Outcome, " ", last.Reason), c.target)
				assert.Contains(t, status, last.Reason.String())
				if counts[want]++; last.Outcome == OutcomeHit {
					assert.Equal(t, Report{LoadTime: time.Second}, last)
				} else if last.Outcome != OutcomeError {
					assert.Equal(t, []any{time.Second, 200}, []any{last.OriginTime, last.OriginStatus}, want)
				}
			}
		}
		counted := map[string]uint64{}
		g.RequestCounts(func(outcome, reason string, n uint64) { counted[outcome+" "+reason] = n })
		assert.Equal(t, counts, counted)
		assert.Equal(t, counts["hit "], g.Stats().Hits)
	})
}

func TestGatewaysOwnBypass(t *testing.T) {
	inBubble(t, Options{}, func(t *testing.T, g gateway) {
		cached := routeTo(counting(cc, minute))
		passed := Route{Next: cached.Next, Bypass: ReasonPlugin}
		g.get(cached, "/")
		assert.Equal(t, "XFetch; fwd=bypass; detail=plugin", g.get(passed, "/").Header().Get("Cache-Status"))
		g.send(passed, methodQuery, chunked("a"))
		assert.Equal(t, "1", g.get(cached, "/").Body.String())
		g.send(passed, http.MethodPut, chunked("a"))
		assert.Equal(t, "5", g.get(cached, "/").Body.String(), "a write still purges")

		passed.Bypass = "whim"
		_, err := g.serve(t.Context(), passed, "/")
		assert.ErrorContains(t, err, `Route.Bypass is "whim"`)
	})
}
