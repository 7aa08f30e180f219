package httpcache

import (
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

// audience says whom the answer to a request may have been made for.
type audience uint8

const (
	anonymous    audience = iota
	credentialed          // has credentials, and shares its keys with everybody
	oneUser               // has keys of its own, through Options.UserKey
)

// terms say for how long, and for whom, a response may be reused.
type terms struct {
	lifetime             time.Duration
	staleWhileRevalidate time.Duration
	staleIfError         time.Duration
	public               bool // marked public or has an s-maxage above zero
}

// reusable reports whether a response may answer any request without the
// origin being asked about that very request.
func (t terms) reusable() bool { return t.lifetime > 0 || t.staleWhileRevalidate > 0 }

func (t terms) allow(who audience) bool { return t.public || who != credentialed }

// ruling is what the rules make of a response's status and header.
type ruling struct {
	terms
	storable bool
	vary     []string // the request fields that select it, sorted
	withheld []string // fields for its first recipient only
}

// judge applies RFC 9111 §3 and §4.2.1, and this package's stricter rules on
// credentials and cookies. h must have a valid Date.
func (o *Options) judge(status int, h http.Header, who audience) ruling {
	d, targeted := parseTargeted(h["Cdn-Cache-Control"])
	expires := h["Expires"]
	if targeted {
		expires = nil
	} else {
		d = parseCacheControl(h["Cache-Control"])
	}

	r := ruling{withheld: d.withheld}
	r.public = (d.public || d.sMaxAge.value > 0) && !d.private // s-maxage=0 is how origins say "do not share"
	var timed, selectable bool
	r.lifetime, timed = o.lifetime(status, h, &d, expires)
	r.vary, selectable = parseVary(h)
	// s-maxage implies proxy-revalidate (RFC 9111 §5.2.2.10).
	if !d.noCache && !d.mustRevalidate && !d.sMaxAge.present {
		r.staleWhileRevalidate, r.staleIfError = d.staleWhileRevalidate.value, d.staleIfError.value
	}

	switch {
	case !timed, !selectable, !storableStatus(status), isStream(h):
	case d.mustUnderstand && http.StatusText(status) == "":
	case d.noStore && !d.mustUnderstand:
	case d.private && who != oneUser:
	case !r.allow(who):
	case !r.public && setsCookie(h):
	default:
		r.storable = r.reusable() || r.staleIfError > 0 || hasValidator(h)
	}
	return r
}

// lifetime is not ok if neither the response nor an option gives one.
func (o *Options) lifetime(status int, h http.Header, d *directives, expires []string) (_ time.Duration, ok bool) {
	guessable := d.public || slices.Contains(cacheableByDefault, status)
	switch {
	case d.noCache:
		return 0, guessable || d.sMaxAge.present || d.maxAge.present
	case d.sMaxAge.present:
		return d.sMaxAge.value, true
	case d.maxAge.present:
		return d.maxAge.value, true
	case len(expires) > 0:
		end, valid := parseDate(expires[0])
		if !valid || len(expires) > 1 {
			return 0, true
		}
		date, _ := parseDate(h.Get("Date"))
		return min(max(end.Sub(date), 0), maxDelta), true
	case !guessable:
		return 0, false
	}
	if o.Heuristic {
		date, _ := parseDate(h.Get("Date"))
		if modified, valid := parseDate(h.Get("Last-Modified")); valid && modified.Before(date) {
			return min(date.Sub(modified)/heuristicDivisor, maxHeuristic), true
		}
	}
	return o.DefaultTTL, o.DefaultTTL > 0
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

// isFailure reports whether status is an error in the sense of RFC 5861 §4.
func isFailure(status int) bool {
	return status == http.StatusInternalServerError ||
		status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

// blamesRequest reports whether status says nothing of the resource, only of
// the form or the timing of one request.
func blamesRequest(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusRequestTimeout ||
		status == http.StatusTooManyRequests || status == http.StatusRequestHeaderFieldsTooLarge
}

// isStream reports whether the body is meant to be read as it arrives, or is
// followed by trailers, which a stored copy would lose.
func isStream(h http.Header) bool {
	kind := strings.ToLower(h.Get("Content-Type"))
	return strings.HasPrefix(kind, "text/event-stream") ||
		strings.HasPrefix(kind, "multipart/x-mixed-replace") || len(h["Trailer"]) > 0
}

func setsCookie(h http.Header) bool { return len(h["Set-Cookie"]) > 0 || len(h["Set-Cookie2"]) > 0 }

func hasValidator(h http.Header) bool { return h.Get("Etag") != "" || h.Get("Last-Modified") != "" }

// initialAge is the age of a response when its header arrived (RFC 9111 §4.2.3).
func initialAge(h http.Header, sent, received time.Time) time.Duration {
	age := parseAge(h["Age"]) + received.Sub(sent)
	if date, ok := parseDate(h.Get("Date")); ok {
		// Date is rounded down, which must not cost max-age=1 its whole life.
		age = max(age, received.Sub(date.Add(time.Second)))
	}
	return min(age, maxDelta)
}
