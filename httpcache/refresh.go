package httpcache

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/xfetch/xfetch/xfetch"
)

// impersonalFields say nothing of who sent a request.
var impersonalFields = slices.Concat(routingFields, []string{
	"Accept", "Accept-Charset", "Accept-Encoding", "Accept-Language", "User-Agent", "Forwarded", "X-Forwarded-For",
})

// newRefresh returns a load that runs after r has ended.
func (c *Cache) newRefresh(r *http.Request, t *traits, s slot) *load {
	values := context.Background()
	if c.options.RefreshContext != nil {
		values = c.options.RefreshContext(r.Context())
	}
	lent := lend(values)
	l := c.newLoad(lent, r, t, s, xfetch.CauseRefresh, c.refresher)
	l.values = lent
	delete(l.request.Header, "Cache-Control") // the request is now the cache's own
	delete(l.request.Header, "Pragma")
	return l
}

// takeIdentity makes a refresh ask as the kind of client that old was fetched
// for, and reports whether it still can.
func (l *load) takeIdentity(old *response) bool {
	if !old.credentialed && l.traits.credentials {
		l.anonymize()
	}
	// If the user was known from a context value, the origin would now see nobody.
	user := l.traits.user
	l.cache.inspect(l.request, &l.traits)
	return l.traits.user == user
}

// anonymize keeps of the request only what selects the response (RFC 9111 §4.3.1).
// It would not do to remove the credentials alone:
//
//  1. Authentication in front of the cache checks Alice's cookie, and adds X-User.
//  2. Her request sets off the refresh of an anonymous page.
//  3. The origin sees X-User, and renders her page.
//  4. The request had no cookie, so her page is stored for everybody.
func (l *load) anonymize() {
	r := l.request
	maps.DeleteFunc(r.Header, func(name string, _ []string) bool {
		return l.cache.isCredential(name) || !slices.Contains(impersonalFields, name) && !slices.Contains(l.slot.covered, name)
	})
	r.URL.User = nil
	if r.TLS != nil {
		state := *r.TLS
		state.PeerCertificates, state.VerifiedChains = nil, nil
		r.TLS = &state
	}
	l.values.recall()
}

// recheck renews an index, unless the origin now varies by other fields.
func (l *load) recheck(ctx context.Context, old *response) result {
	l.index = old.index
	if fetched, err := l.fetch(ctx, nil); err == nil && fetched.Value != nil {
		return fetched
	}
	return l.renew(old)
}

func (l *load) renew(old *response) result { return l.indexResult(old.index, tagsOf(l.request, nil)) }
