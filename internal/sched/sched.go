// Package sched decides when each load may call its origin, so that an overloaded origin
// stays useful, and no load is held back that would have been answered.
//
// While an origin is healthy, every load starts at once. Under congestion, or at a
// ceiling, loads queue, and a queued load has no goroutine. The scheduler never
// blocks: package engine drives it with goroutines, and package sim with events.
//
// A load calls Open, then TryStart or StartOrQueue, and at last Done.
package sched

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// maxRefreshes bounds a class's background loads where there is no ceiling.
	maxRefreshes = 256
	// maxStuck is how many loaders of a class, cancelled or abandoned, may have yet to return
	// before its new loads queue. It bounds the goroutines of loaders that ignore their context.
	maxStuck = maxAbandoned + 512
	// probePause is how often such a class starts a load, to find out that it is back.
	probePause = 500 * time.Millisecond
)

// Config sets up a [Scheduler].
type Config struct {
	Watch   *clock.Stopwatch
	Timeout time.Duration // of each load, its time in the queue included
	Ceiling int           // on the running loads of all origins, or 0
	// DisableAdaptiveLimit leaves only the ceilings, and the bounds on loads that nobody waits for.
	DisableAdaptiveLimit bool
	// OnCongestion, if set, is told when an origin's congestion begins and ends. No lock is held.
	OnCongestion func(which Congestion, congested bool)
}

// Scheduler is safe for concurrent use. Its lock is taken last: nothing else is
// locked under it, and orders to loads are carried out after it is released.
type Scheduler struct {
	cfg Config

	// These mirror the state below, for callers that are too many to take the lock.
	anyQueued, crowded atomic.Bool
	pausedUntil        atomic.Int64 // the latest of any origin's quota

	mu        sync.Mutex
	open      list // loads that have not ended; one timeout keeps them in order of deadline
	count     counts
	origins   table[*origin]
	exempt    *origin     // stands for the origins of exempt loads
	unplaced  *class      // that of loads that have yet to ask for a turn
	waiting   []*origin   // those with queued loads, now or since the last tick
	congested []*origin   // those with a limiter
	timer     clock.Timer // due no later than open.oldest; nil if none is pending
	ticker    clock.Timer // nil if none is pending
	closed    bool
	orders    []func()
}

// New returns a scheduler with no loads.
func New(cfg Config) *Scheduler {
	s := &Scheduler{cfg: cfg}
	s.exempt = &origin{exempt: true, all: &s.count}
	s.unplaced = newClass(s.exempt, "")
	return s
}

// Open starts a load's timeout. It reports false if the scheduler is closed.
func (s *Scheduler) Open(t *Ticket, began clock.Instant) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	t.class, t.began, t.due = s.unplaced, began, began.Add(s.cfg.Timeout)
	if last := s.open.newest; last != nil {
		t.due = max(t.due, last.due) // callers may arrive out of order
	}
	s.open.push(t)
	if s.timer == nil {
		s.timer = s.cfg.Watch.At(t.due, s.TimeOutDue)
	}
	return true
}

// Verdict is the answer to a load that asks for a turn at the origin.
type Verdict uint8

const (
	// Started is a load that may call the origin now.
	Started Verdict = iota
	// Queued is a load that must do nothing until its Start or Stop is called.
	Queued
	// Stopped is a load whose Stop has been called, or is about to be.
	Stopped
)

// TryStart gives the load a turn at the origin, if there is room or it has one.
func (s *Scheduler) TryStart(t *Ticket, now clock.Instant) bool {
	s.mu.Lock()
	defer s.unlock(t, now)
	return s.tryStart(t, now)
}

// StartOrQueue is TryStart for a load that will wait. One that no caller waits for
// is stopped instead.
func (s *Scheduler) StartOrQueue(t *Ticket, now clock.Instant) Verdict {
	s.mu.Lock()
	defer s.unlock(t, now)
	switch {
	case s.tryStart(t, now):
		return Started
	case t.stopped:
		return Stopped
	case !t.Work.Awaited():
		s.stop(t, Unwanted)
		return Stopped
	}
	s.enqueue(t, now)
	return Queued
}

func (s *Scheduler) tryStart(t *Ticket, now clock.Instant) bool {
	if t.stopped || t.running {
		return !t.stopped
	}
	t.unlinkNeed()
	c := s.classOf(&t.Target, now)
	if t.class != c {
		t.class = c
		t.inClass = c.pace.noteArrival(c.count[running] == 0, now)
		t.inOrigin = c.origin.pace.noteArrival(c.origin.count[running] == 0, now)
	}
	if c.count[queued] > 0 || !s.hasRoom(c, now) || t.Background && !s.hasRoomForRefresh(c) && !t.Work.Awaited() {
		return false
	}
	if t.left && !t.Work.Awaited() { // while it waited for another node
		if s.abandon(t, now); t.stopped {
			return false
		}
	}
	s.begin(t, now)
	return true
}

// StartNow gives a queued load a turn whatever the limits, for a loader that waits
// for it and so lends it its own. If it reports true, the caller must run the load.
func (s *Scheduler) StartNow(t *Ticket, now clock.Instant) bool {
	s.mu.Lock()
	defer s.mu.Unlock() // with no orders, since the caller holds a lock of its own
	if !t.isQueued() {
		return false
	}
	s.begin(t, now)
	return true
}

// MayRefreshFor reports whether a background load would start now. It takes no lock
// unless some class is short of room.
func (s *Scheduler) MayRefreshFor(target Target) bool {
	if !s.crowded.Load() {
		return true
	}
	now := s.cfg.Watch.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mayRefresh(s.classOf(&target, now), now)
}

// MayRefresh is MayRefreshFor whichever class has the most room. Booked refreshes wait
// for that, and not for their own class, so that one which hangs holds up no other's.
func (s *Scheduler) MayRefresh() bool {
	if !s.crowded.Load() {
		return true
	}
	now := s.cfg.Watch.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.belowCeiling() {
		return false
	}
	for _, o := range s.origins.slots {
		for c := range o.value.eachClass {
			if s.mayRefresh(c, now) {
				return true
			}
		}
	}
	return len(s.origins.slots) == 0
}

func (s *Scheduler) mayRefresh(c *class, now clock.Instant) bool {
	return c.count[queued] == 0 && s.hasRoom(c, now) && s.hasRoomForRefresh(c)
}

// Yield ends a load's turn at the origin, if it has one. It may ask for another.
func (s *Scheduler) Yield(t *Ticket, call Call, now clock.Instant) {
	s.mu.Lock()
	defer s.unlock(t, now)
	s.endTurn(t, call, now)
}

// Done ends a load and its turn. It reports whether the load is the caller's to
// finish, which it is not if it was stopped, or if Done was called before.
func (s *Scheduler) Done(t *Ticket, call Call, now clock.Instant) bool {
	s.mu.Lock()
	defer s.unlock(t, now)
	s.endTurn(t, call, now)
	if !s.open.has(t) {
		return false
	}
	t.unlink(byDeadline)
	t.unlinkNeed()
	return true
}

func (s *Scheduler) hasRoom(c *class, now clock.Instant) bool {
	o := c.origin
	switch {
	case c.limited && o.limiter.running >= o.limiter.limit:
		return false
	case c.count[stuck] > minLimit && c.hasItsShare(stuck, maxStuck-c.count[abandoned]) && now.Sub(c.lastStart) < probePause:
		return false
	}
	return o.exempt || s.belowCeiling() && o.count[running] < cmp.Or(o.ceiling, math.MaxInt)
}

func (s *Scheduler) belowCeiling() bool {
	return s.count[running]-s.exempt.count[running] < cmp.Or(s.cfg.Ceiling, math.MaxInt)
}

func (s *Scheduler) hasRoomForRefresh(c *class) bool {
	return !c.hasItsShare(refreshes, cmp.Or(s.cfg.Ceiling, maxRefreshes))
}

func (s *Scheduler) begin(t *Ticket, now clock.Instant) {
	c := t.class
	if t.isQueued() {
		t.unlinkNeed()
	}
	t.running, t.began, c.lastStart = true, now, now
	c.add(running, 1)
	c.addWanted(1)
	if t.Background {
		c.add(refreshes, 1)
	}
}

func (c *class) addWanted(n int) {
	if c.wanted += n; c.limited {
		c.origin.limiter.running += n
	}
}

func (s *Scheduler) endTurn(t *Ticket, call Call, now clock.Instant) {
	if !t.running {
		return
	}
	c := t.class
	t.running = false
	c.add(running, -1)
	if t.Background {
		c.add(refreshes, -1)
	}
	if !t.stopped {
		c.addWanted(-1)
	} else if t.answersBefore == c.answers {
		c.add(stuck, -1)
	}
	if t.overdue != nil {
		t.overdue.Stop()
	}
	if t.testsLimit() && call != NotCalled && t.inTime() {
		c.origin.limiter.noteAnswer(t.began, now)
	}
	if call == Failed && !t.stopped && !t.left {
		s.noteFailure(t, now)
	}
	if call != Answered {
		return
	}
	c.origin.quota.noteAnswer()
	if !t.stopped && c.count[stuck] > 0 { // the class is answered, whatever holds those loaders
		c.add(stuck, -c.count[stuck])
		c.answers++
	}
	s.noteAnswer(t, now)
}

// stop ends a load. If it is running, it counts against the ceilings until its loader returns.
func (s *Scheduler) stop(t *Ticket, why Reason) {
	wasQueued := t.isQueued()
	t.stopped = true
	t.unlinkNeed()
	t.unlink(byDeadline)
	if c := t.class; t.running {
		c.addWanted(-1)
		c.add(stuck, 1)
		t.answersBefore = c.answers
		s.boundTurn(t)
	}
	s.orders = append(s.orders, func() { t.Work.Stop(why, wasQueued) })
}

// unlock acts on what has changed for a load's origin, releases the lock, and carries
// out the orders. The load may be nil.
func (s *Scheduler) unlock(t *Ticket, now clock.Instant) {
	busy := len(s.waiting)+len(s.congested) > 0
	if busy && t != nil && t.class != nil {
		o := t.class.origin
		if o.limiter != nil {
			s.updateLimit(o, now)
		}
		if s.cfg.Ceiling > 0 { // the turn that it gave up may go to any origin
			s.serve(s.waiting, now)
		} else {
			s.serve([]*origin{o}, now)
		}
	}
	if busy && s.ticker == nil && !s.closed {
		s.ticker = s.cfg.Watch.At(now.Add(tick), s.onTick)
	}
	mirror(&s.anyQueued, s.count[queued] > 0)
	mirror(&s.crowded, busy || !s.belowCeiling() || s.count[refreshes] >= maxRefreshes || s.count[stuck]+s.count[abandoned] >= maxStuck)

	orders := s.orders
	s.orders = nil
	s.mu.Unlock()
	for _, order := range orders {
		order()
	}
}

// mirror writes only a change, so that the readers of flag keep its cache line.
func mirror(flag *atomic.Bool, value bool) {
	if flag.Load() != value {
		flag.Store(value)
	}
}

// State is a scheduler at one moment.
type State struct {
	Running, Queued int
	Limit           int // the ceiling, or the sum of the congested origins' limits if that is less; or 0
	Congested       []Congestion
}

// State lists the congested origins by name.
func (s *Scheduler) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := State{Running: s.count[running], Queued: s.count[queued]}
	for _, o := range s.congested {
		state.Congested = append(state.Congested, o.congestion())
		state.Limit += o.limiter.limit
	}
	slices.SortFunc(state.Congested, func(a, b Congestion) int { return cmp.Compare(a.Origin, b.Origin) })
	if s.cfg.Ceiling > 0 && (state.Limit == 0 || state.Limit > s.cfg.Ceiling) {
		state.Limit = s.cfg.Ceiling
	}
	return state
}
