package sched

import (
	"time"

	"github.com/xfetch/xfetch/clock"
)

// Work is a load, as the scheduler sees it.
type Work interface {
	// Awaited reports whether a caller waits for the load. It runs under the
	// scheduler's lock, so it must take none.
	Awaited() bool
	// Start runs a load that has been queued. It must not block.
	Start()
	// Stop ends the load before its time. It is called at most once, and never once
	// Done has reported true. A load that was not queued must still call Done.
	Stop(why Reason, queued bool)
}

// Reason is why a load is stopped.
type Reason uint8

const (
	// Unwanted is a load that nobody waits for, and for which there is no room.
	Unwanted Reason = iota
	// Shed is a load that was queued for too long to be of use.
	Shed
	// Starved is a load that timed out after spending most of its time in the queue.
	Starved
	// TimedOut is a load that the origin did not answer in time.
	TimedOut
	// Closed is every load, once the scheduler is closed.
	Closed
)

// Call is what a load did with its turn at the origin.
type Call uint8

const (
	// NotCalled says nothing of the origin: the value came from elsewhere.
	NotCalled Call = iota
	// Answered is a call that the origin answered.
	Answered
	// Failed is a call that ended in an error. It may have ended early, so it says
	// nothing of how long loads take.
	Failed
)

// Target is where a load goes. The zero Target is the one origin of a cache that
// names none. The scheduler bounds the number of origins and classes that it keeps.
type Target struct {
	// Origin names a backend whose capacity no other shares. Each has its own limit.
	Origin string
	// Class names a kind of load, such as a route or a tenant. The classes of an
	// origin share its limit fairly.
	Class string
	// Ceiling bounds the origin's running loads, or is 0.
	Ceiling int
	// Exempt keeps a load out of ceilings and limits.
	Exempt bool
}

// Ticket is one load's place in the scheduler. Fill in the exported fields, and
// then call Open. Target and Patient may wait until it asks for a turn. The scheduler's
// lock guards the rest.
type Ticket struct {
	Work   Work
	Target Target
	// Patient is until when the first caller is known to wait, or zero if that is not known.
	Patient clock.Instant
	// Background marks a refresh, which never queues unless a caller joins it.
	Background bool

	running           bool // it has a turn at the origin, and counts against the ceilings
	stopped           bool
	left              bool   // its callers have all left, at least once
	inClass, inOrigin uint32 // its number among their loads
	answersBefore     uint32 // its class's, when it was stopped

	class    *class // that of Target once it has asked for a turn
	due      clock.Instant
	queuedAt clock.Instant
	began    clock.Instant // its turn at the origin
	overdue  clock.Timer   // ends the turn of a loader that has outlasted its load

	links [2]link
}

// Due returns when the load times out. It is fixed by Open.
func (t *Ticket) Due() clock.Instant { return t.due }

func (t *Ticket) isQueued() bool {
	return t.links[byNeed].in != nil && (t.class.queue.hurried.has(t) || t.class.queue.patient.has(t))
}

// inTime reports whether an answer now would reach a caller, or replace a value.
func (t *Ticket) inTime() bool { return !t.stopped && (!t.left || t.Work.Awaited()) }

// inClassSurge holds for a new class too.
func (t *Ticket) inClassSurge(now clock.Instant) bool {
	return t.inClass <= memory || t.class.pace.surged(t.inClass, t.began, now)
}

// inSurge asks for more loads than chance would bring.
func (t *Ticket) inSurge(now clock.Instant) bool {
	c, o := &t.class.pace, &t.class.origin.pace
	return o.arrivals-t.inOrigin >= 2*memory && (c.surged(t.inClass, t.began, now) || o.surged(t.inOrigin, t.began, now))
}

// testsLimit reports whether the load's turn was given under its origin's limit.
func (t *Ticket) testsLimit() bool { return t.class.limited && t.began >= t.class.origin.limiter.began }

// outwaits reports whether the first caller is known to stay for much longer than patience.
func (t *Ticket) outwaits(patience time.Duration, now clock.Instant) bool {
	return t.Patient.Sub(now) > 2*patience
}

// linkTo moves t to the end of one of its class's lists.
func (t *Ticket) linkTo(l *list) {
	t.unlinkNeed()
	l.push(t)
	t.countIn(l, 1)
}

func (t *Ticket) unlinkNeed() {
	if l := t.links[byNeed].in; l != nil {
		t.unlink(byNeed)
		t.countIn(l, -1)
	}
}

func (t *Ticket) countIn(l *list, n int) {
	switch c := t.class; l {
	case &c.spared:
		c.add(spared, n)
		c.add(abandoned, n)
	case &c.abandoned:
		c.add(abandoned, n)
	default:
		c.add(queued, n)
	}
}
