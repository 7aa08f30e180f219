package httpcache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/xfetch/xfetch/xfetch"
)

// load is one request to the origin that the cache may learn from.
//
// What is shared goes back through the engine. What is for one client alone (its
// cookies, a private response, an error) never enters the engine: it goes
// through the handover, which only the request that started the load can reach.
type load struct {
	cache   *Cache
	slot    slot
	cause   xfetch.Cause
	traits  traits
	origin  http.RoundTripper
	request *http.Request // a clone that the origin never sees, and so cannot change

	handover
	outcome outcome
	began   time.Time
	index   *index      // the one being rechecked
	values  *lentValues // a refresh's, from Options.RefreshContext
}

// newLoad runs on the goroutine of r, and is the last to touch it. The origin
// is called with the values of ctx, which must never be cancelled.
func (c *Cache) newLoad(ctx context.Context, r *http.Request, t *traits, s slot, cause xfetch.Cause, origin http.RoundTripper) *load {
	l := &load{cache: c, slot: s, cause: cause, traits: *t, origin: origin}
	l.done = make(chan struct{})
	ctx, l.cancelCause = context.WithCancelCause(ctx)
	l.request = r.Clone(ctx)
	l.request.Method, l.request.Body, l.request.GetBody = http.MethodGet, http.NoBody, nil
	l.request.Cancel = nil //nolint:staticcheck // http.Client still sets it, and a load must outlive its client
	for _, name := range conditionFields {
		delete(l.request.Header, name)
	}
	return l
}

// run is the engine's loader.
func (l *load) run(ctx context.Context, _ string, previous **response) (result, error) {
	background := l.cause == xfetch.CauseRefresh
	if !l.start(ctx) {
		return result{}, errDeclined
	}
	if background {
		l.leave()
	}
	defer l.finish(&l.outcome)

	var old *response
	if previous != nil {
		old = *previous
	}
	isIndex := old != nil && old.index != nil
	switch {
	case !background:
	case old == nil:
		return result{}, errDeclined
	case l.takeIdentity(old):
	case isIndex:
		return l.renew(old), nil
	default:
		return l.displace(old), nil
	}
	if isIndex {
		return l.recheck(ctx, old), nil
	}
	if old != nil && !old.allow(l.traits.who) {
		old = nil // its validators would pass off the anonymous page as this user's
	}
	return l.fetch(ctx, old)
}

func (l *load) fetch(ctx context.Context, old *response) (result, error) {
	c := l.cache
	resp, age, err := l.send(old)
	if err != nil {
		l.outcome.err = err
		return l.fail(old, err)
	}
	received := c.now()
	l.outcome.status, l.outcome.stale = resp.StatusCode, old != nil
	body := &stream{Response: resp, head: buffer{budget: &c.buffers}, release: l.cancel}
	if isFailure(resp.StatusCode) && old != nil && old.coversFailure(received) {
		l.outcome.stream = body
		return result{}, fmt.Errorf("httpcache: the origin answered %d", resp.StatusCode)
	}

	s := &response{status: resp.StatusCode, credentialed: l.traits.credentials}
	h := resp.Header
	validated := resp.StatusCode == http.StatusNotModified && old != nil
	var aside http.Header
	if validated {
		if (l.traits.who == credentialed || setsCookie(h)) && !c.options.judge(old.status, h, l.traits.who).public {
			h, aside = setAside(h) // old's marks do not speak for this user's fields
		}
		s.status, s.body, h = old.status, old.body, old.freshened(h)
	}
	ruling := c.options.judge(s.status, h, l.traits.who)
	fields := l.slot.uncovered(ruling.vary)
	storable := ruling.storable && len(resp.Trailer) == 0 && (len(fields) == 0 || l.slot.depth < maxVaryDepth)
	if !storable && !validated {
		l.outcome.stream = body
		return l.refuse(old, s.status)
	}

	switch err := body.head.fill(ctx, resp, c.options.MaxBodyBytes); {
	case errors.Is(err, errNoRoom) && !validated:
		l.outcome.stream = body
		return declined, nil
	case (errors.Is(err, errTooLarge) || errors.Is(err, errTooSlow)) && !validated:
		l.outcome.stream = body
		return l.refuse(old, s.status)
	case err != nil && !validated:
		_ = body.Close()
		l.outcome.err = err
		return l.fail(old, err)
	case !validated:
		s.body = body.head.trimmed()
	}
	_ = body.Close()

	shared, own := split(h, ruling.withheld)
	maps.Copy(own, aside)
	if s.status != http.StatusNoContent {
		shared["Content-Length"] = []string{strconv.Itoa(len(s.body))}
	}
	s.setHeader(shared)
	s.terms, s.loaded = ruling.terms, c.now()
	s.age = age + s.loaded.Sub(received)
	l.outcome.response, l.outcome.own = s, own
	if !storable {
		return l.refuse(old, s.status)
	}
	return l.store(ctx, s, fields, tagsOf(l.request, h))
}

// send asks the origin, on old's validators if it has any, and returns the
// response with its age.
func (l *load) send(old *response) (*http.Response, time.Duration, error) {
	r := l.request.Clone(l.request.Context())
	if old != nil && old.etag != "" {
		r.Header.Set("If-None-Match", old.etag)
	}
	if old != nil && old.lastModified != "" {
		r.Header.Set("If-Modified-Since", old.lastModified)
	}
	l.began = l.cache.now()
	resp, err := l.origin.RoundTrip(r)
	if err != nil {
		return nil, 0, err
	}
	received := l.cache.now()
	normalize(resp)
	if _, ok := parseDate(resp.Header.Get("Date")); !ok {
		resp.Header.Set("Date", received.UTC().Format(http.TimeFormat))
	}
	if etag := resp.Header.Get("Etag"); resp.StatusCode == http.StatusNotModified &&
		old != nil && old.etag != "" && etag != "" && !weakMatch(etag, old.etag) {
		// It is about some other body than ours (RFC 9111 §4.3.4).
		_ = resp.Body.Close()
		return l.send(nil)
	}
	return resp, initialAge(resp.Header, l.began, received), nil
}

// normalize allows for the liberties that http.Client allows a RoundTripper.
func normalize(resp *http.Response) {
	if resp.Header == nil || !isCanonical(resp.Header) {
		resp.Header = canonical(resp.Header)
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
}
