// Package rfc holds the rules of HTTP caching (RFC 9110, 9111, 9213 and 5861), and
// XFetch's stricter ones on credentials and cookies. Its functions are pure: they
// read headers, and know nothing of storage, goroutines or the clock.
package rfc

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	// A heuristic lifetime is the tenth of a response's time unchanged that
	// RFC 9111 §4.2.2 suggests, and at most a day.
	heuristicDivisor = 10
	maxHeuristic     = 24 * time.Hour
)

// Audience says whom the answer to a request may have been made for.
type Audience uint8

const (
	Anonymous    Audience = iota
	Credentialed          // has credentials, and shares its entries with everybody
	OneUser               // has entries of its own
)

// Terms say for how long, and for whom, a response may be reused.
type Terms struct {
	Lifetime             time.Duration
	StaleWhileRevalidate time.Duration
	StaleIfError         time.Duration
	Public               bool // it has the word public. Frameworks send s-maxage for pages behind a login too
}

// Reusable reports whether a response may ever be served without validation.
func (t *Terms) Reusable() bool { return t.Lifetime > 0 || t.StaleWhileRevalidate > 0 }

// Allow reports whether the response may be stored for, and served to, who.
func (t *Terms) Allow(who Audience) bool { return t.Public || who != Credentialed }

// The reasons why a response is not stored, as Cache-Status gives them.
const (
	RefusedNoStore     = "no-store"
	RefusedPrivate     = "private"
	RefusedNoCache     = "no-cache"
	RefusedStatus      = "status"
	RefusedNoLifetime  = "no-lifetime"
	RefusedVary        = "vary"
	RefusedEventStream = "event-stream"
	RefusedTrailers    = "trailers"
	RefusedCredentials = "credentials"
	RefusedSetCookie   = "set-cookie"
)

// Verdict is what the rules make of a response's status and header.
type Verdict struct {
	Terms
	Refusal  string   // why it may not be stored, or ""
	Vary     []string // the request fields that select it, sorted
	Withheld []string // fields for its first recipient only
}

// Policy is what an operator adds to what origins say. None of it can make a
// response storable that is private, or was made for one user.
type Policy struct {
	TTL, DefaultTTL                    time.Duration
	Heuristic                          bool
	StaleWhileRevalidate, StaleIfError time.Duration
}

// Judge applies RFC 9111 §3 and §4.2.1. h must have a valid Date. keyedByCookie
// says that cookies select the response, whatever its Vary says.
func (p *Policy) Judge(status int, h http.Header, who Audience, keyedByCookie bool) Verdict {
	d, targeted := parseTargeted(h["Cdn-Cache-Control"])
	var expires []string
	if !targeted {
		d, expires = DirectivesOf(h), h["Expires"]
	}

	v := Verdict{Withheld: d.withheld}
	v.Public = d.public && !d.private
	unshared := d.sMaxAge.Present && d.sMaxAge.Value == 0 // how origins say "do not share"
	guessable := d.public || slices.Contains(cacheableByDefault, status)
	supplied, timed := p.terms(h, d, expires, guessable, unshared)
	v.Lifetime, v.StaleWhileRevalidate, v.StaleIfError = supplied.Lifetime, supplied.StaleWhileRevalidate, supplied.StaleIfError
	stated := true
	if who == Credentialed {
		// Only the origin can say for how long a user's response may go to others.
		var own Terms
		own, stated = new(Policy).terms(h, d, expires, guessable, unshared)
		if v.Lifetime = min(v.Lifetime, own.Lifetime); own.Lifetime == 0 {
			v.StaleWhileRevalidate, v.StaleIfError = own.StaleWhileRevalidate, own.StaleIfError
		}
	}
	var selectable bool
	v.Vary, selectable = parseVary(h)
	// Such a page is made for the cookie that it sets, and may hold its token.
	madeForCookie := keyedByCookie || slices.Contains(v.Vary, "Cookie")
	forSharedCaches := (d.public || d.sMaxAge.Value > 0) && !d.private
	usable := v.Reusable() || v.StaleIfError > 0 || CanValidate(h)

	switch {
	case d.NoStore && !d.mustUnderstand:
		v.Refusal = RefusedNoStore
	case d.private && who != OneUser:
		v.Refusal = RefusedPrivate
	case !storableStatus(status), d.mustUnderstand && http.StatusText(status) == "":
		v.Refusal = RefusedStatus
	case isEventStream(h):
		v.Refusal = RefusedEventStream
	case supplied.Reusable() && (!stated || !usable):
		v.Refusal = RefusedCredentials
	case d.NoCache && (!timed || !usable):
		v.Refusal = RefusedNoCache
	case !timed || !usable:
		v.Refusal = RefusedNoLifetime
	case !selectable:
		v.Refusal = RefusedVary
	case len(h["Trailer"]) > 0:
		v.Refusal = RefusedTrailers
	case !v.Allow(who):
		v.Refusal = RefusedCredentials
	case SetsCookie(h) && (!forSharedCaches || madeForCookie):
		v.Refusal = RefusedSetCookie
	}
	return v
}

// terms is not ok if neither the response nor the policy gives a lifetime.
func (p *Policy) terms(h http.Header, d Directives, expires []string, guessable, unshared bool) (t Terms, ok bool) {
	if p.TTL > 0 && guessable && !unshared {
		t.Lifetime, ok, d.NoCache = p.TTL, true, false
	} else {
		t.Lifetime, ok = p.lifetime(h, &d, expires, guessable)
	}
	// RFC 9111 §5.2.2.10 has s-maxage forbid stale responses too. But an origin that sends
	// it beside a stale window, as Next.js does, means the window for shared caches.
	if !d.NoCache && !d.mustRevalidate && !unshared {
		t.StaleWhileRevalidate = d.staleWhileRevalidate.or(p.StaleWhileRevalidate)
		t.StaleIfError = d.staleIfError.or(p.StaleIfError)
	}
	return t, ok
}

// lifetime is not ok if neither the response nor the policy gives one.
func (p *Policy) lifetime(h http.Header, d *Directives, expires []string, guessable bool) (_ time.Duration, ok bool) {
	stated := cmp.Or(d.sMaxAge, d.MaxAge)
	switch {
	case d.NoCache:
		return 0, guessable || stated.Present
	case stated.Present:
		return stated.Value, true
	case len(expires) > 0:
		end, valid := ParseDate(expires[0])
		if !valid || len(expires) > 1 {
			return 0, true
		}
		date, _ := ParseDate(h.Get("Date"))
		return min(max(end.Sub(date), 0), MaxDelta), true
	case !guessable:
		return 0, false
	}
	if p.Heuristic {
		date, _ := ParseDate(h.Get("Date"))
		if modified, valid := ParseDate(h.Get("Last-Modified")); valid && modified.Before(date) {
			return min(date.Sub(modified)/heuristicDivisor, maxHeuristic), true
		}
	}
	return p.DefaultTTL, p.DefaultTTL > 0
}

// cacheableByDefault is the list of RFC 9110 §15.1, without 206.
var cacheableByDefault = []int{200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501}

func storableStatus(status int) bool {
	switch status {
	case http.StatusPartialContent, http.StatusNotModified,
		http.StatusPreconditionFailed, http.StatusRequestedRangeNotSatisfiable:
		return false // answers to one request's conditions
	case http.StatusPreconditionRequired, http.StatusTooManyRequests,
		http.StatusRequestHeaderFieldsTooLarge, http.StatusNetworkAuthenticationRequired:
		return false // RFC 6585
	}
	return status >= http.StatusOK
}

// IsFailure reports whether status is an error in the sense of RFC 5861 §4.
func IsFailure(status int) bool {
	return status == http.StatusInternalServerError ||
		status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

// IsTransient reports whether status says nothing of the resource, only of the
// origin's health, or of the form or the timing of one request.
func IsTransient(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusBadRequest || status == http.StatusRequestTimeout ||
		status == http.StatusTooManyRequests || status == http.StatusRequestHeaderFieldsTooLarge
}

// IsInterim reports whether another status follows this one.
func IsInterim(status int) bool {
	return status >= http.StatusContinue && status < http.StatusOK && status != http.StatusSwitchingProtocols
}

func isEventStream(h http.Header) bool {
	kind := strings.ToLower(h.Get("Content-Type"))
	return strings.HasPrefix(kind, "text/event-stream") || strings.HasPrefix(kind, "multipart/x-mixed-replace")
}

// InitialAge is the age of a response when its header arrived (RFC 9111 §4.2.3).
// It also reports whether the header has a valid Date.
func InitialAge(h http.Header, sent, received time.Time) (age time.Duration, dated bool) {
	age = parseAge(h["Age"]) + received.Sub(sent)
	date, dated := ParseDate(h.Get("Date"))
	if dated {
		// Date is rounded down, which must not cost max-age=1 its whole life.
		age = max(age, received.Sub(date.Add(time.Second)))
	}
	return min(age, MaxDelta), dated
}
