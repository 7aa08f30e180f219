package httpcache

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	"github.com/xfetch/xfetch/internal/core"
)

// load is one request to the origin that the cache may learn from. It is the engine's
// loader, and the receiver of the origin's response: see Load, begin, write and end.
//
// What is shared goes back through the engine. What is for one client alone (its
// cookies, a private response, an error) never enters the engine: it goes
// through the handover, which only the request that started the load can reach.
type load struct {
	cache   *Cache
	key     key
	cause   core.Cause
	traits  traits
	rule    *rule
	policy  rfc.Policy
	target  target
	origin  origin
	request *http.Request // a copy that the origin never sees, and so cannot change
	// faithful is false for a refresh that lacks context values which shape the response.
	faithful    bool
	streamAfter int64
	laterFields []string // see Route

	handover
	cancel context.CancelCauseFunc // ends the request to the origin
	users  atomic.Int32            // of that request: see hold
	fill   fill

	// Only the load writes the rest. Others may read flight and place once it streams.
	job       *job
	flight    *flight
	old       *response // to be replaced, if this request could have been given it
	rechecked *response // the index that a refresh checks
	outcome   outcome
	began     time.Time
	sent      time.Time   // the latest request
	response  *response   // the storable one that is arriving
	shared    http.Header // its header
	place     place

	hasFallback bool // stale-if-error may cover a failure
	narrow      bool // the request is a HEAD, a range or a condition, sent as it came
	askAgain    bool // a 304 did not describe old
	authorized  bool // the base transport added credentials to the request
	streaming   bool
	concluded   bool
}

// newLoad copies what it needs of the request, but for the text of its key, which the
// caller has copied. A refresh runs after the request has ended.
func (q *lookup) newLoad(cause core.Cause, keyText string) *load {
	c, r := q.cache, q.request
	l := &load{cache: c, key: q.key, cause: cause, traits: q.traits, rule: q.rule, faithful: true, streamAfter: streamAfter}
	l.key.text, l.policy, l.target, l.laterFields = keyText, q.policy(), newTarget(r, q.url), q.route.LaterFields
	l.ready, l.fill.budget = make(chan struct{}), &c.memory
	l.users.Store(1)

	ctx := context.Background()
	switch {
	case !cause.InBackground():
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
	q.trim(l.request.Header, cause.InBackground())
	if cause.InBackground() {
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

// Load decides whether the origin must be asked, and asks it.
func (l *load) Load(j *job, flights []*flight) {
	l.job, l.flight = j, flights[0]
	var old *response
	if e := l.flight.Old; e != nil {
		old = e.Value
	}
	isIndex, background := old != nil && old.index != nil, l.cause.InBackground()
	switch {
	case isIndex && (!background || !l.faithful):
		l.flight.Outcome = l.renew(old) // its variants have lives of their own
		return
	case background && (old == nil || !isIndex && !l.traits.suit(old, &l.key)):
		l.flight.Outcome = failedAlone
		return
	case !l.faithful:
		l.flight.Outcome = l.displace()
		return
	case !l.hold() || !l.start():
		l.flight.Outcome = failedAlone
		return
	case isIndex:
		l.rechecked = old
	case old != nil && l.traits.suit(old, &l.key): // or its validators would pass off another's page as this client's
		l.old = old
	}
	j.AfterFunc(l.release)
	if background {
		l.abandon()
		defer l.cache.options.Clock.AfterFunc(l.cache.options.LoadTimeout, func() { j.Abort(errRefreshTimeout) }).Stop()
	}
	l.fetch()
}

// fetch asks the origin for the response that is to replace old.
func (l *load) fetch() {
	defer l.end(errOriginPanicked) // unless it has ended by then
	l.hasFallback = l.old != nil && l.old.reuse.StaleIfError > 0
	// Until the URL is known to be storable, a client's request has its own effect.
	l.narrow = l.traits.conditional || l.request.Method == http.MethodHead
	if l.narrow && l.knownStorable() {
		widen(l.request)
		l.narrow, l.outcome.widened = false, true
	}
	l.began, l.outcome.revalidating = l.cache.now(), l.old != nil
	if l.send(l.old); l.askAgain {
		l.send(nil)
	}
}

// send asks the origin, on old's validators if it has any.
func (l *load) send(old *response) {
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
	l.sent = l.cache.now()
	l.origin.ask(r, l)
}

// begin judges the response by its header. Unless there is a body to store, that concludes the load.
func (l *load) begin(resp *http.Response) (wantsBody bool) {
	c, out, old := l.cache, &l.outcome, l.old
	validated := resp.StatusCode == http.StatusNotModified && old != nil
	if validated {
		_ = resp.Body.Close()
		if !l.askAgain && !old.conditions.Confirmed(resp.Header) {
			l.askAgain = true
			return false
		}
	}
	received := c.now()
	age, dated := rfc.InitialAge(resp.Header, l.sent, received)
	if !dated {
		resp.Header["Date"] = []string{received.UTC().Format(http.TimeFormat)}
	}
	l.authorized = l.traits.who == rfc.Anonymous && resp.Request != nil && c.hasCredentials(resp.Request, l.rule)
	out.origin, out.status, out.took = resp, resp.StatusCode, received.Sub(l.began)
	if rfc.IsFailure(resp.StatusCode) {
		if l.sharesFailure() {
			l.sendDirect(resp, reasonOriginError)
			return l.conclude(result{Err: fmt.Errorf("httpcache: the origin answered %d", resp.StatusCode)})
		}
		c.counts.failures.Add(1)
	}
	if l.narrow && (resp.StatusCode != http.StatusOK || l.request.Method == http.MethodHead) {
		return l.conclude(l.learn(resp))
	}

	s := &response{status: resp.StatusCode, credentialed: l.traits.credentials || l.authorized, age: age, loaded: received, loadTime: out.took}
	s.oneUser, s.ruled = l.traits.who == rfc.OneUser, l.traits.ruled
	h := resp.Header
	var aside http.Header
	if validated {
		if (l.audience() == rfc.Credentialed || rfc.SetsCookie(h)) && !l.judge(old.status, h).Public {
			h, aside = rfc.SetAside(h) // old's marks do not speak for this user's fields
		}
		update := h
		s.status, s.body, h = old.status, old.body, old.header()
		rfc.Freshen(h, update)
	}
	verdict := l.judge(s.status, h)
	fields := l.selectors(verdict.Vary, h)
	refusal := l.refusal(&verdict, resp, fields)
	switch {
	case validated:
	case refusal != "":
		l.sendDirect(resp, refusal)
		return l.conclude(l.refuse(old, s.status))
	case !l.fill.open(resp.ContentLength):
		l.sendDirect(resp, reasonNoRoom)
		return l.conclude(declined)
	}

	l.shared, out.own = rfc.Split(h, verdict.Withheld)
	maps.Copy(out.own, aside)
	s.reuse, l.response, l.place = verdict.Terms, s, l.placeOf(fields, h)
	if !validated {
		return true
	}
	s.setHeader(l.shared)
	if out.response, out.refusal = s, refusal; refusal != "" {
		return l.conclude(l.refuse(old, s.status))
	}
	return l.conclude(l.store(s))
}

// conclude gives r to the engine, and the outcome to the first client. The origin may
// go on after that, with a body that is not for the cache.
func (l *load) conclude(r result) (wantsBody bool) {
	if l.rechecked != nil && (r.Err != nil || r.Value == nil) {
		r = l.renew(l.rechecked) // only a response that varies by other fields replaces an index
	}
	r.Why = uint8(cmp.Or(l.outcome.refusal, reasonUnshared).number())
	l.concluded, l.flight.Outcome = true, r
	switch {
	case l.streaming:
	case r.Err != nil:
		l.deliver(&l.outcome) // first, since a client that the flight gives a stale response waits no longer
	default:
		defer l.deliver(&l.outcome) // last, so that the client is woken only once
	}
	l.job.FinishEarly()
	return false
}

func (l *load) knownStorable() bool {
	if l.old != nil || l.cause.InBackground() {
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

func (l *load) judge(status int, h http.Header) rfc.Verdict {
	return l.policy.Judge(status, h, l.audience(), l.traits.keyedByCookie)
}

// audience returns whom the origin made its response for.
func (l *load) audience() rfc.Audience {
	if l.authorized {
		return rfc.Credentialed
	}
	return l.traits.who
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
	l.outcome.direct = &directBody{ReadCloser: resp.Body, cancel: l.cancel}
	l.outcome.refusal = why
}
