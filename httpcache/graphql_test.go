package httpcache

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

var graphQL = Options{Rules: []Rule{{Path: "/graphql", GraphQL: true}}}

const (
	aQuery    = `{"query":"{a}"}`
	aMutation = `{"query":"mutation{b}"}`
)

func (g *rig) ask(body string, pairs ...string) reply {
	return g.send(http.MethodPost, "/graphql", strings.NewReader(body), append(pairs, "Content-Type", "application/json")...)
}

func (g *rig) caches(body string) bool {
	g.ask(body)
	return strings.Contains(g.ask(body).cacheStatus(), "hit")
}

// resolver says that anything may be stored, and answers with its count of requests.
func resolver(more string) http.HandlerFunc {
	var n atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		respond(w, fmt.Sprintf(`{"data":{"a":%d}%s}`, n.Add(1), more), cc, "public, max-age=60", "Content-Type", "application/json")
	}
}

func TestGraphQLQueryIsCachedAndAMutationIsNot(t *testing.T) {
	everywhere(t, graphQL, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(resolver(""))
		first, byGet := g.ask(aQuery), "/graphql?query="+url.QueryEscape("{a}")
		g.get(byGet)
		for range 2 {
			assert.Equal(t, "XFetch; fwd=bypass; detail=not-a-query", g.ask(aMutation).cacheStatus())
			assert.Equal(t, "XFetch; fwd=bypass; detail=not-a-query", g.get("/graphql?query="+url.QueryEscape("mutation{b}")).cacheStatus())
		}
		assert.Equal(t, first.body, g.ask(aQuery, "Authorization", "alice").body, "a mutation does not empty the endpoint")
		assert.True(t, g.isHit(byGet))
		assert.EqualValues(t, 6, g.calls.Load())
	})
}

func TestWhatIsNoQueryPassesUntouched(t *testing.T) {
	everywhere(t, Options{Rules: []Rule{{GraphQL: true, IgnoreCookies: []string{"*"}}}}, func(t *testing.T, start func(http.HandlerFunc) *rig) {
		g := start(func(w http.ResponseWriter, r *http.Request) {
			mirror("X-Saw", r.Header.Get("Cookie")+" "+r.Header.Get("Accept-Encoding"))(w, r)
		})
		got := g.ask(aMutation, "Cookie", "sid=1", "Accept-Encoding", "br")
		assert.Equal(t, []string{"POST " + aMutation, "sid=1 br"}, []string{got.body, got.header.Get("X-Saw")})
	})
}

func TestGraphQLResponseWithErrorsIsForItsOwnClient(t *testing.T) {
	const clients = 5
	long := `,"extensions":"` + strings.Repeat("x", 100<<10) + `"`
	for _, padding := range []string{"", long} {
		everywhere(t, graphQL, func(t *testing.T, start func(http.HandlerFunc) *rig) {
			held, failing := newGate(), resolver(padding+`,"errors":[{"message":"try again"}]`)
			g := start(func(w http.ResponseWriter, r *http.Request) { held.wait(r); failing(w, r) })
			replies := make(chan reply)
			for range clients {
				go func() { replies <- g.ask(aQuery) }()
			}
			g.untilWaiting(clients)
			held.open()
			bodies := map[string]bool{}
			for range clients {
				bodies[(<-replies).body] = true
			}
			assert.Equal(t, clients, len(bodies))
			assert.Zero(t, g.Stats().Entries)
			if padding == "" {
				assert.Contains(t, g.ask(aQuery).cacheStatus(), "detail=graphql-errors")
			}
		})
	}
}

func TestErrorsAreSeenInACompressedResponse(t *testing.T) {
	for body, stored := range map[string]bool{`{"data":{}}`: true, `{"data":{},"errors":[{}]}`: false} {
		everywhere(t, graphQL, func(t *testing.T, start func(http.HandlerFunc) *rig) {
			g := start(func(w http.ResponseWriter, r *http.Request) {
				fields := []string{cc, minute, "Content-Type", "application/graphql-response+json", "Vary", "Accept-Encoding"}
				switch coding, _, _ := strings.Cut(r.Header.Get("Accept-Encoding"), ","); coding {
				case "br":
					respond(w, "unreadable", append(fields, "Content-Encoding", coding)...)
				case "gzip":
					respond(w, "", append(fields, "Content-Encoding", coding)...)
					packer := gzip.NewWriter(w)
					_, _ = io.WriteString(packer, body)
					_ = packer.Close()
				default:
					respond(w, body, fields...)
				}
			})
			for accepted, want := range map[string]string{"br, gzip": "gzip", "br": ""} {
				g.ask(aQuery, "Accept-Encoding", accepted)
				g.ask(aQuery, "Accept-Encoding", accepted)
				got := g.ask(aQuery, "Accept-Encoding", accepted)
				assert.Equal(t, stored, strings.Contains(got.cacheStatus(), "hit"), accepted)
				if stored {
					assert.Equal(t, want, got.header.Get("Content-Encoding"))
				}
			}
		})
	}
}

// persistedQuery returns a request with a document's hash alone, and one with its text too.
func persistedQuery(document, variables string) (hashed, whole string) {
	rest := fmt.Sprintf(`"variables":%s,"extensions":{"persistedQuery":{"version":1,"sha256Hash":"%x"}}}`, variables, sha256.Sum256([]byte(document)))
	return "{" + rest, fmt.Sprintf(`{"query":%q,%s`, document, rest)
}

func TestPersistedQueryIsCachedOnceItsTextIsKnown(t *testing.T) {
	g := newRig(t, aroundRouter, graphQL, resolver(""), nil)
	for document, cached := range map[string]bool{"{a}": true, "mutation{b}": false} {
		hashed, whole := persistedQuery(document, "{}")
		assert.Contains(t, g.ask(hashed).cacheStatus(), "not-a-query")
		g.ask(whole)
		hashed, _ = persistedQuery(document, `{"n":2}`)
		assert.Equal(t, cached, g.caches(hashed), document)
	}
}

func TestFiveHundredEqualQueriesOverFourNodesMakeOneCall(t *testing.T) {
	const nodes, clients = 4, 500
	server, held, resolve := redistest.Start(t), newGate(), resolver("")
	var fleet []*rig
	for range nodes {
		fleet = append(fleet, newNode(t, server.Client(t), graphQL, func(w http.ResponseWriter, r *http.Request) { held.wait(r); resolve(w, r) }))
	}
	var asked sync.WaitGroup
	for i := range clients {
		asked.Go(func() { assert.Equal(t, `{"data":{"a":1}}`, fleet[i%nodes].ask(aQuery).body) })
	}
	var calls int64
	for _, g := range fleet {
		g.untilWaiting(clients / nodes)
	}
	held.open()
	asked.Wait()
	for _, g := range fleet {
		calls += g.calls.Load()
	}
	assert.EqualValues(t, 1, calls)
}

func TestPersistedQueryIsKnownOnOtherNodesAndAfterARestart(t *testing.T) {
	server := redistest.Start(t)
	first, second := newNode(t, server.Client(t), graphQL, resolver("")), newNode(t, server.Client(t), graphQL, resolver(""))
	for document, cached := range map[string]bool{"{a}": true, "mutation{b}": false} {
		hashed, whole := persistedQuery(document, "{}")
		first.ask(whole)
		second.until("the other node knows the hash", func() bool { return cached == second.caches(hashed) })
	}

	before, after := newRig(t, aroundRouter, graphQL, resolver(""), nil), newRig(t, aroundRouter, graphQL, resolver(""), nil)
	hashed, whole := persistedQuery("{a}", "{}")
	before.ask(whole)
	var saved bytes.Buffer
	require.NoError(t, before.Save(&saved))
	require.NoError(t, after.Restore(&saved))
	assert.Contains(t, after.ask(hashed).cacheStatus(), "stored")
	require.NoError(t, after.PurgeAll(t.Context()))
	assert.Contains(t, after.ask(hashed).cacheStatus(), "stored")
}
