package httpcache

import (
	"context"
	"errors"
	"time"

	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
	"github.com/xfetch/xfetch/xfetch"
)

// unusableGrace is how long a request waits for the end of a body that is streaming
// to others, and that it may not join. It can then share the next load.
const unusableGrace = time.Second

var errWaitedTooLong = errors.New("httpcache: another request's load outlasted the wait for it")

type (
	read   = core.Answer[string, *response]
	flight = core.Flight[string, *response]
	job    = engine.Job[string, *response]
	loader = engine.Loader[string, *response]
)

// waited is what a read gave a request.
type waited struct {
	shared *response
	info   xfetch.Info
	err    error
	why    Reason   // why the load had nothing to share
	own    *outcome // from the request's own load
	joined *reader  // the body of shared, which is still arriving
	forced bool
	// unasked is set if the load never reached the origin, as when its client left the queue.
	unasked bool

	// shared stands in for the request's own load, which failed or is slow.
	fellBack     bool
	failedStatus int
	failedAfter  time.Duration
}

// await reads the current key, and leads or follows its load if it must. If forced,
// it loads whatever the key holds. All of it runs on the request's own goroutine.
func (q *lookup) await(forced bool) waited {
	e, got := q.cache.loads, waited{why: reasonUnshared, forced: forced}
	var a read
	if forced {
		a = e.Core.BeginReload(q.key.text, e.Watch.Now())
	} else {
		e.Read(&a, q.key.text)
	}
	for retried, over := false, false; !over; {
		switch {
		case a.Flight != nil && a.Leader:
			over = q.lead(&a, &got)
		case a.Flight != nil:
			over = q.follow(&a, &got)
		case !retried && errors.Is(a.Err, xfetch.ErrBackoff) && !isUnreachable(a.Err):
			// There is no stale response to serve during the back-off, so the origin is
			// tried all the same, by one request at a time.
			a, retried = e.Core.JoinOrReload(q.key.text, e.Watch.Now()), true
		default:
			q.keepFresh(&a)
			q.take(&a, &got)
			over = true
		}
	}
	return got
}

// take copies a read's final answer.
func (q *lookup) take(a *read, got *waited) {
	if got.err = a.Err; a.Err != nil {
		return
	}
	got.shared, got.info = a.Entry.Value, xfetch.Info{Age: q.cache.loads.Watch.Now().Sub(a.Entry.Born), Stale: a.Stale}
	if a.Loaded && !a.Remote {
		got.info.Source = xfetch.FromLoader
	}
}

// lead starts the request's own load, and waits for it as long as the client stays. It
// reports false if the origin was not needed after all, and a has the next answer.
func (q *lookup) lead(a *read, got *waited) (over bool) {
	e, client, f := q.cache.loads, q.request.Context(), a.Flight
	var l *load
	e.Start(client, q.destination(), func(cause core.Cause) loader {
		if !q.mayLoad() {
			return nil
		}
		l = q.newLoad(cause, f.Key)
		return l
	}, f)
	if l == nil {
		<-f.Done // it was declined, or the cache is closed
		e.Core.Collect(a)
		return false
	}
	var tooSlow <-chan struct{}
	if old := f.Old; old != nil && old.Value.reuse.StaleIfError > 0 && q.suits(old.Value) {
		var stop func() bool
		tooSlow, stop = q.cache.after(q.cache.options.LoadTimeout)
		defer stop()
	}

	// An outcome that is not streamed also waits for the flight, so that the client's next
	// request finds it in the cache, and so that a stale response can replace a failure.
	for ready, done := l.ready, f.Done; ready != nil || done != nil; {
		select {
		case <-ready:
			if ready = nil; l.first.body != nil {
				q.attach(l.first.body, l, a)
				done = nil
			}
		case <-done:
			e.Core.Collect(a)
			if done, tooSlow = nil, nil; l.withdraw() {
				return false // another node had the response, or the load was shed
			}
			if a.Stale && q.suits(a.Entry.Value) {
				return q.fallBack(l, a, got)
			}
		case <-tooSlow:
			if tooSlow = nil; e.FallBack(a) {
				return q.fallBack(l, a, got)
			}
		case <-client.Done():
			e.Leave(f, f.Began)
			l.abandon()
			got.err = client.Err()
			return true
		}
	}
	got.own = l.collect(client)
	return true
}

// fallBack gives up the request's own load for the old response in a.
func (q *lookup) fallBack(l *load, a *read, got *waited) (over bool) {
	q.take(a, got)
	got.fellBack = a.Stale
	if failed := l.abandon(); failed != nil {
		got.failedStatus, got.failedAfter = failed.status, failed.took
	}
	return true
}

// follow waits for another request's load, or for the body that it streams. It reports
// false if a has the next answer.
func (q *lookup) follow(a *read, got *waited) (over bool) {
	e, client, f := q.cache.loads, q.request.Context(), a.Flight
	if trace := q.cache.options.TraceWait; trace != nil {
		if end := trace(client); end != nil {
			defer end(context.Background())
		}
	}
	e.Joined(f)
	tooSlow, stop := q.cache.after(q.cache.options.LoadTimeout)
	defer stop()
	var grace <-chan struct{}
	for shown := f.Shown(); got.err == nil; {
		select {
		case <-shown:
			if shown = nil; q.join(f.Preview(), a, got) {
				return true
			}
			var stop func() bool
			grace, stop = q.cache.after(unusableGrace)
			defer stop()
		case <-f.Done:
			end := f.Ending()
			if end.Why != 0 {
				got.why = reasons[end.Why]
			}
			if end.Private {
				got.err, got.unasked = xfetch.ErrDeclined, end.Why == 0
				return true
			}
			e.Core.Collect(a)
			return false
		case <-tooSlow:
			if tooSlow = nil; e.FallBack(a) {
				return false
			}
			if e.Leave(f, a.Since) {
				got.err = errWaitedTooLong
			}
		case <-grace:
			if grace = nil; e.Leave(f, a.Since) {
				got.err = errWaitedTooLong
			}
		case <-client.Done():
			e.Leave(f, a.Since)
			got.err = client.Err()
		}
	}
	return true
}

// after is time.After on the cache's clock.
func (c *Cache) after(d time.Duration) (over <-chan struct{}, stop func() bool) {
	ch := make(chan struct{})
	return ch, c.options.Clock.AfterFunc(d, func() { close(ch) }).Stop
}

// join takes the response s, whose body another request's load is streaming, if this
// request may have it.
func (q *lookup) join(s *response, a *read, got *waited) bool {
	c, l := q.cache, s.arriving
	// A purge may have returned since the load began, and before this request did.
	if c.loads.Core.Superseded(a.Flight, l.place.tags) {
		return false
	}
	at := q.key
	if ix := l.place.index; ix != nil {
		if string(ix.appendVariant(nil, q.request, q.traits.analytics)) != l.place.variant {
			got.shared = &response{index: ix} // it need not wait to load its own variant
			c.loads.Leave(a.Flight, a.Since)
			return true
		}
		at.covered = append(at.covered[:len(at.covered):len(at.covered)], ix.Fields...)
	}
	info := xfetch.Info{Source: xfetch.FromLoader, Age: c.now().Sub(s.loaded)}
	if !q.traits.suit(s, &at) || s.outlived(s.age+info.Age) || q.rejects(s, info) || !l.hold() {
		return false
	}
	r := &reader{head: s}
	if !l.fill.join(r) {
		l.release()
		return false
	}
	q.attach(r, l, a)
	got.shared, got.info, got.joined = s, info, r
	return true
}

// attach makes r this request's. The request stays on the flight until it closes r, so
// that the load is not taken for abandoned.
func (q *lookup) attach(r *reader, l *load, a *read) {
	r.load, r.since, r.request, r.origin, r.target = l, a.Since, q.request, q.origin(), q.destination()
	r.ctx = q.request.Context()
}
