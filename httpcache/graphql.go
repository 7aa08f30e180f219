package httpcache

import (
	"fmt"
	"net/http"
	"time"

	"github.com/xfetch/xfetch/httpcache/internal/graphql"
	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// isGraphQLQuery reports whether a request under the rule graphql is certainly a query.
// All that decides this is in the key. So an entry at the key proves it, and a hit
// parses nothing.
func (q *lookup) isGraphQLQuery() bool {
	if _, stored := q.cache.engine.Peek(q.key.text); stored {
		return true
	}
	var request graphql.Request
	var ok bool
	if r := q.request; q.byContent {
		request, ok = graphql.FromBody(r.URL.RawQuery, r.Header, q.content)
	} else {
		request, ok = graphql.FromURL(r.URL.RawQuery)
	}
	return ok && q.cache.documents.IsQuery(request, registry{q})
}

const (
	persistedKey = 'p' // the first byte of such a key: see urlKey
	// persistedLifetime is renewed by any node that still has use for the operation.
	persistedLifetime = 24 * time.Hour
)

// registry keeps what is known of persisted operations as entries, which reach other nodes
// and snapshots. Each has the form of an empty response, whose status is the verdict.
type registry struct{ *lookup }

func persistedKeyOf(name graphql.Persisted) string { return string(persistedKey) + string(name[:]) }

func (g registry) Find(name graphql.Persisted) (query, known bool) {
	s, known := g.cache.engine.Lookup(g.request.Context(), persistedKeyOf(name))
	return known && s.status == http.StatusOK, known
}

func (g registry) Keep(name graphql.Persisted, query bool) {
	c, key := g.cache, persistedKeyOf(name)
	if _, kept := c.engine.Peek(key); kept {
		return
	}
	s := &response{status: http.StatusNotFound}
	if query {
		s.status = http.StatusOK
	}
	s.setHeader(http.Header{"Cache-Control": {fmt.Sprintf("public, max-age=%.0f", persistedLifetime.Seconds())}})
	// If this fails, other nodes pass the operation to the origin.
	_ = c.put(g.request.Context(), key, result{Value: s, Expiry: c.loads.Watch.Now().Add(persistedLifetime), OwnExpiry: true})
}

// succeeded reports whether a GraphQL response has data and no errors.
func succeeded(h http.Header, body []byte) bool {
	body, ok := rfc.Decoded(h, body)
	return ok && graphql.Succeeded(body)
}
