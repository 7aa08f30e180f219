package httpcache

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/xfetch/xfetch/xfetch"
)

const (
	// keepForValidation is how long past expiry a response with a validator is
	// held, since a 304 is cheaper than a body.
	keepForValidation = time.Hour

	// An index is checked against the origin hourly, in the background: it is
	// never wrong, only finer than it needs to be once Vary has shrunk.
	indexLifetime = time.Hour
	indexGrace    = 7 * 24 * time.Hour

	// tagCost is the engine's bookkeeping for one tag of one entry.
	tagCost = 128
)

// result is what a load tells the engine, and through it everybody who waited.
type result = xfetch.Result[*response]

// A load with nothing to share has a nil value, and is one of these.
var (
	// declined leaves the old entry alone. Those who waited try again.
	declined = result{Private: true}
	// refused removes the old entry. Those who waited go to the origin.
	refused = result{NoStore: true}
)

// errDeclined is declined for a load that is no sign of a working origin. It
// neither ends a back-off nor adds to it, and another client may yet refresh.
var errDeclined = xfetch.PrivateError(errors.New("httpcache: the load has nothing to share"))

func decline(context.Context, string, **response) (result, error) { return result{}, errDeclined }

// fail reports a load that brought no whole response. The failure counts for
// others only if the old response can stand in, or the origin is unreachable:
// anything else may be the doing of this one request.
func (l *load) fail(old *response, err error) (result, error) {
	if isUnreachable(err) || old != nil && old.coversFailure(l.cache.now()) {
		return result{}, err
	}
	return result{}, errDeclined
}

func isUnreachable(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// refuse reports a response that cannot be stored.
func (l *load) refuse(old *response, status int) (result, error) {
	if status >= http.StatusInternalServerError || blamesRequest(status) && old != nil {
		return result{}, errDeclined // when the origin recovers, its clients should share a load
	}
	if l.cause == xfetch.CauseMiss {
		l.cache.passes.refuse(l.cache.passes.id(l.slot.key, l.traits.who), l.cache.now())
	}
	r := l.displace(old)
	if l.traits.who == credentialed && (old == nil || !old.credentialed) {
		r = declined // anonymous clients may still have use for the old one
	}
	if r.Private && status >= http.StatusBadRequest {
		return result{}, errDeclined
	}
	return r, nil
}

// displace ends the stale windows of a response that cannot be renewed, and
// leaves a fresh one alone.
func (l *load) displace(old *response) result {
	if l.cause != xfetch.CauseMiss && (old == nil || old.ageAt(l.cache.now()) < old.lifetime) {
		return declined
	}
	return refused
}

// store returns the result for s, or for an index above it if it varies by fields.
func (l *load) store(ctx context.Context, s *response, fields, tags []string) (result, error) {
	s.tagBytes = tagBytes(tags)
	stored := result{
		Value: s, Tags: tags, Expires: s.loaded.Add(s.lifetime - s.age),
		StaleWhileRevalidate: s.staleWhileRevalidate, StaleIfError: s.staleIfError,
	}
	if s.etag != "" || s.lastModified != "" {
		stored.Keep = keepForValidation
	}
	l.outcome.stored = s.age < s.lifetime+max(stored.Keep, s.staleWhileRevalidate, s.staleIfError)
	if len(fields) == 0 {
		return stored, nil
	}
	if known := l.index; known != nil && slices.Equal(known.Fields, fields) {
		// The variant is not stored: no new index would guard it against a purge
		// that came while it was fetched.
		return declined, nil
	}
	// The index has the variant's tags for the same reason.
	ix := newIndex(fields)
	stored.LoadTime = s.loaded.Sub(l.began)
	variant := l.slot
	variant.descend(ix, l.request)
	_, _, err := l.cache.engine.Fetch(ctx, variant.key,
		func(context.Context, string, **response) (result, error) { return stored, nil })
	return l.indexResult(ix, tags), err
}

func (l *load) indexResult(ix *index, tags []string) result {
	return result{
		Value: &response{index: ix, credentialed: l.traits.credentials, tagBytes: tagBytes(tags)}, Tags: tags,
		Expires: l.cache.now().Add(indexLifetime), StaleWhileRevalidate: indexGrace,
	}
}

func tagBytes(tags []string) (n int) {
	for _, tag := range tags {
		n += tagCost + len(tag)
	}
	return n
}
