package httpcache

import (
	"strings"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
)

type booking = engine.Booking[string, *response]

// keepFresh books or starts the refresh that a read asks for.
func (q *lookup) keepFresh(a *read) {
	if !a.Book && !a.Refresh {
		return
	}
	var live *response // the entry to be replaced, if it is still fresh
	if !a.Stale {
		live = a.Entry.Value
	}
	pick := func(core.Cause) loader {
		if l := q.newRefresh(live); l != nil {
			return l
		}
		return nil
	}
	q.cache.loads.KeepFresh(q.request.Context(), q.destination(), a, pick, func() (booking, bool) { return q.book(live) })
}

// book returns a refresh that may wait for most of live's life. Credentials are never
// kept: they may be revoked before it is sent.
func (q *lookup) book(live *response) (_ booking, ok bool) {
	if q.traits.secret || live.index != nil {
		return booking{}, false
	}
	l := q.newRefresh(live)
	if l == nil {
		return booking{}, false
	}
	const perLoad, perField = 2 << 10, 96 // the structs and the map; a map slot and a slice
	r := l.request
	size := perLoad + cap(q.content) + len(l.key.text) + len(r.RequestURI) + 2*(len(r.URL.Path)+len(r.URL.RawPath)+len(r.URL.RawQuery))
	for name, values := range r.Header {
		for _, value := range values {
			size += perField + len(name) + len(value)
		}
	}
	return booking{Loader: l, Holds: int64(size)}, true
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
	l := q.newLoad(core.Early, strings.Clone(q.key.text))
	if live != nil && live.index == nil && !l.faithful {
		return nil
	}
	return l
}

func (q *lookup) prepareRefresh(l *load) {
	options := &q.cache.options
	if q.base != nil {
		l.origin = q.base
	} else {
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
