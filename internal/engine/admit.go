package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
)

// Admit waits for a turn at the origin, for a call that is not cached. A loader of this
// engine has a turn already, and gets a nil admission.
func (e *Engine[K, V]) Admit(ctx context.Context, target sched.Target) (*Admission, error) {
	if e.CallingJob(ctx) != nil {
		return nil, nil
	}
	a := &Admission{sched: e.Sched, watch: e.Watch, began: e.Watch.Now()}
	a.ticket = sched.Ticket{Work: a, Target: target, Patient: e.deadlineOf(ctx)}
	a.undecided.Add(1)
	if !e.Sched.Open(&a.ticket, a.began) {
		return nil, core.ErrClosed
	}
	if ctx.Done() != nil {
		a.unwatch = context.AfterFunc(ctx, a.leave)
	}
	if e.Sched.StartOrQueue(&a.ticket, a.began) == sched.Started {
		a.Start()
	}
	a.undecided.Wait()
	if a.refused {
		a.end(sched.NotCalled)
		return nil, e.refusal(ctx, a.why)
	}
	return a, nil
}

// ShedCalls counts the calls that Admit refused for want of a turn.
func (e *Engine[K, V]) ShedCalls() uint64 { return e.shedCalls.Load() }

func (e *Engine[K, V]) refusal(ctx context.Context, why sched.Reason) error {
	switch why {
	case sched.Unwanted:
		return ctx.Err()
	case sched.Shed, sched.Starved:
		e.shedCalls.Add(1)
	}
	out, _ := e.stoppedBy(why)
	return out.Err
}

// Admission is a call of Admit. Whichever of Start and Stop comes first decides it.
type Admission struct {
	sched   *sched.Scheduler
	watch   *clock.Stopwatch
	ticket  sched.Ticket
	began   clock.Instant
	unwatch func() bool // nil if the caller cannot leave
	left    atomic.Bool

	once      sync.Once
	undecided sync.WaitGroup
	refused   bool
	why       sched.Reason
}

// Awaited, Start and Stop are for the scheduler.
func (a *Admission) Awaited() bool { return !a.left.Load() }
func (a *Admission) Start()        { a.once.Do(a.undecided.Done) }

func (a *Admission) Stop(why sched.Reason, _ bool) {
	a.once.Do(func() {
		a.refused, a.why = true, why
		a.undecided.Done()
	})
}

func (a *Admission) leave() {
	a.left.Store(true)
	now := a.watch.Now()
	a.sched.Abandoned(&a.ticket, now.Sub(a.began), now)
}

// Done ends the turn, with the call's error. It does nothing the second time, or if a is nil.
func (a *Admission) Done(err error) {
	switch {
	case a == nil:
	case err != nil:
		a.end(sched.Failed)
	default:
		a.end(sched.Answered)
	}
}

func (a *Admission) end(call sched.Call) {
	if a.unwatch != nil {
		a.unwatch()
	}
	a.sched.Done(&a.ticket, call, a.watch.Now())
}
