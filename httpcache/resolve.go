package httpcache

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/xfetch/xfetch/xfetch"
)

// maxWaits is how many loads that give it nothing a request sits through
// before it goes to the origin by itself. A second wait lets anonymous
// requests share a load after one that brought some user's own page.
const maxWaits = 2

// The members of Cache-Status (RFC 9211).
const (
	cacheName     = "XFetch"
	statusBypass  = cacheName + "; fwd=bypass"
	statusMethod  = cacheName + "; fwd=method"
	statusMiss    = cacheName + "; fwd=uri-miss"
	statusVary    = cacheName + "; fwd=vary-miss"
	statusStale   = cacheName + "; fwd=stale"
	statusRequest = cacheName + "; fwd=request"
)

// answer is what to do with a request: send it response, stream or err. With
// none of them, it is to be passed to the origin.
type answer struct {
	response *response
	age      time.Duration
	own      http.Header // not nil if the response was fetched for this very request
	stream   *stream
	err      error
	status   string // for Cache-Status; empty for a hit
}

// foreground returns how to call the origin for a client that is waiting: the
// origin, and a context that has the client's values but is never cancelled.
type foreground func() (http.RoundTripper, context.Context)

// lookup is one request's way through the cache. Its parts are filled in place:
// passing them by value took a fifth of a hit.
type lookup struct {
	cache   *Cache
	request *http.Request
	traits  traits
	wishes  directives // the request's Cache-Control
	slot    slot
	waits   int
	retried bool // it has turned down a response that came stale
	answer  answer
}

// resolve sets q's answer to r, a GET or HEAD request.
func (q *lookup) resolve(c *Cache, r *http.Request, front foreground) {
	q.cache, q.request = c, r
	c.inspect(r, &q.traits)
	q.slot.key = keyOf(r, &q.traits)
	if q.traits.bypass || len(q.slot.key) > maxKeyBytes {
		q.answer.status = statusBypass
		return
	}
	if q.traits.directives {
		q.wishes = wishesOf(r.Header)
	}
	for again := true; again; {
		again = q.step(front)
	}
	if q.answer.response == nil && q.wishes.onlyIfCached {
		q.answer = answer{response: notCached, own: http.Header{}, status: cacheName + "; detail=only-if-cached"}
	}
}

var notCached = &response{status: http.StatusGatewayTimeout}

func wishesOf(h http.Header) directives {
	wishes := parseCacheControl(h["Cache-Control"])
	if len(h["Cache-Control"]) == 0 {
		wishes.noCache = parseCacheControl(h["Pragma"]).noCache
	}
	return wishes
}

// step looks in the current slot, and sets the answer unless it must look again.
func (q *lookup) step(front foreground) (again bool) {
	c, a := q.cache, &q.answer
	id := c.passes.id(q.slot.key, q.traits.who)
	mark := c.passes.find(id)
	if mark != 0 {
		if now := c.now(); !c.passes.expired(mark, now) {
			if !q.mayProbe(mark) || !c.passes.startProbe(id, mark, now) {
				a.status = q.missStatus()
				return false
			}
			defer c.passes.endProbe(id, mark)
		}
	}

	var got fetched
	q.fetch(front, &got)
	if s := got.shared; got.own == nil && s != nil && s.index == nil && s.allow(q.traits.who) && q.rejects(s, got.info) {
		got = fetched{forced: true}
		q.fetch(front, &got)
	}
	s := got.shared
	switch {
	case s == nil:
	case s.index == nil && !s.reusable() && !got.info.Stale:
		c.passes.revalidate(id, c.now())
	case mark != 0:
		c.passes.forget(id)
	}

	switch {
	case got.own != nil:
		q.answerOwn(&got)
		return false
	case got.err != nil:
		if a.err = q.request.Context().Err(); a.err == nil && isUnreachable(got.err) {
			a.err = got.err
		}
	case s == nil:
		q.waits++
		again = got.declined && q.waits < maxWaits && q.mayLoad()
	case s.index != nil:
		q.slot.descend(s.index, q.request)
		again = q.slot.depth <= maxVaryDepth
	case got.cameStale() && !q.retried:
		// It may have expired before this request was sent. The next load begins
		// later than that, and so is good enough however long it takes.
		q.retried, again = true, true
	case s.allow(q.traits.who) && (s.reusable() || got.info.Stale):
		q.answerShared(&got)
		return false
	}
	if !again {
		a.status = q.missStatus()
	}
	return again
}

// fetched is what the engine, and any load that this request started, gave it.
type fetched struct {
	shared   *response
	info     xfetch.Info
	err      error
	own      *outcome
	declined bool // the load was for somebody else, and another may do better
	failed   bool // shared stands in for this request's own load
	forced   bool
}

// cameStale reports whether another request's load outlasted its own response, as
// when the origin hangs or the process is stopped.
func (f *fetched) cameStale() bool {
	s := f.shared
	return !f.info.Stale && s.reusable() && s.age+f.info.Age >= s.lifetime+s.staleWhileRevalidate
}

// fetch reads the current slot. If got is forced, it loads it whatever it holds.
func (q *lookup) fetch(front foreground, got *fetched) {
	c, r := q.cache, q.request
	var started *load
	choose := func(cause xfetch.Cause) xfetch.Loader[string, *response] {
		switch {
		case cause == xfetch.CauseRefresh:
			return c.newRefresh(r, &q.traits, q.slot).run
		case cause == xfetch.CauseAlone || !q.mayLoad():
			got.declined = true
			return decline
		}
		origin, values := front()
		started = c.newLoad(values, r, &q.traits, q.slot, cause, origin)
		return started.run
	}
	if got.forced {
		got.shared, got.info, got.err = c.engine.ReloadWith(r.Context(), q.slot.key, choose)
	} else {
		got.shared, got.info, got.err = c.engine.FetchWith(r.Context(), q.slot.key, choose)
	}
	if got.err != nil && errors.Is(got.err, errDeclined) {
		got.err = nil
	}
	switch s := got.shared; {
	case started == nil:
	case got.info.Stale && s.index == nil && s.allow(q.traits.who):
		started.leave()
		got.failed = true
	default:
		got.own = started.await(r.Context())
		if got.own == nil && r.Context().Err() != nil {
			got.shared, got.err = nil, r.Context().Err()
		}
	}
}

// mayLoad is false if the response to this request must not be stored, or fetched.
func (q *lookup) mayLoad() bool { return !q.wishes.noStore && !q.wishes.onlyIfCached }

// mayProbe is false for a request that a load would change: if the response is
// likely to be its own, it should be the one it asked for.
func (q *lookup) mayProbe(mark pass) bool {
	return q.waits == 0 && (mark.refusals() == 0 || !q.changedByLoad())
}

func (q *lookup) changedByLoad() bool {
	return q.traits.conditional || q.request.Method == http.MethodHead
}

// rejects reports whether the request asks for something fresher than s, and may.
func (q *lookup) rejects(s *response, info xfetch.Info) bool {
	if !q.cache.options.ClientRevalidation {
		return false
	}
	w, age := &q.wishes, s.age+info.Age
	return w.noCache ||
		w.maxAge.present && (age >= w.maxAge.value || info.Stale) ||
		w.minFresh.present && s.lifetime-age < w.minFresh.value
}

func (q *lookup) missStatus() string {
	if q.slot.depth > 0 {
		return statusVary
	}
	return statusMiss
}

func (q *lookup) answerShared(got *fetched) {
	a := &q.answer
	a.response, a.age = got.shared, got.shared.age+got.info.Age
	switch {
	case got.failed:
		a.status = statusStale + "; detail=stale-if-error"
	case got.info.Source == xfetch.FromLoader:
		a.status = q.missStatus() + "; collapsed"
	}
}

func (q *lookup) answerOwn(got *fetched) {
	a, o := &q.answer, got.own
	*a = answer{response: o.response, own: o.own, stream: o.stream, err: o.err, status: q.missStatus()}
	switch {
	case got.forced:
		a.status = statusRequest
	case o.stale:
		a.status = statusStale
	}
	if o.status != 0 {
		a.status += "; fwd-status=" + strconv.Itoa(o.status)
	}
	if o.stored && got.err == nil {
		a.status += "; stored"
	}
	if a.stream != nil {
		q.narrow(a)
	}
}

// narrow cuts a stream down to what the request asked for, since its load asked
// for the whole response.
func (q *lookup) narrow(a *answer) {
	r, whole := q.request, a.stream
	status := whole.StatusCode
	v := validatorsOf(whole.Header)
	v.date = "" // stands in for Last-Modified only in a stored response
	ok, head := status == http.StatusOK, r.Method == http.MethodHead
	rejected := status/100 == 4 && status != http.StatusNotFound
	switch {
	case ok && v.notModified(r.Header):
		status = http.StatusNotModified
	case ok && !head && len(r.Header["Range"]) > 0, // the origin can seek, and the body may be huge
		rejected && q.changedByLoad(): // a signature may cover the method or the range
		_ = whole.Close()
		*a = answer{status: q.missStatus()}
		return
	case !head:
		return
	}
	_ = whole.Close()
	bodiless := &response{status: status}
	h := whole.Header.Clone()
	if status == http.StatusNotModified {
		maps.DeleteFunc(h, func(name string, _ []string) bool { return describesBody(name) })
	}
	bodiless.setHeader(h)
	bodiless.validators = validators{} // the conditions are settled
	a.stream, a.response, a.own = nil, bodiless, http.Header{}
}
