package sched

import (
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// memory is about how many loads a mean or a streak remembers.
	memory = 16
	// usualDoublesIn is how slowly a class's usual time follows loads that get slower,
	// so that a queue that builds up cannot pass for the usual.
	usualDoublesIn = time.Minute
)

// pace is how many loads a class has, or a whole origin, and how long they take.
type pace struct {
	usual, recent time.Duration // zero until one has been answered
	slowing       streak        // of the answers that reached a caller
	answeredAt    clock.Instant
	quickAt       clock.Instant // a load was last answered in the usual time of its class
	silentSince   clock.Instant // it has had loads running, and no answer

	arrivals uint32
	marks    [2]mark // the older is at least half of usualDoublesIn old, or is the first arrival

	// The usual time begins as that of the first loads to begin, since the first to end
	// are the quick ones. Late ones may have been in a queue, and count only for want of others.
	firsts int
}

type mark struct {
	arrivals uint32
	at       clock.Instant
}

// noteArrival returns the load's number, from 1.
func (p *pace) noteArrival(wasIdle bool, now clock.Instant) uint32 {
	if here := (mark{p.arrivals, now}); p.arrivals == 0 && p.marks[1].at == 0 {
		p.marks = [2]mark{here, here}
	} else if now.Sub(p.marks[1].at) > usualDoublesIn/2 {
		p.marks = [2]mark{p.marks[1], here}
	}
	if wasIdle {
		p.silentSince = now
	}
	p.arrivals++
	return p.arrivals
}

// surged reports whether loads have come twice as fast since one of them did as before it.
func (p *pace) surged(number uint32, began, now clock.Instant) bool {
	age, from := now.Sub(began), p.marks[0]
	before := float64(number-from.arrivals) / float64(max(began.Sub(from.at), age, 1))
	return began >= from.at && float64(p.arrivals-number) >= 2*before*float64(age)
}

// noteAnswer raises the usual time only if mayRise.
func (p *pace) noteAnswer(number uint32, took time.Duration, inTime, mayRise bool, now clock.Instant) {
	if inTime {
		p.slowing.note(p.slowed(took))
	}
	switch {
	case number <= memory && inTime:
		p.firsts++
		p.usual += (took - p.usual) / time.Duration(p.firsts)
		p.recent = p.usual
	case p.usual == 0:
		p.usual, p.recent = took, took
	default:
		p.recent += (took - p.recent) / (4 * memory)
		if p.recent > p.usual && mayRise {
			p.usual += 1 + scale(p.usual, min(1, float64(now.Sub(p.answeredAt))/float64(usualDoublesIn)))
		}
		p.usual = min(p.usual, p.recent)
	}
	p.answeredAt, p.silentSince = now, now
}

// slowed holds for the first load too.
func (p *pace) slowed(took time.Duration) bool { return took > p.usual+p.usual/2 }

// streak fills up while at least three in four of some events are bad ones.
type streak int

func (s *streak) note(bad bool) {
	if bad {
		*s = min(*s+1, memory)
	} else {
		*s = max(*s-3, 0)
	}
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }
