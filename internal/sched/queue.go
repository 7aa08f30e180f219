package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// lately is how long a queue remembers that it lost a caller.
	lately = 10 * time.Second
	// tick is how often queues and limits are looked at when nothing else happens. It
	// is also the least wait that is shed, or a few impatient callers could have all shed.
	tick = 50 * time.Millisecond
)

// queue holds the loads of a class that wait for a turn.
type queue struct {
	hurried list
	patient list // never shed, because their callers are known to wait

	// These are of the callers who have left from its front.
	patience  time.Duration
	since     clock.Instant // they have done so, with nobody waiting much longer
	typical   bool          // for long enough to show that all do
	lostUntil clock.Instant // they have done so lately
}

// newestFirst holds while callers are leaving. The oldest in the queue is then the
// likeliest to be left, and serving in order would answer nobody in time.
func (c *class) newestFirst(now clock.Instant) bool { return now < c.queue.lostUntil }

// noteLeaving learns how long callers wait. One who leaves early says nothing of the rest.
func (q *queue) noteLeaving(t *Ticket, waited time.Duration, now clock.Instant) {
	if !q.hurried.has(t) && (!t.running || t.queuedAt == 0 || t.began.Sub(t.queuedAt) < waited/2) {
		return
	}
	for old := q.hurried.oldest; old != nil && old.outwaits(waited, now); old = q.hurried.oldest {
		old.linkTo(&q.patient)
	}
	if now >= q.lostUntil || q.since == 0 {
		q.since = now
	}
	if old := q.hurried.oldest; old == nil || now.Sub(old.queuedAt) <= waited+waited/4 {
		q.patience, q.typical, q.lostUntil = waited, now.Sub(q.since) > waited/2, now.Add(lately)
	} else if waited >= q.patience/2 {
		q.typical, q.since = false, 0
	}
}

// next returns the load whose turn it is. There must be one.
func (c *class) next(now clock.Instant) *Ticket {
	q := &c.queue
	if c.newestFirst(now) {
		return cmp.Or(q.hurried.newest, q.patient.newest)
	}
	return cmp.Or(q.patient.oldest, q.hurried.oldest)
}

func (s *Scheduler) enqueue(t *Ticket, now clock.Instant) {
	c, o := t.class, t.class.origin
	t.queuedAt = now
	t.linkTo(&c.queue.hurried)
	if !slices.Contains(o.waiting, c) {
		if o.waiting = append(o.waiting, c); len(o.waiting) == 1 {
			s.waiting = append(s.waiting, o)
		}
	}
}

// AnyQueued reports whether Joined has anything to do. It takes no lock.
func (s *Scheduler) AnyQueued() bool { return s.anyQueued.Load() }

// Joined says that another caller waits for the load. Where the newest goes first,
// that makes it the newest: a hot key would otherwise sink behind cold ones.
func (s *Scheduler) Joined(t *Ticket, now clock.Instant) {
	s.mu.Lock()
	defer s.unlock(t, now)
	if t.isQueued() && t.class.newestFirst(now) {
		s.enqueue(t, now)
	}
}

// serve gives turns to the queued loads of some origins, while there is room. Each goes to
// the origin, and then the class, that has the fewest loads running. Classes that have not
// surged come first, or a flood over many routes would leave each of the others one share.
func (s *Scheduler) serve(origins []*origin, now clock.Instant) {
	for {
		var best *class
		for _, o := range origins {
			for _, c := range o.waiting {
				if c.count[queued] > 0 && s.hasRoom(c, now) && (best == nil || c.goesBefore(best, now)) {
					best = c
				}
			}
		}
		if best == nil {
			return
		}
		if t := best.next(now); t.due <= now {
			s.stop(t, Starved)
		} else {
			s.begin(t, now)
			s.orders = append(s.orders, t.Work.Start)
		}
	}
}

func (c *class) goesBefore(other *class, now clock.Instant) bool {
	switch mine, theirs := c.origin.count[running], other.origin.count[running]; {
	case mine != theirs:
		return mine < theirs
	case c.surged != other.surged:
		return other.surged
	case c.wanted != other.wanted:
		return c.wanted < other.wanted
	case c.newestFirst(now) || other.newestFirst(now):
		return c.next(now).queuedAt > other.next(now).queuedAt
	}
	return c.next(now).queuedAt < other.next(now).queuedAt
}

// shed refuses the loads that have used up half of their callers' patience, so that
// those still have time to do something else. It waits until callers are seen to leave.
//
// A caller who is shed cannot show how long it would have waited. So the oldest load is
// kept: either its caller leaves too, or today's callers are more patient, and shedding ends.
func (s *Scheduler) shed(c *class, now clock.Instant) {
	q := &c.queue
	if now >= q.lostUntil || !q.typical {
		return
	}
	var next *Ticket
	for t := q.hurried.oldest; t != nil && now.Sub(t.queuedAt) > max(q.patience/2, tick); t = next {
		switch next = t.links[byNeed].next; {
		case t.outwaits(q.patience, now):
			t.linkTo(&q.patient)
		case t != q.hurried.oldest:
			s.stop(t, Shed)
		case now.Sub(t.queuedAt) > 2*q.patience:
			q.lostUntil = now
			return
		}
	}
}

// onTick does what is due by time alone, and forgets the queues that have emptied.
func (s *Scheduler) onTick() {
	now := s.cfg.Watch.Now()
	s.mu.Lock()
	defer s.unlock(nil, now)
	s.ticker = nil
	for _, o := range slices.Clone(s.congested) {
		s.updateLimit(o, now)
	}
	s.serve(s.waiting, now)
	s.waiting = slices.DeleteFunc(s.waiting, func(o *origin) bool {
		o.waiting = slices.DeleteFunc(o.waiting, func(c *class) bool {
			s.shed(c, now)
			return c.count[queued] == 0
		})
		return len(o.waiting) == 0
	})
}
