package entry

import (
	"math"

	"github.com/xfetch/xfetch/clock"
)

// The rule measures reads by the length of a life. When the TTL is cut, these convert what
// it has learnt, or else every key would seem that many times busier.

// Shorten is Begin for l, a copy of old that expires sooner.
func (r *Rule) Shorten(l, old *Life, now clock.Instant) {
	r.Begin(l, Birth{Previous: old}, now)
	h, was := l.history(), old.history()
	h.silence *= old.span() / l.span()
	h.stalls, h.unread, h.polled = was.stalls, was.unread, h.polled && h.silence < longestPoll
	l.remember(h)
	if h.stalls == maxStalls {
		l.Suspend()
	} else if h.unread {
		l.plan.Store(uint32(newPlan(max(0, float64(l.Expiry.Sub(now))), checkpoint)))
	}
}

// Shorten converts the counts from lives of one span to lives of a shorter one, in nanoseconds.
func (v *Visits) Shorten(from, to float64, now clock.Instant) {
	for i := range v.sets {
		for way, record := range &v.sets[i] {
			if record != 0 {
				faded := float64(now) + fadeLives*to*math.Log(countOf(record, from, now)*to/from)
				v.sets[i][way] = record&^maxTicks | uint64(max(faded, 0)/(1<<tickShift)+1)
			}
		}
	}
}
