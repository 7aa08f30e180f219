package entry

import (
	"math"
	"time"

	"github.com/xfetch/xfetch/clock"
)

// Under Adaptive a read books its value's refresh, which then starts at the last safe
// moment, whether or not another read comes. This file decides which values are worth a
// booking, and lead.go when that moment is.
//
// The rule learns from a sample of the reads, which it calls visits. After a visit, the
// key's reads stay on the fast path until a checkpoint, about a sixteenth of a life later.
// The first read after that is the next visit, and the time from the checkpoint to it is a
// silence. To count every read would cost each hit a write, and would take a burst for a busy key.
const (
	// visitsPerLife is how many reads of a busy key leave the fast path.
	visitsPerLife = 16
	// A key is polled if a silence is within steadyPoll of its mean, and below longestPoll.
	// Both are shares of a life.
	steadyPoll, longestPoll = 1.0 / 64, 0.5
	// stopMargin is the share of a life for which even the busiest key may pause, and stay booked.
	stopMargin = 0.125
)

// Key is where the rule counts the visits of an entry's key.
type Key struct {
	Visits *Visits
	Hash   uint64
	Limit  int // on the records of Visits
}

// CountMiss counts the read that l was loaded for, because it found no live value.
func (r *Rule) CountMiss(l *Life, key Key, now clock.Instant) {
	if r.Mode == Adaptive {
		key.Visits.add(key.Hash, l.span(), now, key.Limit)
		r.budget.misses.Add(1)
	}
}

// AwaitsVisit reports whether a read that is not settled must call [Rule.Visit].
func (l *Life) AwaitsVisit() bool { return plan(l.plan.Load()).lead() >= unplanned }

// Visit learns from a read of a live value, and reports whether the read should book
// a refresh. It does nothing if another read has just made the visit.
func (r *Rule) Visit(l *Life, key Key, now clock.Instant) (book bool) {
	if l.Settled(now) || !l.AwaitsVisit() {
		return false
	}
	h, span := l.history(), l.span()
	if r.Mode != Adaptive { // it only wanted to know that a refreshed value was read
		h.unread = false
		l.remember(h)
		r.Resume(l)
		return false
	}
	var visits float64
	if plan(l.plan.Load()).lead() == checkpoint {
		visits = key.Visits.add(key.Hash, span, now, key.Limit)
		if !h.unread {
			h.addSilence(max(0, l.silenceSoFar(now)))
		}
	} else {
		visits = key.Visits.perLife(key.Hash, span, now)
	}
	if h.unread {
		h.unread = false
		r.refundRead(l, h, now)
	}
	l.remember(h)

	next, worth := r.nextPlan(l, float64(l.Expiry.Sub(now))), r.affords(h, visits, span, now)
	if next.lead() != checkpoint && !worth && r.rationsReads() {
		next = noRefresh
	}
	l.plan.Store(uint32(next))
	return worth && h.booking == 0
}

func (h *history) addSilence(silence float64) {
	h.polled = h.silences > 0 && math.Abs(silence-h.silence) < steadyPoll && silence < longestPoll
	h.silences = min(h.silences+1, maxSilences)
	h.silence += (silence - h.silence) / float64(h.silences)
}

// busy reports whether the key is read more than visitsPerLife times a life.
func (h *history) busy() bool { return h.silences > 0 && h.silence < 1.0/visitsPerLife }

// regular reports whether the key's next read is all but certain.
func (h *history) regular() bool { return h.busy() || h.polled }

// silenceSoFar returns the share of a life for which the key has gone unread since its checkpoint.
func (l *Life) silenceSoFar(now clock.Instant) float64 {
	p := plan(l.plan.Load())
	if p.lead() != checkpoint {
		return 0
	}
	return (float64(p.reach()) - float64(l.Expiry.Sub(now))) / l.span()
}

// nextPlan sets the next checkpoint, until reads come within reach of the random term.
func (r *Rule) nextPlan(l *Life, left float64) plan {
	pause := l.span() / visitsPerLife
	if h := l.history(); h.busy() {
		// A fixed pause could fall into step with a quick poller, and hide its silences.
		pause *= 0.5 + r.Random()
	}
	if l.resting(left - pause) {
		return newPlan(left-pause, checkpoint)
	}
	p := r.planWithLead(l, r.lead(l))
	if reach := float64(p.reach()); left > reach {
		return newPlan(max(left-pause, reach), checkpoint)
	}
	return p
}

// Confirm reports whether a booked refresh is still worth a load, now that it is due.
func (r *Rule) Confirm(l *Life, key Key, now clock.Instant) bool {
	h, span := l.history(), l.span()
	// A busy key's reads have stopped once this silence outlasts all the sampled ones together.
	// So a key that was read only briefly, such as a token, is given up soonest.
	if h.busy() && l.silenceSoFar(now) > stopMargin+float64(h.silences)*h.silence {
		return false
	}
	return r.affords(h, key.Visits.perLife(key.Hash, span, now), span, now)
}

// Renewable reports whether the booking that refreshes l should pass to the next value, in
// case that is never read. Only a quiet key can go a life without a read and still be worth
// it. It passes on once, so refreshes stop within two lives of the last read.
func (r *Rule) Renewable(l *Life, key Key, now clock.Instant) bool {
	const leastVisits = 0.5 // a life
	h := l.history()
	return !h.unread && !h.busy() && key.Visits.perLife(key.Hash, l.span(), now) >= leastVisits
}

// Unread reports whether the value came from a refresh, and has not been read since.
func (l *Life) Unread() bool { return l.past.Load()&unreadBit != 0 }

// ReadRate estimates how many times a second the key is read, for a report. A burst counts as one read.
func (r *Rule) ReadRate(l *Life, key Key, now clock.Instant) float64 {
	perLife := key.Visits.perLife(key.Hash, l.span(), now)
	// Silences tell sooner than visits do, but those near a life in length are cut short by its end.
	const leastSilences, longestSilence = 4, 0.25
	if h := l.history(); h.silences >= leastSilences && h.silence < longestSilence {
		n := float64(h.silences)
		perLife = n / (n*h.silence + max(h.silence, l.silenceSoFar(now))) // the present silence is one more, unfinished
	} else { // reads in the pause after a visit were not counted
		perLife /= max(0.5, 1-perLife/visitsPerLife)
	}
	return perLife / l.span() * float64(time.Second)
}
