package core

import (
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
)

// Outcome is how a load ended.
// Its small fields stand together, since each miss allocates one.
type Outcome[V any] struct {
	Value V
	Err   error
	Took  time.Duration // the loader's own time: delta

	Expiry clock.Instant // if OwnExpiry; otherwise the TTL applies
	Weight int64
	Tags   []string // the core keeps the slice
	entry.Windows

	OwnExpiry   bool
	FixedExpiry bool // Expiry holds the TTL, which has been drawn already
	NoStore     bool
	Skipped     bool  // Err is no fault of the key or the origin, and the load does not count
	Private     bool  // Value or Err is only for the reader that began the load
	Why         uint8 // the loader's own code for why it has nothing to share, or 0
	// WrapsNotFound is set by the driver, because errors.Is may call a user's methods.
	WrapsNotFound bool
	// Throttled says that the origin refused the call for its rate, though Err may be private.
	Throttled bool

	Remote  bool          // the value came from the shared tier and not the origin
	Version uint32        // see entry.Extra
	Name    uint64        // see entry.Extra
	Age     time.Duration // how long before now it was loaded
	RetryAt clock.Instant // with ErrFleetBackoff
}

// NotFound reports whether Err says that the key has no value.
func (o *Outcome[V]) NotFound() bool {
	return o.WrapsNotFound || o.Err == ErrNotFound //nolint:errorlint // see WrapsNotFound
}

// Failed reports whether Err is a failure of the origin, and not an answer.
func (o *Outcome[V]) Failed() bool { return o.Err != nil && !o.NotFound() && !o.Private && !o.Skipped }

// Finish ends a load and releases its readers. Only the first call for a flight
// counts, so a result that comes after a timeout is dropped. It reports whether
// the load ended in a failure that no reader will see, which the driver should log.
func (c *Core[K, V]) Finish(f *Flight[K, V], out *Outcome[V], now clock.Instant) (unseen bool) {
	notFound := out.NotFound()
	r := result[K, V]{err: out.Err, private: out.Private, why: out.Why, remote: out.Remote, took: out.Took, loaded: !out.Remote && !out.Skipped}
	r.failed = out.Failed() && !c.Closed()
	r.unwanted = out.Err == ErrUnwanted //nolint:errorlint // it is never wrapped
	r.shed = out.Skipped && !r.unwanted && !out.Private
	if out.Err == nil || notFound {
		r.entry = c.newEntry(f.Key, out, notFound, now)
	}

	h := c.lock(f.Key, f.hash)
	if f.finished() {
		h.Unlock()
		return false
	}
	r.firstDrop = f.firstDropOf(out.Tags)
	f.result, f.tagDrops = r, nil
	if r.loaded {
		h.tally.countLoad(out.Took, r.failed)
	}
	c.recordLoad(f, out)
	toReplace, laterReloads := h.endReload(f)
	switch {
	case h.flights[f.Key] == f:
		h.unlist(f.Key)
		c.apply(h, f, out, now)
	case r.entry != nil && toReplace != nil && h.present == toReplace:
		// Only a later reload can have superseded it, and that one may yet fail. The
		// old value must not outlive a reload that succeeded.
		c.apply(h, f, out, now)
		for i, later := range laterReloads {
			if later.toReplace == toReplace { // nor must this value outlive a later one
				laterReloads[i].toReplace = c.table.Get(f.Key)
			}
		}
	}
	unseen = r.failed && (!f.Awaited() || f.Cause != Reload && f.Cause != Outdated && c.standsIn(h.present, now))
	f.waiters.Store(0)
	h.TakeRemoved(c.removals.ByLoad)
	h.Unlock()
	f.Ticket.Store(nil)
	close(f.Done)
	return unseen
}

// apply records the outcome of a current flight.
func (c *Core[K, V]) apply(h held[K, V], f *Flight[K, V], out *Outcome[V], now clock.Instant) {
	e := f.result.entry
	if e != nil {
		c.retries.noteAnswer(f.target(), h.failures.forget(f.Key), now)
	}
	if e != nil && !out.Private {
		h.restores.exclude(f.Key) // the origin's answer is newer, even if it is not kept
	}
	switch {
	case c.Closed():
	case out.Private:
		// After a private error another reader may do better. After a private value
		// the old one stays suspended: another refresh would be as useless.
		if out.Err != nil && h.present != nil {
			c.rule.Retry(&h.present.Life)
		}
	case f.result.failed || out.Skipped:
		if f.result.failed {
			c.noteFailure(&h, f, out, now)
		}
		if out.Remote {
			h.tally.count(Backoffs)
		}
		if h.present != nil {
			c.rule.Resume(&h.present.Life)
		}
	case out.NoStore || f.result.firstDrop != 0 || !worthStoring(e, out, now):
		// The origin has a newer answer, so the old one must not be served again.
		h.Remove(h.present)
		if f.Cause == Early && f.Old != nil {
			c.rule.ChargeFutile(&f.Old.Life, now)
		}
	default:
		c.obeyTTL(e, out)
		stalled := f.Cause == Early && (out.OwnExpiry || c.cfg.ValuesExpire) && f.Old != nil &&
			e.Expiry.Sub(f.Old.Expiry) < e.Expiry.Sub(now)/2
		birth := entry.Birth{Loaded: !out.Remote || out.Took > 0, Took: out.Took, Early: f.Cause == Early, Stalled: stalled}
		c.storeLoaded(h, e, f.Cause, birth, now)
	}
}

// worthStoring is false for a value that is born expired, unless its loader
// asked for a time past expiry.
func worthStoring[K comparable, V any](e *entry.Entry[K, V], out *Outcome[V], now clock.Instant) bool {
	return e.Live(now) || !e.NotFound() && now < e.Expiry.Add(longest(out.Windows))
}
