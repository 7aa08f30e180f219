package httpcache

import (
	"net/http"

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
	return ok && q.cache.documents.IsQuery(request)
}

// succeeded reports whether a GraphQL response has data and no errors.
func succeeded(h http.Header, body []byte) bool {
	body, ok := rfc.Decoded(h, body)
	return ok && graphql.Succeeded(body)
}
