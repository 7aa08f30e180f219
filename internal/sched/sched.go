// Package sched decides when each load may call the origin. It sees the origin as
// a whole, so that an overload is never made worse by loads that nobody waits for.
//
// While the origin is healthy, every load starts at once. Under congestion, or at
// the ceiling, loads queue, and a queued load has no goroutine. The scheduler never
// blocks: package xfetch drives it with goroutines, and package sim with events.
//
// A load calls Open, then TryStart or StartOrQueue, and at last Done.
package sched

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// maxRefreshes bounds background loads where there is no ceiling.
	maxRefreshes = 256
	// maxAbandoned is how many loads go on after their callers have left, while the
	// origin is healthy.
	maxAbandoned = 2048
	// maxStuck is how many cancelled loaders may have yet to return before new loads
	// queue. It bounds the goroutines of loaders that ignore their context.
	maxStuck = 512
)

// Config sets up a [Scheduler].
type Config struct {
	Watch   *clock.Stopwatch
	Timeout time.Duration // of each load, its time in the queue included
	Ceiling int           // on running loads, or 0
	// DisableAdaptiveLimit leaves only the ceilings, and the bounds on loads that nobody waits for.
	DisableAdaptiveLimit bool
	// OnCongestion, if set, is told when congestion begins and ends. No lock is held.
	OnCongestion func(congested bool)
}

// Scheduler is safe for concurrent use. Its lock is taken last: nothing else is
// locked under it, and orders to loads are carried out after it is released.
type Scheduler struct {
	cfg Config

	// These mirror the state below, for callers that are too many to take the lock.
	anyQueued, refreshBarred atomic.Bool

	mu              sync.Mutex
	open            list // loads that have not ended; one timeout keeps them in order of deadline
	queue           list
	patient         list // queued, and passed over for shedding, because their callers can wait
	abandoned       list // not queued, and their callers have left
	running         int
	refreshes       int    // of running
	stuck           int    // of running: stopped, but their loaders have not returned
	hung, hungStuck int    // of running, and of stuck: those that a quick probe has overtaken
	probes          uint32 // quick ones, so far
	lastStart       clock.Instant
	limiter         limiter
	announced       bool        // whether OnCongestion last heard of congestion
	timer           clock.Timer // due no later than open.oldest; nil if none is pending
	probeTimer      clock.Timer // nil if none is pending
	closed          bool
	orders          []func()
}

// New returns a scheduler with no loads.
func New(cfg Config) *Scheduler {
	s := &Scheduler{cfg: cfg}
	s.open.kind, s.queue.kind, s.patient.kind, s.abandoned.kind = byDeadline, byNeed, byNeed, byNeed
	return s
}

// Open starts a load's timeout. It reports false if the scheduler is closed.
func (s *Scheduler) Open(t *Ticket, began clock.Instant) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	t.due = began.Add(s.cfg.Timeout)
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
	defer s.unlock(now)
	return s.tryStart(t, now)
}

// StartOrQueue is TryStart for a load that will wait. One that no caller waits for
// is stopped instead.
func (s *Scheduler) StartOrQueue(t *Ticket, now clock.Instant) Verdict {
	s.mu.Lock()
	defer s.unlock(now)
	switch {
	case t.stopped:
		return Stopped
	case s.tryStart(t, now):
		return Started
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
	if s.queued() > 0 || !s.hasRoom() || t.Background && !s.hasRoomForRefresh() && !t.Work.Awaited() {
		return false
	}
	s.begin(t, now)
	return true
}

// StartNow gives a queued load a turn whatever the limits, for a loader that waits
// for it and so lends it its own. If it reports true, the caller must run the load.
func (s *Scheduler) StartNow(t *Ticket, now clock.Instant) bool {
	s.mu.Lock()
	defer s.mu.Unlock() // with no orders, since the caller holds a lock of its own
	if !s.isQueued(t) {
		return false
	}
	t.unlink(byNeed)
	s.begin(t, now)
	return true
}

// MayRefresh reports whether a background load would start now. It takes no lock.
func (s *Scheduler) MayRefresh() bool { return !s.refreshBarred.Load() }

// Yield ends a load's turn at the origin, if it has one. It may ask for another.
func (s *Scheduler) Yield(t *Ticket, call Call, now clock.Instant) {
	s.mu.Lock()
	defer s.unlock(now)
	s.endTurn(t, call, now)
}

// Done ends a load and its turn. It reports whether the load is the caller's to
// finish, which it is not if it was stopped, or if Done was called before.
func (s *Scheduler) Done(t *Ticket, call Call, now clock.Instant) bool {
	s.mu.Lock()
	defer s.unlock(now)
	s.endTurn(t, call, now)
	if !s.open.has(t) {
		return false
	}
	if !t.Background && !t.left {
		s.limiter.callers.noteAnswer()
	}
	t.unlink(byDeadline)
	t.unlink(byNeed)
	return true
}

func (s *Scheduler) hasRoom() bool {
	return s.belowCeiling() && s.limiter.allows(s.running-s.hung) && s.stuck-s.hungStuck < maxStuck
}

func (s *Scheduler) belowCeiling() bool { return s.running < cmp.Or(s.cfg.Ceiling, math.MaxInt) }

func (s *Scheduler) hasRoomForRefresh() bool {
	return s.refreshes < cmp.Or(s.cfg.Ceiling, maxRefreshes)
}

func (s *Scheduler) begin(t *Ticket, now clock.Instant) {
	t.running, t.began, t.probesBefore = true, now, s.probes
	s.lastStart = now
	s.running++
	if t.Background {
		s.refreshes++
	}
	if !t.probe {
		s.limiter.noteStart(t, now)
	}
}

func (s *Scheduler) endTurn(t *Ticket, call Call, now clock.Instant) {
	if !t.running {
		return
	}
	s.running--
	if t.Background {
		s.refreshes--
	}
	if t.stopped {
		s.stuck--
		s.hungStuck = min(s.hungStuck, s.stuck)
	}
	if t.probesBefore != s.probes {
		s.hung--
	}
	if t.overdue != nil {
		t.overdue.Stop()
	}
	s.limiter.noteEnd(t, call, now)
	if t.probe && call == Answered && s.limiter.isQuick(now.Sub(t.began)) {
		// The origin has room, so the loaders that are still running are not queued in it.
		// They no longer count, but against the ceiling.
		s.hung, s.hungStuck, s.probes = s.running, s.stuck, s.probes+1
	}
	t.running, t.probe = false, false
}

// stop ends a load. If it is running, it counts until its loader returns.
func (s *Scheduler) stop(t *Ticket, why Reason) {
	queued := s.isQueued(t)
	t.stopped = true
	t.unlink(byNeed)
	t.unlink(byDeadline)
	if t.running {
		s.stuck++
		s.boundTurn(t)
	}
	s.orders = append(s.orders, func() { t.Work.Stop(why, queued) })
}

// unlock acts on what has changed, releases the lock, and carries out the orders.
func (s *Scheduler) unlock(now clock.Instant) {
	s.limiter.update(s.running-s.hung, s.queued() > 0, now)
	s.cancelAbandoned()
	s.serveQueue(now)
	if congested := s.limiter.congested(); congested != s.announced && s.cfg.OnCongestion != nil {
		s.announced = congested
		s.orders = append(s.orders, func() { s.cfg.OnCongestion(congested) })
	}
	mirror(&s.anyQueued, s.queued() > 0)
	mirror(&s.refreshBarred, s.queued() > 0 || !s.hasRoom() || !s.hasRoomForRefresh())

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
	Limit           int // on Running, or 0
	Congested       bool
}

// State also ends a congestion that has passed while no load came.
func (s *Scheduler) State() State {
	now := s.cfg.Watch.Now()
	s.mu.Lock()
	defer s.unlock(now)
	s.limiter.update(s.running-s.hung, s.queued() > 0, now)
	state := State{Running: s.running, Queued: s.queued(), Limit: s.cfg.Ceiling, Congested: s.limiter.congested()}
	if limit := s.limiter.limit; state.Congested && (state.Limit == 0 || limit < state.Limit) {
		state.Limit = limit
	}
	return state
}
