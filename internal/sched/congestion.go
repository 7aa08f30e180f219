package sched

import (
	"slices"
	"time"

	"github.com/xfetch/xfetch/clock"
)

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

func (s *Scheduler) beginCongestion(o *origin, l *limiter, now clock.Instant) {
	l.began, l.lastQueued, l.round.began, l.provenBy = now, now, now, now.Add(3*l.patience)
	o.limiter = l
	var busiest *class
	for c := range o.eachClass {
		if c.fillsQueue(l) {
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
	c.limited, c.surged = true, c.delay.surged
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
		c.limited, c.surged, c.passedBy = false, false, 0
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
