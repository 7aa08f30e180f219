package sched

import (
	"math"
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// minLimit is a number of calls that any origin is taken to bear.
	minLimit = 4
	// calmAfter is how long no load must have queued for congestion to be over.
	calmAfter = 2 * time.Second
	// maxPassedBy is how many loads in a row a limited class may lose while later loads of
	// others are answered. It is then slow for a reason of its own, and is let go.
	maxPassedBy = 3
)

// limiter is the limit of an origin, for as long as it is congested. It works in rounds.
// By Little's law, an origin that answers so many loads a second takes the time that is
// aimed at if it is given that number times the aim. If it has room for more, its loads
// are quicker than the aim, and the same product raises the limit.
//
// Only loads that a caller waits for count, and only answers that reach one. So it makes
// no difference to the limiter whether a cancelled call ends or goes on.
type limiter struct {
	limit   int
	running int    // the wanted loads of the limited classes
	class   string // the busiest of them, when congestion began

	// These are what the evidence showed.
	began          clock.Instant
	patience       time.Duration // of the callers who left
	capacity       float64
	climbed, steep bool

	base       time.Duration // the least load time of any round; 0 until one has been answered
	working    bool          // most loads of the last round were answered
	front      clock.Instant // when the latest load to be answered had begun
	provenBy   clock.Instant // the limit is lifted unless a round succeeds by then
	lastQueued clock.Instant
	round      round
}

type round struct {
	began          clock.Instant
	answered, lost int
	took           time.Duration // the sum over those answered
	heldBack       bool
}

// aim is a load time that keeps a short queue at the origin, so that it is never idle,
// and leaves callers most of their patience.
func (l *limiter) aim() time.Duration {
	needed := min(l.base+l.base/2, (l.base+l.patience)/2)
	return min(3*l.base, max(l.patience/4, needed))
}

func (l *limiter) noteAnswer(began, now clock.Instant) {
	l.front = max(l.front, began)
	l.round.answered++
	l.round.took += now.Sub(began)
}

func (l *limiter) noteLoss(t *Ticket) {
	l.round.lost++
	if c := t.class; l.working && t.began < l.front && t.began >= c.front {
		if c.passedBy++; c.passedBy == maxPassedBy {
			c.limited = false
			l.running -= c.wanted
		}
	}
}

// update ends a round if it is time, and reports whether the limit is still of use.
func (l *limiter) update(heldBack bool, now clock.Instant) bool {
	r := &l.round
	if heldBack {
		l.lastQueued, r.heldBack = now, true
	}
	lasted := now.Sub(r.began)
	if lasted > l.patience/2 && r.answered+r.lost >= l.limit {
		l.endRound(lasted, now)
	}
	return now < l.provenBy && now.Sub(l.lastQueued) < calmAfter
}

func (l *limiter) endRound(lasted time.Duration, now clock.Instant) {
	r := l.round
	l.round = round{began: now}
	if l.working = r.answered > r.lost; !l.working {
		if l.base > 0 { // or the origin is still working off what it was sent before
			l.limit = minLimit
		}
		return
	}
	l.provenBy = now.Add(3 * l.patience)
	// At the least limit, the time is the origin's own, even if it has become slower.
	took := max(r.took/time.Duration(r.answered), 1)
	if l.base == 0 || took < l.base || l.limit == minLimit {
		l.base = took
	}
	if l.base >= l.patience { // those who are answered wait longer than those who left
		l.patience = 2 * l.base
	}
	if r.heldBack {
		rate := float64(r.answered) / float64(lasted)
		if took < l.aim() {
			rate = float64(l.limit) / float64(took)
		}
		l.limit = max(minLimit, int(math.Round(rate*float64(l.aim()))))
	}
}
