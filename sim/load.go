package sim

import (
	"errors"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
)

// loadTimeout is the cache's default limit on one load.
const loadTimeout = 30 * time.Second

var (
	errTimeout = errors.New("sim: the load timed out")
	errShed    = errors.New("sim: the origin is overloaded")
	errGaveUp  = errors.New("sim: the caller's deadline passed")
)

// load is one of the engine's flights, with the reads that wait for it. It is the
// counterpart of a job in package xfetch, and follows the same steps with the scheduler.
type load struct {
	*flight
	world    *world
	instance *instance
	trigger  read
	waiters  []time.Duration // when each arrived, in that order

	ticket  sched.Ticket // unused if the instance has no scheduler
	hasTurn bool         // at the origin
	timeout clock.Timer  // only without a scheduler, and only if it may be needed

	call     call
	calling  bool // the call is under way
	leads    bool // it began a stampede
	finished bool // its readers have their answers
}

// begin starts a load for a flight that the engine has just begun.
func (s *world) begin(in *instance, f *flight, trigger read) *load {
	l := &load{flight: f, world: s, instance: in, trigger: trigger}
	s.loads[f] = l
	background := f.Cause.InBackground()
	if background {
		in.refreshes++
	}
	if in.sched != nil {
		l.ticket.Work, l.ticket.Background, l.ticket.Patient = l, background, clock.Never
		l.ticket.Target = s.classes.target(f.Key)
		if s.deadline > 0 {
			l.ticket.Patient = f.Began.Add(s.deadline)
		}
		in.sched.Open(&l.ticket, f.Began)
	}
	if s.tier != nil && !background {
		s.tier.ask(l) // another instance may have the value, and that takes no turn
	} else {
		l.queue()
	}
	return l
}

// queue asks for a turn at the origin, and calls Start once it has one.
func (l *load) queue() {
	if s := l.instance.sched; s == nil || s.StartOrQueue(&l.ticket, l.world.time.now()) == sched.Started {
		l.Start()
	}
}

// tryTurn reports whether the load has a turn at the origin, or can have one at once.
func (l *load) tryTurn() bool {
	s := l.instance.sched
	l.hasTurn = l.hasTurn || s == nil || s.TryStart(&l.ticket, l.world.time.now())
	return l.hasTurn
}

// yield gives up the load's turn while it waits for another instance.
func (l *load) yield() {
	if s := l.instance.sched; s != nil && l.hasTurn {
		l.hasTurn = false
		s.Yield(&l.ticket, sched.NotCalled, l.world.time.now())
	}
}

// Start runs a load that has been given a turn.
func (l *load) Start() {
	l.hasTurn = true
	if l.world.tier != nil {
		l.world.tier.ask(l)
	} else {
		l.callOrigin()
	}
}

func (l *load) callOrigin() {
	s, now := l.world, l.world.time.Elapsed()
	l.calling, l.leads = true, s.tally.beginLoad(l.flight, now)
	s.origin.begin(&l.call, l.trigger, l.answered)
	s.tally.countCalls(s.origin.calls, now)

	left := time.Duration(l.Began) + loadTimeout - now
	if queued := l.call.timer == nil; l.instance.sched == nil && (queued || l.call.service > left) {
		l.timeout = s.time.AfterFunc(left, func() { l.Stop(sched.TimedOut, false) })
	}
}

func (l *load) answered(err error) {
	result := sched.Answered
	if err != nil {
		result = sched.Failed
	}
	l.endCall()
	out := outcome{Err: err, Took: l.world.time.Elapsed() - l.call.began}
	if p := l.world.player; p != nil {
		p.shape(&out, l.Key, l.world.time.now())
	}
	l.end(result, out)
}

func (l *load) endCall() {
	l.calling = false
	if l.leads {
		l.world.tally.endStampede(l.flight, l.call.began, l.world.time.Elapsed())
	}
}

// end is for a load that has come to an outcome by itself. If it has been stopped
// meanwhile, that only ends its turn.
func (l *load) end(result sched.Call, out outcome) {
	if s := l.instance.sched; s == nil || s.Done(&l.ticket, result, l.world.time.now()) {
		l.finish(out)
	}
}

// Stop ends the load before its time, and cancels its loader's context.
func (l *load) Stop(why sched.Reason, queued bool) {
	s := l.world
	out := outcome{Err: errShed, Skipped: true, Took: s.time.now().Sub(l.Began)}
	switch why {
	case sched.Unwanted:
		out.Err = core.ErrUnwanted
	case sched.TimedOut:
		out.Err, out.Skipped = errTimeout, false
	}
	l.finish(out)
	if queued || l.calling && s.ignoreCancel {
		return
	}
	if l.calling {
		s.origin.end(&l.call)
		l.endCall()
	}
	l.end(sched.Failed, out)
}

// finish hands the load's outcome to the engine, and answers its readers.
func (l *load) finish(out outcome) {
	if l.finished {
		return
	}
	s, in, now := l.world, l.instance, l.world.time.now()
	if s.coalesces {
		in.Finish(l.flight, &out, now)
	} else {
		in.FinishUncoalesced(l.flight, &out, now)
	}
	if l.Cause.InBackground() {
		in.refreshes--
	}
	if l.timeout != nil {
		l.timeout.Stop()
	}
	l.finished = true
	delete(s.loads, l.flight)
	s.waiting -= len(l.waiters)

	// No result is private and nothing is invalidated, so all readers get the same.
	a := answer{Flight: l.flight}
	if out.Err == nil || len(l.waiters) > 0 {
		in.Collect(&a)
	}
	for _, arrived := range l.waiters {
		s.tally.countWait(l.Key, arrived, time.Duration(now), a)
	}
	l.waiters = nil
	s.tally.result.PeakEntries = max(s.tally.result.PeakEntries, in.Len())

	if a.Loaded {
		s.stored(l, a.Entry, out.Remote)
	}
	if s.tier != nil {
		s.tier.unlock(l)
	}
}

// wait adds a reader, who leaves when its deadline passes.
func (l *load) wait(arrived time.Duration) {
	s := l.world
	l.waiters = append(l.waiters, arrived)
	s.waiting++
	if s.deadline > 0 {
		s.time.AfterFunc(arrived+s.deadline-s.time.Elapsed(), l.leave)
	}
}

// leave takes off the reader that has waited longest: all have the same deadline.
func (l *load) leave() {
	if l.finished {
		return
	}
	s := l.world
	l.instance.Leave(l.flight)
	s.tally.countWait(l.Key, l.waiters[0], s.time.Elapsed(), answer{Err: errGaveUp})
	l.waiters = l.waiters[1:]
	s.waiting--
	switch {
	case len(l.waiters) > 0:
	case l.instance.sched != nil:
		l.instance.sched.Abandoned(&l.ticket, s.deadline, s.time.now())
	case !s.coalesces:
		l.Stop(sched.Unwanted, false) // a load that is not shared runs on its reader's context
	}
}
