package sched

import "github.com/xfetch/xfetch/clock"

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
	// Failed is a call that ended in an error. It may have ended early, so it never
	// counts as a quick one.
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
// then call Open. The scheduler's lock guards the rest.
type Ticket struct {
	Work   Work
	Target Target
	// Background marks a refresh, which never queues unless a caller joins it.
	Background bool
	// Patient is until when the first caller is known to wait, or zero if that is not known.
	Patient clock.Instant

	due      clock.Instant
	queuedAt clock.Instant
	began    clock.Instant // its turn at the origin
	overdue  clock.Timer   // ends the turn of a loader that has outlasted its load

	running      bool // it has a turn at the origin, and counts against the limits
	stopped      bool
	probe        bool
	left         bool   // its callers have all left, at least once
	probesBefore uint32 // see Scheduler.hung
	member       uint8  // one more than its index in the sample, or 0

	links [2]link
}

// Due returns when the load times out. It is fixed by Open.
func (t *Ticket) Due() clock.Instant { return t.due }

// A ticket is in up to two lists at once, one of each kind.
const (
	byDeadline = iota
	byNeed     // queued, or else abandoned
)

type link struct {
	in         *list
	prev, next *Ticket
}

// list is linked through its tickets, so that a load allocates nothing for it.
type list struct {
	kind           int
	oldest, newest *Ticket
	len            int
}

func (l *list) has(t *Ticket) bool { return t.links[l.kind].in == l }

func (l *list) push(t *Ticket) {
	t.links[l.kind] = link{in: l, prev: l.newest}
	if l.newest == nil {
		l.oldest = t
	} else {
		l.newest.links[l.kind].next = t
	}
	l.newest = t
	l.len++
}

// unlink takes t out of its list of that kind, if it is in one.
func (t *Ticket) unlink(kind int) {
	at := t.links[kind]
	if at.in == nil {
		return
	}
	if at.prev == nil {
		at.in.oldest = at.next
	} else {
		at.prev.links[kind].next = at.next
	}
	if at.next == nil {
		at.in.newest = at.prev
	} else {
		at.next.links[kind].prev = at.prev
	}
	at.in.len--
	t.links[kind] = link{}
}
