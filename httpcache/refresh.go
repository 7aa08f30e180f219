package httpcache

import (
	"context"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	"github.com/xfetch/xfetch/xfetch"
)

// chooseRefresh returns the loader of a background refresh, or nil for any other cause.
// live is the entry to be replaced, if it is still fresh.
func (q *lookup) chooseRefresh(cause xfetch.Cause, live *response) loader {
	if cause != xfetch.CauseRefresh {
		return nil
	}
	if l := q.newRefresh(live); l != nil {
		return l.run
	}
	return nil
}

// book returns a refresh that may wait for most of live's life, and the bytes that it
// holds meanwhile. Credentials are never kept: they may be revoked before it is sent.
func (q *lookup) book(live *response) (_ loader, holds int64) {
	if q.traits.secret || live.index != nil {
		return nil, 0
	}
	l := q.newRefresh(live)
	if l == nil {
		return nil, 0
	}
	const perLoad, perField = 2 << 10, 96 // the structs and the map; a map slot and a slice
	r := l.request
	size := perLoad + cap(q.content) + len(l.key.text) + len(r.RequestURI) + 2*(len(r.URL.Path)+len(r.URL.RawPath)+len(r.URL.RawQuery))
	for name, values := range r.Header {
		for _, value := range values {
			size += perField + len(name) + len(value)
		}
	}
	return l.run, int64(size)
}

// newRefresh returns nil if the request should leave the fresh entry live to others.
func (q *lookup) newRefresh(live *response) *load {
	switch {
	case live == nil:
	case q.traits.who == rfc.Credentialed && !live.credentialed:
		// With its credentials it might fetch its user's page. Without them it is a request
		// that nobody made, and authentication may have added the user's name to it anyway.
		return nil
	case live.index == nil && !q.suits(live):
		return nil
	}
	l := q.newLoad(xfetch.CauseRefresh)
	if live != nil && live.index == nil && !l.faithful {
		return nil
	}
	return l
}

func (q *lookup) prepareRefresh(l *load) {
	options := &q.cache.options
	if l.origin = q.base; l.origin == nil {
		next := q.route.Next
		if q.route.Refresh != nil {
			next = q.route.Refresh(q.request)
		}
		l.origin = &routerCall{next: next, logger: options.Logger}
	}
	// Outer middleware may have put the language or the user in the context.
	carried := options.RefreshContext != nil || q.route.Refresh != nil
	l.faithful = (carried || !q.traits.outerVary) && (options.UserKey == nil || options.UserKey(l.request) == q.user)
}

// recheck renews an index, unless the origin now varies by other fields.
func (l *load) recheck(flight context.Context, old *response) result {
	l.rechecked = old.index
	if fetched, err := l.fetch(flight, nil); err == nil && fetched.Value != nil {
		return fetched
	}
	return l.renew(old)
}
