package sched

import (
	"slices"
	"time"

	"github.com/xfetch/xfetch/clock"
)

// maxPassedBy is how many loads in a row a limited class may lose while later loads of
// others are answered. It is then slow for a reason of its own, and is let go.
const maxPassedBy = 3

// Congestion describes an origin whose loads are limited.
type Congestion struct {
	Origin string
	Class  string // the busiest of the limited classes, when congestion began
	Limit  int    // on the running loads of those classes
	Queued int
}

func (o *origin) congestion() Congestion {
	return Congestion{Origin: o.name, Class: o.limiter.class, Limit: o.limiter.limit, Queued: o.count[queued]}
}

// noteAnswer takes in a load that the origin has answered, in time or not.
func (s *Scheduler) noteAnswer(t *Ticket, now clock.Instant) {
	c, o := t.class, t.class.origin
	took, inTime, overtaken := now.Sub(t.began), t.inTime(), t.began < c.front
	if !c.pace.slowed(took) {
		c.quickAt = now
	} else if o.climb.noteAnswer(took, overtaken, now); inTime {
		o.leaving.note(false)
	}
	if inTime {
		c.leaving.note(false)
		c.lastTook, c.passedBy = took, 0
	}
	if !overtaken {
		c.front = t.began
		s.noteDelay(c, delay{age: took, at: now})
	}
	if c.limited {
		c.pace.silentSince, o.pace.silentSince = now, now
		return
	}
	mayRise := !inTime || o.overdueAt == 0 || now.Sub(o.overdueAt) > minOverdue
	c.pace.noteAnswer(t.inClass, took, inTime, mayRise, now)
	o.pace.noteAnswer(t.inOrigin, took, inTime, mayRise, now)
}

// noteLeaving takes in a running load that has lost its callers, after they waited so long.
func (s *Scheduler) noteLeaving(t *Ticket, waited time.Duration, now clock.Instant) {
	c, o := t.class, t.class.origin
	if c.leaving == 0 {
		c.leavingSince = now
	}
	c.leaving.note(true)
	o.leaving.note(true)
	s.noteDelay(c, delay{age: now.Sub(t.began), at: now, lost: true, surged: t.inClass <= memory || t.inClassSurge(now)})
	if l := o.limiter; t.testsLimit() && now.Sub(t.began) > waited/2 { // or it lost its time in our own queue
		l.round.lost++
		if l.working && t.began < l.front && t.began >= c.front {
			c.passedBy++
		}
		if c.passedBy == maxPassedBy {
			c.passedBy++
			c.limited = false
			l.running -= c.wanted
		}
	}
	if c.limited && c.losesCallers() {
		c.queue.lostUntil = now.Add(lately)
	}
	if o.limiter != nil || o.exempt || s.cfg.DisableAdaptiveLimit || o.leaving < memory && (c.leaving < memory/4 || !c.losesCallers()) {
		return
	}
	switch {
	case t.began >= c.front && (c.delay.surged || c.slowedDown()) && o.climb.explains(waited, now):
		s.beginCongestion(o, &limiter{patience: waited, capacity: o.climb.capacity(), climbed: true, steep: o.climb.steep()}, now)
	case c.isSwamped(t, waited, now):
		s.beginCongestion(o, &limiter{patience: waited, capacity: float64(o.count[running]) / (4 * waited).Seconds()}, now)
	}
}

// isSwamped reports whether a class that was quick has ceased to be, just as a surge came.
// That finds an origin which shows no climb, because it serves its queue at random or
// shares its time among all. Without the surge, it could as well have stalled.
func (c *class) isSwamped(t *Ticket, waited time.Duration, now clock.Instant) bool {
	return t.queuedAt == 0 && c.leaving > 1 && now.Sub(c.leavingSince) < 2*waited &&
		c.pace.usual > 0 && c.pace.usual < waited/2 && now.Sub(c.quickAt) > waited*3/4 &&
		t.inSurge(now)
}

// delay is the age at which a load lost its callers, or was answered and not overtaken.
type delay struct {
	age    time.Duration
	at     clock.Instant
	lost   bool
	surged bool // its class is new, or has more loads than it had
}

func (s *Scheduler) noteDelay(c *class, d delay) {
	c.delay = d
	if l := c.origin.limiter; l != nil && !l.working && !c.limited && c.heldUp(l, d.at) {
		s.limit(c, d.at)
	}
}

// heldUp reports whether the class's loads wait in the origin's queue. Either it has begun
// to lose its callers, or its loads have slowed by about the queue's time. The second
// counts only if that has grown fast, or it may be an origin that slows down for all.
func (c *class) heldUp(l *limiter, now clock.Instant) bool {
	switch d := c.delay; {
	case now.Sub(d.at) > l.patience || d.age < l.patience/2 || d.age > 2*max(l.patience, c.origin.climb.level()):
		return false
	case d.lost:
		return c.losesCallers() && (d.surged || c.passedBy > 0 || l.climbed && c.slowedDown()) && l.began.Sub(c.leavingSince) < 4*l.patience
	default:
		return l.steep && d.age >= 2*c.pace.usual && c.pace.slowing >= memory/4
	}
}

func (c *class) slowedDown() bool { return int(c.pace.slowing) > min(memory-1, c.wanted/8) }

// losesCallers asks for less of a class with few loads, which has little to lose by a limit.
func (c *class) losesCallers() bool { return int(c.leaving) > min(memory-1, c.wanted/4) }

func (s *Scheduler) beginCongestion(o *origin, l *limiter, now clock.Instant) {
	l.began, l.lastQueued, l.round.began, l.provenBy = now, now, now, now.Add(3*l.patience)
	o.limiter = l
	var busiest *class
	for c := range o.eachClass {
		if c.heldUp(l, now) {
			if s.limit(c, now); busiest == nil || c.count[running] > busiest.count[running] {
				busiest = c
			}
		}
	}
	if busiest == nil {
		o.limiter = nil
		return
	}
	usual := min(busiest.pace.usual, l.patience/4)
	if !l.climbed { // the class's own may be that of the overload
		usual = min(usual, o.pace.usual)
	}
	l.class, l.limit = busiest.name, max(minLimit, int(l.capacity*usual.Seconds()))
	s.congested = append(s.congested, o)
	s.announce(o, true)
}

// limit subjects a class to its origin's limit. The origin may yet work through every call
// that it has been sent, so the limit is given twice the time for that to prove itself.
func (s *Scheduler) limit(c *class, now clock.Instant) {
	l := c.origin.limiter
	c.limited = true
	l.running += c.wanted
	backlog := scale(time.Second, float64(c.count[running])/l.capacity)
	l.provenBy = min(l.provenBy.Add(2*backlog), now.Add(3*l.patience+s.cfg.Timeout))
	s.cancelAbandoned(&c.spared, clock.Never)
	s.cancelAbandoned(&c.abandoned, clock.Never)
}

func (s *Scheduler) updateLimit(o *origin, now clock.Instant) {
	if o.limiter.update(o.count[queued] > 0, now) {
		return
	}
	s.announce(o, false)
	for c := range o.eachClass {
		c.limited, c.passedBy = false, 0
	}
	o.limiter, o.climb = nil, climb{}
	s.congested = slices.DeleteFunc(s.congested, func(other *origin) bool { return other == o })
}

func (s *Scheduler) announce(o *origin, congested bool) {
	if s.cfg.OnCongestion != nil {
		which := o.congestion()
		s.orders = append(s.orders, func() { s.cfg.OnCongestion(which, congested) })
	}
}
