package httpcache

import (
	"context"
	"errors"
	"net/http"
	"strconv"
)

// streamAfter is how much of a body is held back unless the origin flushes, as
// net/http's own buffer would hold it. If so short a body breaks off, its client
// can still be given an error status.
const streamAfter = 4 << 10

// write takes the next part of a storable body, and streams it to the clients meanwhile.
func (l *load) write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		part := p[n:min(len(p), n+readStep)]
		if l.concluded {
			var relayed int
			relayed, err = l.fill.relay(part)
			n += relayed
			continue
		}
		var size int64
		switch size, err = l.fill.collect(l.job, part, l.cache.options.MaxBodyBytes); {
		case err == nil:
			if n += len(part); size > l.streamAfter {
				l.flush()
			}
		case l.giveUp(err):
			err = nil
		default:
			l.end(err)
		}
	}
	return n, err
}

// flush streams the body, unless clients are to get the old response if it breaks off.
func (l *load) flush() {
	if !l.hasFallback && !l.cause.InBackground() {
		l.stream()
	}
}

// stream gives the first client the body as it arrives, and lets other requests join.
func (l *load) stream() {
	if l.streaming {
		return
	}
	l.streaming = true
	s := l.response
	head := &response{status: s.status, terms: s.terms, age: s.age, loaded: s.loaded, loadTime: s.loadTime, credentialed: s.credentialed, arriving: l}
	head.setHeader(withLength(l.shared, s.status, l.fill.declared))
	first := l.outcome
	first.response, first.body = head, &reader{head: head}
	l.fill.add(first.body)
	l.deliver(&first)
	// Only the end of a GraphQL response tells whether it has errors, which are not shared.
	if l.outcome.refusal == "" && !l.traits.graphQL {
		l.flight.Show(head)
	}
}

// giveUp concludes the load if err says that the body is intact but cannot be kept.
// The rest then goes only to the clients that it has.
func (l *load) giveUp(err error) bool {
	out := &l.outcome
	switch {
	case errors.Is(err, errNoRoom):
		out.refusal = reasonNoRoom
	case errors.Is(err, errTooLarge):
		out.refusal = reasonTooLarge
	case errors.Is(err, errTooSlow):
		out.refusal = reasonTimeout
	default:
		return false
	}
	l.fill.startRelay()
	l.stream()
	switch {
	case errors.Is(l.job.Err(), context.Canceled):
		l.conclude(failedAlone) // nobody waited for it, which says nothing of the URL
	case out.refusal == reasonNoRoom:
		l.conclude(declined)
	default:
		l.conclude(l.refuse(l.old, l.response.status))
	}
	return true
}

// end is told that the response is whole, if err is nil, or else that there will be no
// more of it. Only the first call counts.
func (l *load) end(err error) {
	body, err := l.fill.close(err)
	switch s, now := l.response, l.cache.now(); {
	case l.concluded:
	case err != nil:
		if s == nil {
			l.outcome.took = now.Sub(l.began)
		}
		l.conclude(l.fail(err))
	default:
		s.body, s.age, s.loaded, s.loadTime = body, s.age+now.Sub(s.loaded), now, now.Sub(l.began)
		s.setHeader(withLength(l.shared, s.status, int64(len(body))))
		l.outcome.response, l.outcome.took = s, s.loadTime
		l.conclude(l.store(s))
	}
}

// withLength gives h the Content-Length of a body, which is -1 if it is not yet known.
func withLength(h http.Header, status int, length int64) http.Header {
	if length < 0 || status == http.StatusNoContent {
		delete(h, "Content-Length")
		return h
	}
	var digits [20]byte
	text := strconv.AppendInt(digits[:0], length, 10)
	if given := h["Content-Length"]; len(given) != 1 || given[0] != string(text) {
		h["Content-Length"] = []string{string(text)}
	}
	return h
}
