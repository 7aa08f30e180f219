package sched

import (
	"cmp"
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// maxAbandoned is how many loads of a class go on after their callers have left.
	maxAbandoned = 2048
	// maxSpared is how many of those go on even if they are overdue, so that a slow key
	// is still stored, and a class that has become slower is found to be.
	maxSpared = 4
	// overdueFactor times the usual time makes a load overdue.
	overdueFactor = 4
	// minOverdue is the least time in which a load that was left early becomes overdue.
	minOverdue = time.Second
)

// Abandoned says that the load's last caller has left, after waiting for so long.
func (s *Scheduler) Abandoned(t *Ticket, waited time.Duration, now clock.Instant) {
	s.mu.Lock()
	defer s.unlock(t, now)
	if !s.open.has(t) || t.Work.Awaited() {
		return
	}
	s.noteLeft(t, waited, now)
	switch {
	case t.isQueued():
		s.stop(t, Unwanted)
	case t.links[byNeed].in == nil:
		s.abandon(t, now)
	}
}

func (s *Scheduler) noteLeft(t *Ticket, waited time.Duration, now clock.Instant) {
	if t.left {
		return
	}
	t.left = true
	t.class.queue.noteLeaving(t, waited, now)
	if t.running {
		s.noteLeaving(t, waited, now)
	}
}

// abandon lets a load go on to fill the cache, unless that may cost a caller an answer.
func (s *Scheduler) abandon(t *Ticket, now clock.Instant) {
	c, age := t.class, now.Sub(t.began)
	overdue := cmp.Or(c.origin.pace.overdueAfter(now), c.pace.overdueAfter(now))
	switch {
	case c.limited || c.hasItsShare(abandoned, maxAbandoned):
		s.stop(t, Unwanted)
	case c.count[spared]+c.origin.count[spared] < 2*maxSpared:
		t.linkTo(&c.spared)
	case t.running && (overdue > 0 && age > overdue || c.lastTook > age/8 && t.inSurge(now)):
		c.origin.overdueAt = now
		s.stop(t, Unwanted)
	default:
		t.linkTo(&c.abandoned)
	}
	if overdue > 0 {
		s.cancelAbandoned(&c.abandoned, now.Add(-max(overdue, minOverdue)))
	}
}

// overdueAfter is zero while loads are answered as usual. Otherwise abandoned ones may
// be filling a queue, from which with no cache their callers would have taken them.
func (p *pace) overdueAfter(now clock.Instant) time.Duration {
	overdue := max(overdueFactor*p.usual, tick)
	if p.usual > 0 && (p.slowing >= memory/2 || now.Sub(p.silentSince) > max(overdue, minOverdue)) {
		return overdue
	}
	return 0
}

// cancelAbandoned stops the loads of a list that began before a time.
func (s *Scheduler) cancelAbandoned(l *list, before clock.Instant) {
	for t := l.oldest; t != nil && t.began < before; t = l.oldest {
		if t.Work.Awaited() {
			t.unlinkNeed() // another caller has come
		} else {
			s.stop(t, Unwanted)
		}
	}
}
