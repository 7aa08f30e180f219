package httpcache

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/xfetch/xfetch/internal/engine"
	"github.com/xfetch/xfetch/xfetch"
)

// cacheName names this cache's member of Cache-Status (RFC 9211).
const cacheName = "XFetch"

// The responses that the cache makes itself.
var (
	notCached  = madeUp(http.StatusGatewayTimeout, http.Header{})
	overloaded = madeUp(http.StatusServiceUnavailable, http.Header{"Retry-After": {"1"}, "Cache-Control": {"no-store"}})
)

func madeUp(status int, h http.Header) *response {
	s := &response{status: status}
	s.setHeader(withLength(h, status, 0))
	return s
}

// answer is what to do with a request: send it response, direct or err. With none
// of them, it is to be passed to the origin.
type answer struct {
	response *response
	body     *reader // the response's, if it is still arriving
	pinned   bool    // see budget.pin
	age      time.Duration
	own      http.Header    // not nil if the response was fetched for this very request
	origin   *http.Response // likewise, and beside direct
	direct   *directBody
	err      error
	turn     *engine.Admission // a passed request's place among the loads

	fwd Reason // of Cache-Status; empty for a hit
	Report
}

func (a *answer) isPass() bool { return a.response == nil && a.direct == nil && a.err == nil }

func (a *answer) fail(s *response, why Reason) {
	*a = answer{response: s, own: http.Header{}, Report: Report{Outcome: OutcomeError, Reason: why}}
}

// answerShared answers with a response that another request fetched.
func (q *lookup) answerShared(s *response, info xfetch.Info) {
	a := &q.answer
	if !q.cache.memory.pin(s) {
		q.pass(reasonNoRoom)
		return
	}
	a.response, a.pinned, a.age, a.LoadTime = s, true, s.age+info.Age, s.loadTime
	switch {
	case info.Stale && a.age >= s.reuse.Lifetime && !s.outlived(a.age):
		a.Outcome, a.Reason = OutcomeStale, reasonRevalidating
	case info.Stale:
		a.Outcome, a.Reason = OutcomeStale, reasonStaleIfError
	case info.Source == xfetch.FromLoader:
		a.fwd, a.Outcome, a.Reason = q.missKind(), OutcomeCollapsed, q.missKind()
	}
}

// answerOwn answers with what this request's own load brought.
func (q *lookup) answerOwn(o *outcome, forced bool) {
	a := &q.answer
	*a = answer{response: o.response, body: o.body, own: o.own, origin: o.origin, direct: o.direct, err: o.err, fwd: q.missKind()}
	a.OriginStatus, a.OriginTime, a.Reason = o.status, o.took, o.refusal
	switch {
	case forced:
		a.fwd = reasonRequest
	case o.revalidating:
		a.fwd = reasonStale
	}
	switch {
	case o.err != nil && o.refusal == reasonOriginError:
		a.Outcome = OutcomeError
	case o.refusal != "":
		a.Outcome = OutcomePass
	case o.status == http.StatusNotModified:
		a.Outcome, a.Reason, a.LoadTime = OutcomeRevalidated, a.fwd, o.took
	default:
		a.Outcome, a.Reason, a.LoadTime = OutcomeMiss, a.fwd, o.took
	}
	if a.response != nil {
		a.pinned = q.cache.memory.pin(a.response)
	}
	if o.direct != nil && o.widened && q.needsItsOwnRequest(o.status) {
		_ = o.direct.Close()
		*a = answer{}
		q.pass(o.refusal)
	}
}

// needsItsOwnRequest reports whether the unstorable answer to a plain GET, sent for a
// URL that used to be storable, is of no use to this narrower request.
func (q *lookup) needsItsOwnRequest(status int) bool {
	if status < http.StatusBadRequest { // the origin can seek, and the body may be huge
		return q.request.Method == http.MethodHead || len(q.request.Header["Range"]) > 0
	}
	return status != http.StatusNotFound && status != http.StatusTooManyRequests &&
		status < http.StatusInternalServerError // a signature may cover the method or the range
}

// cacheStatus returns the Cache-Status of anything but a hit.
func (a *answer) cacheStatus() string {
	if a.Reason == reasonMethod {
		return cacheName + "; fwd=method"
	}
	var space [96]byte
	status := append(space[:0], cacheName...)
	switch {
	case a.Outcome == OutcomeBypass:
		status = append(status, "; fwd=bypass"...)
	case a.fwd != "":
		status = append(append(status, "; fwd="...), a.fwd...)
	}
	if a.origin != nil {
		status = strconv.AppendInt(append(status, "; fwd-status="...), int64(a.OriginStatus), 10)
	}
	switch a.Outcome {
	case OutcomeMiss, OutcomeRevalidated:
		status = append(status, "; stored"...)
	case OutcomeCollapsed:
		status = append(status, "; collapsed"...)
	default:
		status = append(append(status, "; detail="...), a.Reason...)
	}
	if a.Credential != "" {
		status = append(append(append(status, `; credential="`...), a.Credential...), '"')
	}
	return string(status)
}

// size returns the length of the response's body, or -1 if that is not yet known.
func (a *answer) size() int64 {
	if a.body != nil {
		return a.body.fill.declared
	}
	return int64(len(a.response.body))
}

// checkStream holds back a body with no length from an HTTP/1.0 client, which could
// not tell if it broke off. The answer becomes an error if it does.
func (a *answer) checkStream(r *http.Request) {
	if a.body == nil || a.size() >= 0 || !isHTTP10(r) || r.Method == http.MethodHead {
		return
	}
	if err := a.body.awaitWhole(); err != nil {
		_ = a.body.Close()
		if a.own == nil {
			err = errors.New(err.Error()) // another request's panic or error is not this one's to raise
		}
		a.response, a.body, a.pinned, a.err = nil, nil, false, err
		a.Outcome, a.Reason = OutcomeError, reasonOriginError
	}
}

func isHTTP10(r *http.Request) bool { return r.ProtoMajor == 1 && r.ProtoMinor == 0 }
