package sched

import (
	"time"

	"github.com/xfetch/xfetch/clock"
)

// noteAnswer takes in a load that the origin has answered, in time or not.
func (s *Scheduler) noteAnswer(t *Ticket, now clock.Instant) {
	c, o := t.class, t.class.origin
	took, inTime, overtaken := now.Sub(t.began), t.inTime(), t.began < c.front
	slowed := c.pace.slowed(took)
	if !slowed {
		c.pace.quickAt, o.pace.quickAt = now, now
	} else if o.climb.noteAnswer(took, overtaken, now); inTime {
		o.leaving.note(false)
	}
	if inTime {
		c.leaving.note(false)
		c.lastTook, c.passedBy = took, 0
	}
	if !overtaken {
		c.front = t.began
		s.noteDelay(c, delay{age: took, surged: t.inClassSurge(now)}, now)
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
	s.noteDelay(c, delay{age: now.Sub(t.began), lost: true, surged: t.inClassSurge(now)}, now)
	if t.testsLimit() {
		o.limiter.noteLoss(t)
	}
	if c.limited && c.losesCallers() {
		c.queue.lostUntil = now.Add(lately)
	}
	mostLeave := o.leaving == memory || c.leaving >= memory/4 && c.losesCallers()
	switch {
	case o.limiter != nil || o.exempt || s.cfg.DisableAdaptiveLimit || !mostLeave:
	case t.began >= c.front && o.climb.explains(waited, now) && (c.delay.surged || c.slowedDown()):
		s.beginCongestion(o, &limiter{patience: waited, capacity: o.climb.capacity(), climbed: true, steep: o.climb.steep()}, now)
	case c.isSwamped(t, waited, now):
		// With three callers in four lost, it answers a quarter of its loads at most.
		s.beginCongestion(o, &limiter{patience: waited, capacity: float64(o.count[running]) / 4 / waited.Seconds()}, now)
	}
}

// isSwamped reports whether a class that was quick has ceased to be, just as a surge came.
// That finds an origin which shows no climb, because it serves its queue at random or
// shares its time among all. Without the surge, it could as well have stalled.
func (c *class) isSwamped(t *Ticket, waited time.Duration, now clock.Instant) bool {
	ceased := func(p *pace, firsts int) bool { return p.firsts >= firsts && now.Sub(p.quickAt) > waited*3/4 }
	// A class whose first loads were mostly lost, as long polls are, proves nothing alone.
	return (ceased(&c.pace, memory/2) || ceased(&c.origin.pace, memory/4)) && c.pace.usual < waited/2 && t.inSurge(now)
}

// delay is the age at which a load lost its callers, or was answered and not overtaken.
type delay struct {
	age    time.Duration
	lost   bool
	surged bool // its class did, while it ran
}

func (s *Scheduler) noteDelay(c *class, d delay, now clock.Instant) {
	c.delay = d
	if l := c.origin.limiter; l != nil && !l.working && !c.limited && c.fillsQueue(l) {
		s.limit(c, now)
	}
}

// fillsQueue reports whether the class is to blame for its origin's queue. Its loads must
// take about the queue's time, and that must be new: long polls were slow before.
func (c *class) fillsQueue(l *limiter) bool {
	d := c.delay
	if d.age < l.patience/2 || d.age > 2*l.patience {
		return false
	}
	if !d.lost {
		// Its callers are patient. If the climb is gentle, the origin may have room for all.
		return l.steep && d.age >= 2*c.pace.usual && c.pace.slowing >= memory/4
	}
	// A class that fell silent with no more loads than before has a trouble of its own.
	toBlame := d.surged || l.climbed && c.slowedDown() || c.passedBy > 0
	return toBlame && c.losesCallers() && l.began.Sub(c.leavingSince) < 4*l.patience
}

// losesCallers and slowedDown ask for less of a class with few loads, which has less to show.
func (c *class) losesCallers() bool { return int(c.leaving) > min(memory-1, c.wanted/4) }
func (c *class) slowedDown() bool   { return int(c.pace.slowing) > min(memory-1, c.wanted/8) }
