package httpcache

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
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
type result = core.Outcome[*response]

// A load with nothing to share has a nil value, and is one of these.
var (
	// declined leaves the old entry alone.
	declined = result{Private: true}
	// refused removes the old entry.
	refused = result{NoStore: true}
	// failedAlone is like declined, for a load that does not show that the origin works.
	// It neither ends a back-off nor adds to it, and another client may yet refresh.
	failedAlone = result{Private: true, Err: errors.New("httpcache: the load has nothing to share")}
)

var (
	errOriginPanicked = errors.New("httpcache: the base transport panicked")
	errRefreshTimeout = fmt.Errorf("httpcache: a refresh exceeded LoadTimeout: %w", context.DeadlineExceeded)
)

// sharesFailure reports whether a failure of this load is told to the engine, which
// then backs off and serves old while its window lasts. With nothing to serve instead,
// each client is better off with the origin's own answer.
func (l *load) sharesFailure() bool {
	return l.hasFallback || l.old != nil && l.cause != core.Miss
}

// fail reports a load that brought no whole response.
func (l *load) fail(err error) result {
	out := &l.outcome
	if out.err, out.refusal = err, reasonOriginError; !isOriginFailure(err) {
		out.refusal = rfc.RefusedStatus
		return l.refuse(l.old, statusOf(err))
	}
	if l.request.Context().Err() != nil || errors.Is(err, errNoClient) {
		return failedAlone // nobody wanted it any more, or the router was never called
	}
	if isUnreachable(err) || l.sharesFailure() {
		return result{Err: err}
	}
	l.cache.counts.failures.Add(1)
	return failedAlone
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
func (l *load) learn(resp *http.Response) result {
	status := resp.StatusCode
	if status == http.StatusPartialContent || status == http.StatusNotModified {
		status = http.StatusOK
	}
	verdict := l.judge(status, resp.Header)
	refusal := l.refusal(&verdict, resp, nil)
	if refusal == "" {
		l.sendDirect(resp, reasonPartial)
		l.cache.marks.set(l.markID(), reasonPartial, 0, l.cache.now())
		return declined
	}
	if l.sendDirect(resp, refusal); status >= http.StatusBadRequest {
		return failedAlone // a plain GET may do better
	}
	return l.refuse(nil, status)
}

// refuse reports a response that cannot be stored.
func (l *load) refuse(old *response, status int) result {
	if rfc.IsTransient(status) {
		r := failedAlone // when the origin recovers, its clients should share a load
		r.Throttled = status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
		return r
	}
	if !l.cause.InBackground() {
		l.cache.marks.refuse(l.markID(), l.outcome.refusal, l.cache.now())
	}
	r := l.displace()
	if l.traits.who == rfc.Credentialed && (old == nil || !old.credentialed) || !l.key.covers(l.traits.implied) {
		r = declined // other clients may still have use for the old one
	}
	if r.Private && status >= http.StatusBadRequest {
		return failedAlone
	}
	return r
}

// displace ends the stale windows of a response that cannot be renewed, and
// leaves a fresh one alone.
func (l *load) displace() result {
	if _, fresh := l.cache.engine.Peek(l.key.text); fresh || l.rechecked != nil {
		return declined
	}
	return refused
}

// place is where a response will stand.
type place struct {
	tags []string
	// If it varies by more than its key covers, the key gets an index, and it a key of its own.
	index   *index
	variant string
}

// placeOf returns the place of a response with header h, if fields select it.
func (l *load) placeOf(fields []string, h http.Header) place {
	p := place{tags: l.target.tags(h)}
	if len(fields) > 0 {
		p.index = newIndex(fields)
		p.variant = string(p.index.appendVariant(nil, l.request, false))
	}
	return p
}

// store returns the result for s, or for an index above it.
func (l *load) store(s *response) result {
	c, out, o := l.cache, &l.outcome, &l.place
	if out.status != http.StatusNotModified {
		switch out.refusal = l.traits.bodyRefusal(out.origin.Header, s.body, out.origin.ContentLength); out.refusal {
		case reasonUnfinished:
			return failedAlone // like a 500, it says nothing of the URL
		case reasonGraphQLErrors:
			return l.refuse(nil, s.status)
		}
	}
	s.tagBytes = tagBytes(o.tags)
	stored := result{
		Value: s, Tags: o.tags, Expiry: c.loads.Watch.InstantOf(s.loaded.Add(s.reuse.Lifetime - s.age)), OwnExpiry: true,
		Windows: entry.Windows{StaleWhileRevalidate: s.reuse.StaleWhileRevalidate, StaleIfError: s.reuse.StaleIfError},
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
		return stored
	}
	if l.rechecked != nil && l.rechecked.index.selects(o.index.Fields) {
		// The variant is not stored: no new index would guard it against a purge
		// that came while it was fetched.
		return declined
	}
	// The index has the variant's tags for the same reason.
	stored.Took = s.loadTime
	index := l.indexResult(o.index, o.tags, s.loadTime, s.reuse.Lifetime+max(stored.StaleWhileRevalidate, stored.StaleIfError))
	l.chargeUser(l.key.text, index.Value)
	l.chargeUser(o.variant, s)
	index.Err = c.put(l.job.Context(), o.variant, stored)
	return index
}

// put stores a value under a key that has none. It does so as a load, because a Set
// would tell the whole fleet of a change.
func (c *Cache) put(ctx context.Context, key string, stored result) error {
	e := c.loads
	var a read
	if e.Read(&a, key); a.Leader {
		e.Start(ctx, sched.Target{Exempt: true}, func(core.Cause) loader { return new(readyMade(stored)) }, a.Flight)
		if e.Wait(ctx, &a, nil); a.Flight != nil {
			return a.Flight.Ending().Err
		}
	}
	return a.Err
}

type readyMade result

func (r *readyMade) Load(_ *job, flights []*flight) { flights[0].Outcome = result(*r) }

func (l *load) renew(old *response) result {
	renewed := l.indexResult(old.index, l.target.tags(nil), old.loadTime, l.flight.Old.Terms().StaleWhileRevalidate)
	renewed.Value.credentialed = old.credentialed
	return renewed
}

// indexResult gives an index a stale window as long as its variants may be served, since the
// shared tier keeps it for that long. Past the window, a load renews it without the origin.
func (l *load) indexResult(ix *index, tags []string, took, variantsLast time.Duration) result {
	return result{
		Value: &response{index: ix, credentialed: l.traits.credentials, tagBytes: tagBytes(tags), loadTime: took}, Tags: tags,
		Expiry: l.cache.loads.Watch.Now().Add(indexLifetime), OwnExpiry: true, Took: took,
		// Keep is so that after a soft purge it still leads to the stale variants.
		Windows: entry.Windows{StaleWhileRevalidate: min(max(variantsLast, indexLifetime), indexGrace), Keep: indexGrace},
	}
}

func tagBytes(tags []string) (n int) {
	for _, tag := range tags {
		n += tagCost + len(tag)
	}
	return n
}
