package httpcache

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	"github.com/xfetch/xfetch/xfetch"
)

// load is one request to the origin that the cache may learn from.
//
// What is shared goes back through the engine. What is for one client alone (its
// cookies, a private response, an error) never enters the engine: it goes
// through the handover, which only the request that started the load can reach.
type load struct {
	cache   *Cache
	key     key
	cause   xfetch.Cause
	traits  traits
	policy  rfc.Policy
	target  target
	origin  http.RoundTripper
	request *http.Request // a copy that the origin never sees, and so cannot change
	// faithful is false for a refresh that lacks context values which shape the response.
	faithful    bool
	streamAfter int64
	laterFields []string // see Route

	handover

	// Only run and what it calls use the rest.
	hasFallback bool // stale-if-error may cover a failure. Set before others see the load
	room        *room
	outcome     outcome
	began       time.Time
	rechecked   *index
}

// newLoad copies what it needs of the request. A refresh runs after that has ended.
func (q *lookup) newLoad(cause xfetch.Cause) *load {
	c, r := q.cache, q.request
	l := &load{cache: c, key: q.key, cause: cause, traits: q.traits, faithful: true, streamAfter: streamAfter}
	l.policy, l.target, l.laterFields = q.policy(), newTarget(r, q.url), q.route.LaterFields
	l.ready, l.users = make(chan struct{}), 1

	ctx := context.Background()
	switch {
	case cause != xfetch.CauseRefresh:
		if q.values == nil {
			q.values = lend(r.Context())
		}
		ctx, l.origin = q.values, q.origin()
		if q.base == nil && !canAbort(r) {
			l.streamAfter = math.MaxInt64
		}
	case c.options.RefreshContext != nil:
		ctx = context.WithoutCancel(c.options.RefreshContext(r.Context()))
	}
	ctx, l.cancel = context.WithCancelCause(ctx)
	l.request = detach(ctx, r)
	q.trim(l.request.Header, cause == xfetch.CauseRefresh)
	if cause == xfetch.CauseRefresh {
		q.prepareRefresh(l)
	}
	return l
}

func (q *lookup) policy() rfc.Policy {
	options, ru := &q.cache.options, q.rule
	p := rfc.Policy{
		TTL: ru.TTL, DefaultTTL: options.DefaultTTL, Heuristic: options.Heuristic,
		StaleWhileRevalidate: ru.StaleWhileRevalidate, StaleIfError: ru.StaleIfError,
	}
	if ru.DefaultTTL > 0 {
		p.DefaultTTL, p.Heuristic = ru.DefaultTTL, false
	}
	return p
}

// run is the engine's loader.
func (l *load) run(flight context.Context, _ string, previous **response) (result, error) {
	var old *response
	if previous != nil {
		old = *previous
	}
	isIndex, background := old != nil && old.index != nil, l.cause == xfetch.CauseRefresh
	switch {
	case isIndex && (!background || !l.faithful):
		return l.renew(old), nil // its variants have lives of their own
	case background && (old == nil || !isIndex && !l.traits.suit(old, &l.key)):
		return result{}, errDeclined
	case !l.faithful:
		return l.displace(), nil
	case !l.start(flight):
		return result{}, errDeclined
	}
	defer func() { l.deliver(l.outcome) }()
	if background {
		l.abandon()
		timer := l.cache.options.Clock.AfterFunc(l.cache.options.LoadTimeout, func() { l.cancel(context.DeadlineExceeded) })
		defer timer.Stop()
	}
	if isIndex {
		return l.recheck(flight, old), nil
	}
	if old != nil && !l.traits.suit(old, &l.key) {
		old = nil // its validators would pass off another's page as this client's
	}
	return l.fetch(flight, old)
}

// fetch asks the origin for the response that is to replace old, which may be nil.
func (l *load) fetch(flight context.Context, old *response) (result, error) {
	c, out := l.cache, &l.outcome
	l.hasFallback = old != nil && old.reuse.StaleIfError > 0
	l.room = c.rooms.enter(l.key.text)
	c.rooms.begin(l.room, l)
	defer func() {
		c.rooms.end(l.room, l, out.refusal)
		c.rooms.leave(l.room)
	}()

	// Until the URL is known to be storable, a client's request has its own effect.
	narrow := l.traits.conditional || l.request.Method == http.MethodHead
	if narrow && l.knownStorable(old) {
		widen(l.request)
		narrow, out.widened = false, true
	}
	l.began, out.revalidating = c.now(), old != nil
	out.err, out.refusal = errOriginPanicked, reasonOriginError // unless send returns
	resp, age, err := l.send(old)
	received := c.now()
	if out.took = received.Sub(l.began); err != nil {
		return l.fail(old, err)
	}
	out.origin, out.status, out.err, out.refusal = resp, resp.StatusCode, nil, ""
	if rfc.IsFailure(resp.StatusCode) {
		if l.sharesFailure(old) {
			l.sendDirect(resp, reasonOriginError)
			return result{}, fmt.Errorf("httpcache: the origin answered %d", resp.StatusCode)
		}
		c.counts.failures.Add(1)
	}
	if narrow && (resp.StatusCode != http.StatusOK || l.request.Method == http.MethodHead) {
		return l.learn(resp)
	}

	s := &response{status: resp.StatusCode, credentialed: l.traits.credentials, age: age, loaded: received, loadTime: out.took}
	s.oneUser, s.ruled = l.traits.who == rfc.OneUser, l.traits.ruled
	h := resp.Header
	validated := resp.StatusCode == http.StatusNotModified && old != nil
	var aside http.Header
	if validated {
		_ = resp.Body.Close()
		if (l.traits.who == rfc.Credentialed || rfc.SetsCookie(h)) && !l.judge(old.status, h).Public {
			h, aside = rfc.SetAside(h) // old's marks do not speak for this user's fields
		}
		update := h
		s.status, s.body, h = old.status, old.body, old.header()
		rfc.Freshen(h, update)
	}
	verdict := l.judge(s.status, h)
	fields := l.selectors(verdict.Vary, h)
	refusal := l.refusal(&verdict, resp, fields)
	if refusal != "" && !validated {
		l.sendDirect(resp, refusal)
		return l.refuse(old, s.status)
	}

	shared, own := rfc.Split(h, verdict.Withheld)
	maps.Copy(own, aside)
	s.reuse, out.own = verdict.Terms, own
	o := l.newOffer(flight, fields, h)
	if !validated {
		return l.receive(resp, s, shared, o, old)
	}
	s.setHeader(shared)
	if out.response, out.refusal = s, refusal; refusal != "" {
		return l.refuse(old, s.status)
	}
	return l.store(s, o)
}

func (l *load) knownStorable(old *response) bool {
	if old != nil || l.cause == xfetch.CauseRefresh {
		return true
	}
	m := l.cache.marks.find(l.markID(), l.cache.now())
	return !m.passes() && (m != 0 || l.key.depth > 0)
}

// widen makes r a request for the whole response.
func widen(r *http.Request) *http.Request {
	if r.Method == http.MethodHead {
		r.Method = http.MethodGet
	}
	for _, name := range conditionFields {
		delete(r.Header, name)
	}
	return r
}

// send asks the origin, on old's validators if it has any, and returns the
// response with its age.
func (l *load) send(old *response) (*http.Response, time.Duration, error) {
	r := l.request.Clone(l.request.Context())
	copyContent(r, r)
	// To a POST, an origin answers a condition that fails with 412.
	validating := old != nil && old.conditions.Renewable && r.Method != http.MethodPost
	if validating && old.conditions.ETag != "" {
		r.Header.Set("If-None-Match", old.conditions.ETag)
	}
	if validating && old.conditions.LastModified != "" {
		r.Header.Set("If-Modified-Since", old.conditions.LastModified)
	}
	sent := l.cache.now()
	resp, err := l.origin.RoundTrip(r)
	if err != nil {
		return nil, 0, err
	}
	received := l.cache.now()
	normalize(resp)
	if _, isRouter := l.origin.(*routerCall); !isRouter {
		resp.Header = detachFields(resp.Header) // a router's recorder has done so
	}
	age, dated := rfc.InitialAge(resp.Header, sent, received)
	if !dated {
		resp.Header.Set("Date", received.UTC().Format(http.TimeFormat))
	}
	if resp.StatusCode == http.StatusNotModified && old != nil && !old.conditions.Confirmed(resp.Header) {
		_ = resp.Body.Close()
		return l.send(nil)
	}
	return resp, age, nil
}

// normalize allows for the liberties that http.Client allows a RoundTripper.
func normalize(resp *http.Response) {
	if resp.Header == nil || !rfc.IsCanonical(resp.Header) {
		resp.Header = rfc.Canonical(resp.Header)
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
}

func (l *load) judge(status int, h http.Header) rfc.Verdict {
	return l.policy.Judge(status, h, l.traits.who, l.traits.keyedByCookie)
}

// selectors returns what selects a response with header h, beyond what the key covers.
func (l *load) selectors(vary []string, h http.Header) []string {
	fields := slices.Concat(vary, l.traits.implied)
	if i := slices.Index(fields, "Accept-Encoding"); i >= 0 {
		fields[i] = rfc.CodingSelector(l.request.Header, h)
	}
	slices.Sort(fields)
	return l.key.uncovered(slices.Compact(fields))
}

// refusal returns why resp cannot be stored, or "".
func (l *load) refusal(v *rfc.Verdict, resp *http.Response, fields []string) Reason {
	switch {
	case v.Refusal != "" && rfc.IsFailure(resp.StatusCode):
		return reasonOriginError
	case v.Refusal != "":
		return Reason(v.Refusal)
	case l.traits.graphQL && resp.StatusCode != http.StatusNotModified && !rfc.IsJSON(resp.Header):
		return reasonGraphQLErrors
	case len(resp.Trailer) > 0:
		return rfc.RefusedTrailers
	case len(fields) > 0 && l.key.depth >= maxVaryDepth,
		slices.ContainsFunc(v.Vary, func(field string) bool { return slices.Contains(l.laterFields, field) }):
		return rfc.RefusedVary
	case max(resp.ContentLength, rfc.WholeLength(resp.StatusCode, resp.Header)) > l.cache.options.MaxBodyBytes:
		return reasonTooLarge
	}
	return ""
}

// sendDirect gives resp to the first client alone.
func (l *load) sendDirect(resp *http.Response, why Reason) {
	l.outcome.direct = &directBody{ReadCloser: resp.Body, release: func() { l.cancel(nil) }}
	l.outcome.refusal = why
}
