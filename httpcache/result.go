package httpcache

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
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
	// declined leaves the old entry alone.
	declined = result{Private: true}
	// refused removes the old entry.
	refused = result{NoStore: true}
)

// errDeclined is like declined, for a load that does not show that the origin works.
// It neither ends a back-off nor adds to it, and another client may yet refresh.
var errDeclined = xfetch.PrivateError(errors.New("httpcache: the load has nothing to share"))

var errOriginPanicked = errors.New("httpcache: the base transport panicked")

// sharesFailure reports whether a failure of this load is told to the engine, which
// then backs off and serves old while its window lasts. With nothing to serve instead,
// each client is better off with the origin's own answer.
func (l *load) sharesFailure(old *response) bool {
	return l.hasFallback || old != nil && l.cause != xfetch.CauseMiss
}

// fail reports a load that brought no whole response.
func (l *load) fail(old *response, err error) (result, error) {
	out := &l.outcome
	if out.err, out.refusal = err, reasonOriginError; !isOriginFailure(err) {
		out.refusal = rfc.RefusedStatus
		return l.refuse(old, statusOf(err))
	}
	switch cause := context.Cause(l.request.Context()); {
	case errors.Is(cause, context.DeadlineExceeded):
		err = errors.Join(errors.New("httpcache: a refresh exceeded LoadTimeout"), cause)
	case cause != nil:
		return result{}, errDeclined // nobody wanted it any more
	}
	if isUnreachable(err) || l.sharesFailure(old) {
		return result{}, err
	}
	l.cache.counts.failures.Add(1)
	return result{}, errDeclined
}

// isUnreachable reports whether a base transport could not connect, which is the same
// for every request.
func isUnreachable(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func (l *load) markID() markID { return l.cache.marks.id(l.key.text, l.traits.who) }

// learn reports the answer to a HEAD, a range or a condition that was sent as it came.
// That cannot be stored, but its header tells whether the whole response could.
func (l *load) learn(resp *http.Response) (result, error) {
	status := resp.StatusCode
	if status == http.StatusPartialContent || status == http.StatusNotModified {
		status = http.StatusOK
	}
	verdict := l.judge(status, resp.Header)
	refusal := l.refusal(&verdict, resp, nil)
	if refusal == "" {
		l.sendDirect(resp, reasonPartial)
		l.cache.marks.set(l.markID(), reasonPartial, 0, l.cache.now())
		return declined, nil
	}
	if l.sendDirect(resp, refusal); status >= http.StatusBadRequest {
		return result{}, errDeclined // a plain GET may do better
	}
	return l.refuse(nil, status)
}

// refuse reports a response that cannot be stored.
func (l *load) refuse(old *response, status int) (result, error) {
	if rfc.IsTransient(status) {
		return result{}, errDeclined // when the origin recovers, its clients should share a load
	}
	if l.cause != xfetch.CauseRefresh {
		l.cache.marks.refuse(l.markID(), l.outcome.refusal, l.cache.now())
	}
	r := l.displace()
	if l.traits.who == rfc.Credentialed && (old == nil || !old.credentialed) || !l.key.covers(l.traits.implied) {
		r = declined // other clients may still have use for the old one
	}
	if r.Private && status >= http.StatusBadRequest {
		return result{}, errDeclined
	}
	return r, nil
}

// displace ends the stale windows of a response that cannot be renewed, and
// leaves a fresh one alone.
func (l *load) displace() result {
	if _, fresh := l.cache.engine.Peek(l.key.text); fresh || l.rechecked != nil {
		return declined
	}
	return refused
}

// newOffer says where a response with header h will stand, if fields select it.
func (l *load) newOffer(flight context.Context, fields []string, h http.Header) *offer {
	o := &offer{load: l, flight: flight, tags: l.target.tags(h)}
	if len(fields) > 0 {
		o.index = newIndex(fields)
		o.variant = string(o.index.appendVariant(nil, l.request, false))
	}
	return o
}

// store returns the result for s, or for an index above it.
func (l *load) store(s *response, o *offer) (result, error) {
	c, out := l.cache, &l.outcome
	if out.status != http.StatusNotModified {
		switch out.refusal = l.traits.bodyRefusal(out.origin.Header, s.body, out.origin.ContentLength); out.refusal {
		case reasonUnfinished:
			return result{}, errDeclined // like a 500, it says nothing of the URL
		case reasonGraphQLErrors:
			return l.refuse(nil, s.status)
		}
	}
	s.tagBytes = tagBytes(o.tags)
	stored := result{
		Value: s, Tags: o.tags, Expires: s.loaded.Add(s.reuse.Lifetime - s.age),
		StaleWhileRevalidate: s.reuse.StaleWhileRevalidate, StaleIfError: s.reuse.StaleIfError,
	}
	if s.conditions.Renewable && l.request.Method != http.MethodPost {
		stored.Keep = keepForValidation
	}
	if s.age >= s.reuse.Lifetime+max(stored.Keep, stored.StaleWhileRevalidate, stored.StaleIfError) {
		l.outcome.refusal = reasonExpired
	}
	if o.index == nil && !s.reuse.Reusable() {
		// Each request must validate it for itself, so there is no point in waiting.
		c.marks.set(l.markID(), rfc.RefusedNoCache, 0, s.loaded)
	} else {
		c.marks.forget(l.markID(), s.loaded)
	}
	if o.index == nil {
		l.chargeUser(l.key.text, s)
		return stored, nil
	}
	if l.rechecked != nil && l.rechecked.selects(o.index.Fields) {
		// The variant is not stored: no new index would guard it against a purge
		// that came while it was fetched.
		return declined, nil
	}
	// The index has the variant's tags for the same reason.
	stored.LoadTime = s.loadTime
	index := l.indexResult(o.index, o.tags, s.loadTime)
	l.chargeUser(l.key.text, index.Value)
	l.chargeUser(o.variant, s)
	_, _, err := c.engine.Fetch(o.flight, o.variant, func(context.Context, string, **response) (result, error) { return stored, nil })
	return index, err
}

func (l *load) renew(old *response) result {
	renewed := l.indexResult(old.index, l.target.tags(nil), old.loadTime)
	renewed.Value.credentialed = old.credentialed
	return renewed
}

func (l *load) indexResult(ix *index, tags []string, took time.Duration) result {
	return result{
		Value: &response{index: ix, credentialed: l.traits.credentials, tagBytes: tagBytes(tags), loadTime: took}, Tags: tags,
		Expires: l.cache.now().Add(indexLifetime), StaleWhileRevalidate: indexGrace, LoadTime: took,
		Keep: indexGrace, // so that after a soft purge it still leads to the stale variants
	}
}

func tagBytes(tags []string) (n int) {
	for _, tag := range tags {
		n += tagCost + len(tag)
	}
	return n
}
