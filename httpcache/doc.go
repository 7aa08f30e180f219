// Package httpcache is a shared HTTP cache (RFC 9111) that refreshes responses
// shortly before they expire, so that clients neither wait nor get stale ones.
//
// [NewHandler] puts it in front of a router, and [NewTransport] behind a client
// or an [net/http/httputil.ReverseProxy]. Both follow the same rules, and are
// safe with zero [Options]: they store only what the origin gave a lifetime,
// and share nothing with or from a request that has credentials unless the
// response is marked public.
//
// Besides GET they cache QUERY, and under a [Rule] read-only POSTs, GraphQL
// queries, and each user's own responses.
package httpcache
