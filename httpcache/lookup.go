package httpcache

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"unsafe"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	"github.com/xfetch/xfetch/xfetch"
)

// maxWaits is how many loads that give it nothing a request sits through before it
// goes to the origin by itself. A second wait lets requests share a load after one
// that failed, or brought some user's own page.
const maxWaits = 2

// maxUnasked bounds the waits that do not count, because their load never began.
const maxUnasked = 64

// lookup is one request's way through the cache:
//
//  1. prepare applies the rule and makes the key, or says why the request bypasses.
//  2. step looks at the key. An index leads to another key, and a fresh response is a hit.
//  3. Otherwise await (wait.go) joins the key's load or starts one (load.go), and returns
//     as soon as there is something to send: a whole response, or one that is arriving.
//  4. The Handler or Transport sends the answer, or passes the request to the origin.
//
// Only the request's goroutine uses a lookup. It is pooled, so nothing may keep it.
type lookup struct {
	cache   *Cache
	route   Route
	base    *baseTransport      // a Transport's origin
	writer  http.ResponseWriter // a Handler's client
	rule    *rule
	forward *http.Request // as it is passed to the origin
	request *http.Request // the same, with canonical field names
	url     *url.URL      // by which it is purged
	user    string        // from Options.UserKey
	traits  traits
	wishes  *rfc.Directives // the request's Cache-Control, if it has one

	byContent bool   // it is a read that has a body: see content.go
	content   []byte // that body
	reserved  int64  // what it counts for in Cache.contentBytes

	key     key
	keyText []byte // the memory of key.text, which a load copies
	waits   int
	unasked int
	retried bool // it has had one wait that does not count

	router *routerCall // made for the first load
	values *lentValues // likewise
	answer answer
}

type pooledLookup struct {
	lookup
	stripe   uint32
	keySpace [512]byte
}

func (c *Cache) newLookup() *pooledLookup {
	q := c.lookups.Get().(*pooledLookup)
	q.cache, q.keyText = c, q.keySpace[:0]
	return q
}

// finish reports on the request r, and recycles q.
func (q *pooledLookup) finish(r *http.Request) {
	q.answer.turn.Done(errOriginFailed) // in case of a panic: only the first call counts
	c, report := q.cache, q.answer.Report
	if q.reserved > 0 {
		c.contentBytes.Add(-q.reserved)
	}
	q.lookup = lookup{}
	c.lookups.Put(q)
	if c.options.OnRequest != nil {
		c.options.OnRequest(r, report)
	}
}

// resolve sets q's answer to r. outer is the header that outer middleware has written.
func (q *pooledLookup) resolve(r *http.Request, outer http.Header) {
	a := &q.answer
	if why := q.prepare(r, outer); why != "" {
		a.Outcome, a.Reason = OutcomeBypass, why
	} else {
		for again := true; again; {
			again = q.step()
		}
		a.checkStream(r)
		if a.response == nil && q.wishes != nil && q.wishes.OnlyIfCached {
			a.fail(notCached, reasonOnlyIfCached)
		}
	}
	if a.Reason == rfc.RefusedCredentials {
		a.Credential = q.traits.credential.String()
	}
	if a.isPass() {
		q.admit()
	}
	q.count()
}

// setKey makes the key of what has been appended to keyText. A hit thus allocates no
// key. Earlier keys stay intact, since keyText only grows.
func (q *lookup) setKey(extended []byte) {
	added := extended[len(q.keyText):]
	q.keyText, q.key.text = extended, unsafe.String(&added[0], len(added))
}

// step looks at the current key, and sets the answer unless it must look again.
func (q *lookup) step() (again bool) {
	s, info, ok := q.cache.engine.Hit(q.key.text)
	switch {
	case !ok:
	case s.index != nil:
		return q.descend(s.index)
	case q.traits.implied != nil && !q.key.covers(q.traits.implied):
		return q.descendImplied()
	case s.reuse.Allow(q.traits.who) && !q.rejects(s, info):
		q.answerShared(s, info)
		return false
	}
	return q.miss()
}

// miss is step when the answer may take a load, or set off a refresh.
func (q *lookup) miss() (again bool) {
	c, now := q.cache, q.cache.now()
	id := c.marks.id(q.key.text, q.traits.who)
	m := c.marks.find(id, now)
	if m.passes() && c.loads.Core.Peek(q.key.text) == nil {
		if q.waits > 0 || !c.marks.startProbe(id, m, now) {
			return q.pass(m.reason())
		}
		defer c.marks.endProbe(id, m)
	}

	got := q.await(false)
	if s := got.shared; got.own == nil && s != nil && q.suits(s) && q.rejects(s, got.info) {
		got = q.await(true)
	}
	s := got.shared
	switch {
	case got.own != nil:
		q.answerOwn(got.own, got.forced)
	case got.joined != nil:
		q.answer.body = got.joined
		q.answerShared(s, got.info)
	case got.unasked && q.mayLoad() && q.unasked < maxUnasked:
		q.unasked++
		return true
	case got.err != nil:
		return q.afterError(got.err, got.why)
	case s == nil:
		return q.waitAgain(got.why)
	case s.index != nil:
		return q.descend(s.index)
	case !q.key.covers(q.traits.implied):
		return q.descendImplied()
	case !s.reuse.Allow(q.traits.who):
		return q.pass(rfc.RefusedCredentials)
	case !got.info.Stale && !s.reuse.Reusable():
		return q.pass(rfc.RefusedNoCache)
	case !got.info.Stale && s.outlived(s.age+got.info.Age) && !q.retried:
		// The load outlasted its own response, which may have expired before this request
		// was sent. The next load begins later, and so is good enough however long it takes.
		q.retried = true
		return true
	default:
		q.answerShared(s, got.info)
		if got.fellBack {
			q.answer.fwd, q.answer.Reason = reasonStale, reasonStaleIfError
			q.answer.OriginStatus, q.answer.OriginTime = got.failedStatus, got.failedAfter
		}
	}
	return false
}

// afterError goes on after a wait that ended in an error, with no stale response.
func (q *lookup) afterError(err error, why Reason) (again bool) {
	a := &q.answer
	switch left := q.request.Context().Err(); {
	case left != nil:
		a.err, a.fwd, a.Outcome, a.Reason = left, q.missKind(), OutcomeError, reasonClientLeft
	case errors.Is(err, xfetch.ErrOverloaded):
		a.fail(overloaded, reasonOverloaded)
	case isUnreachable(err):
		a.err, a.fwd, a.Outcome, a.Reason = err, q.missKind(), OutcomeError, reasonOriginError
	case errors.Is(err, xfetch.ErrClosed):
		return q.pass(reasonClosed)
	case errors.Is(err, errWaitedTooLong):
		return q.pass(reasonTimeout)
	default:
		return q.waitAgain(why)
	}
	return false
}

// waitAgain goes on after a load that had nothing for this request.
func (q *lookup) waitAgain(why Reason) (again bool) {
	if !q.mayLoad() {
		return q.pass(reasonRequestNoStore)
	}
	if why == reasonPartial && !q.retried {
		q.retried = true // that load only found out that the next is worth waiting for
		return true
	}
	q.waits++
	return q.waits < maxWaits || q.pass(why)
}

// pass leaves the request to the origin.
func (q *lookup) pass(why Reason) (again bool) {
	q.answer.fwd, q.answer.Outcome, q.answer.Reason = q.missKind(), OutcomePass, why
	return false
}

func (q *lookup) missKind() Reason {
	if q.key.depth > 0 {
		return reasonVaryMiss
	}
	return reasonURIMiss
}

// descend moves to the variant of ix that the request selects.
func (q *lookup) descend(ix *index) (again bool) {
	k := &q.key
	k.withoutAnalytics = k.withoutAnalytics || q.traits.analytics && slices.Contains(ix.Fields, "Cookie")
	q.setKey(ix.appendVariant(q.keyText, q.request, k.withoutAnalytics))
	if k.depth++; k.covered != nil {
		k.covered = slices.Concat(k.covered, ix.Fields)
	} else {
		k.covered = ix.Fields
	}
	return k.depth <= maxVaryDepth || q.pass(rfc.RefusedVary)
}

// descendImplied moves past a response that was made for a request without this
// one's implied fields, as if an index stood in its place.
func (q *lookup) descendImplied() (again bool) {
	return q.descend(&index{Fields: q.traits.implied, Generation: q.key.text})
}

// suits reports whether s is a response that this request could be given.
func (q *lookup) suits(s *response) bool { return q.traits.suit(s, &q.key) }

func (t *traits) suit(s *response, k *key) bool {
	return s.index == nil && s.reuse.Allow(t.who) && k.covers(t.implied)
}

// mayLoad is false if the response to this request must not be stored, or fetched.
func (q *lookup) mayLoad() bool {
	return q.wishes == nil || !q.wishes.NoStore && !q.wishes.OnlyIfCached
}

// rejects reports whether the request asks for something fresher than s, and may.
func (q *lookup) rejects(s *response, info xfetch.Info) bool {
	w := q.wishes
	if w == nil || !q.cache.options.ClientRevalidation {
		return false
	}
	age := s.age + info.Age
	return w.NoCache ||
		w.MaxAge.Present && (age >= w.MaxAge.Value || info.Stale) ||
		w.MinFresh.Present && s.reuse.Lifetime-age < w.MinFresh.Value
}
