package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
)

// Loader makes one call to the origin, and fills in each flight's Outcome.
type Loader[K comparable, V any] interface {
	Load(j *Job[K, V], flights []*core.Flight[K, V])
}

// Picker returns the loader of a load that a read sets off, or nil to decline. It runs on
// the reader's goroutine, and is never kept, so that what it captures can stay on the stack.
type Picker[K comparable, V any] func(core.Cause) Loader[K, V]

// Job is one call of a loader, for one flight or a batch of them. It is the
// scheduler's unit of work.
//
// While it runs it has a goroutine of its own. Loading on the first caller's would
// be quicker, but that caller could then leave neither on its own deadline nor when
// a loader hangs.
//
// A job ends once: by itself, if the scheduler's Done allows it, or else in Stop.
type Job[K comparable, V any] struct {
	*loadContext[K, V]
	Flights []*core.Flight[K, V]

	ticket sched.Ticket
	loader Loader[K, V]
	batch  *batch[K, V] // if it was gathered
	parent *Job[K, V]   // the job whose loader set this one off and waits for it

	lender, borrower *Job[K, V] // see nesting

	Booked bool // a timer set it off

	// These belong to the job's goroutine, or to the scheduler while the job is queued.
	hasTurn     bool       // at the origin
	call        sched.Call // what it has done with that turn
	endedItself bool
	cleanedUp   bool
	unfinished  int32 // flights
	source      rounds[K, V]
	called      clock.Instant // when the loader was last called

	observation *observation // see there for its lock

	oneFlight [1]*core.Flight[K, V] // room for the usual single flight
}

// Context is the loader's. It ends when the job does.
func (j *Job[K, V]) Context() context.Context { return j.loadContext }

// Start runs flights that the caller leads, as one job. Under Config.MaxBatch pick may be
// nil, and they then share calls of LoadMany with those of other callers.
func (e *Engine[K, V]) Start(caller context.Context, target sched.Target, pick Picker[K, V], flights ...*core.Flight[K, V]) {
	if pick == nil {
		e.gather(caller, target, flights)
	} else {
		e.startOwn(caller, target, pick, flights)
	}
}

func (e *Engine[K, V]) startOwn(caller context.Context, target sched.Target, pick Picker[K, V], flights []*core.Flight[K, V]) {
	j := e.newJob(target, flights)
	j.open(flights[0].Began, func() Loader[K, V] {
		if !j.ticket.Background {
			j.parent, j.ticket.Patient = e.CallingJob(caller), e.deadlineOf(caller)
		}
		if e.busy.refuses() && j.parent == nil { // a running loader may need other keys to end
			return nil
		}
		if e.Values != nil {
			j.values = e.Values(caller)
		}
		return pick(flights[0].Cause)
	})
}

func (e *Engine[K, V]) newJob(target sched.Target, flights []*core.Flight[K, V]) *Job[K, V] {
	e.busy.add()
	if e.Callbacks != nil {
		e.Callbacks.promise()
	}
	j := &Job[K, V]{unfinished: int32(len(flights))}
	j.loadContext = &loadContext[K, V]{engine: e, job: j}
	j.Flights = append(j.oneFlight[:0], flights...)
	j.ticket.Work, j.ticket.Target, j.ticket.Background = j, target, flights[0].Cause.InBackground()
	for _, f := range flights {
		f.Ticket.Store(&j.ticket)
	}
	return j
}

// open gives the job its timeout, then its loader, and then asks for a turn. The timeout
// comes before any of a user's code runs, so that no flight is ever left without one.
func (j *Job[K, V]) open(now clock.Instant, prepare func() Loader[K, V]) {
	e := j.engine
	if !e.Sched.Open(&j.ticket, j.Flights[0].Began) {
		j.fail(core.Outcome[V]{Err: core.ErrClosed, Skipped: true}, context.Canceled)
		return
	}
	j.due = j.ticket.Due()
	j.guard(func() {
		load := prepare()
		if load != nil && e.observed() {
			j.observe()
		}
		j.loader = load
	})
	switch {
	case j.loader == nil:
		out := core.Outcome[V]{Err: ErrDeclined, Private: true, Skipped: true}
		if e.busy.refuses() {
			out = core.Outcome[V]{Err: core.ErrClosed, Skipped: true}
		}
		if e.Sched.Done(&j.ticket, sched.NotCalled, now) {
			j.fail(out, context.Canceled)
		}
	case e.Fleet != nil && !j.ticket.Background:
		j.spawn() // another node may have the value, and that takes no turn
	case j.queue(now) == sched.Started:
		for _, f := range j.Flights {
			e.Core.CountRefresh(f)
		}
		j.Start()
	}
}

// deadlineOf returns until when a caller is sure to wait, or zero if its context does not say.
func (e *Engine[K, V]) deadlineOf(caller context.Context) clock.Instant {
	if deadline, ok := caller.Deadline(); ok {
		if start, ok := e.Watch.RealTime(0); ok {
			return clock.Instant(deadline.Sub(start))
		}
	} else if caller.Done() == nil {
		return clock.Never
	}
	return 0
}

// Awaited looks from the back, because a batch's caller leaves its flights from the front.
func (j *Job[K, V]) Awaited() bool {
	for _, f := range slices.Backward(j.Flights) {
		if f.Awaited() {
			return true
		}
	}
	return false
}

// queue asks for a turn at the origin. If the job is queued, its caller must let go of it.
func (j *Job[K, V]) queue(now clock.Instant) sched.Verdict {
	j.noteQueued(true) // until its goroutine runs again
	verdict := j.engine.Sched.StartOrQueue(&j.ticket, now)
	if verdict == sched.Queued {
		j.engine.nesting.borrow(j)
	}
	return verdict
}

// Start runs a job that has been given a turn.
func (j *Job[K, V]) Start() {
	j.hasTurn = true
	j.spawn()
}

func (j *Job[K, V]) spawn() {
	j.engine.busy.add()
	go func() {
		growStack()
		j.guard(j.load)
	}()
}

// guard turns a panic or Goexit in a user's code into the job's failure.
func (j *Job[K, V]) guard(fn func()) {
	returned := false
	defer func() {
		if returned {
			return
		}
		if err := newPanicError(recover()); !j.Abort(err) {
			j.engine.logUnseen(err)
		}
	}()
	fn()
	returned = true
}

// Abort fails the job now, whatever its loader is doing, and reports false if it had ended.
func (j *Job[K, V]) Abort(err error) bool {
	if !j.engine.Sched.Done(&j.ticket, sched.Failed, j.engine.Watch.Now()) {
		return false
	}
	contextErr := context.Canceled
	if errors.Is(err, context.DeadlineExceeded) {
		contextErr = context.DeadlineExceeded
	}
	j.fail(core.Outcome[V]{Err: err}, contextErr)
	return true
}

// Stop ends the job for the scheduler.
func (j *Job[K, V]) Stop(why sched.Reason, queued bool) {
	out, contextErr := j.engine.stoppedBy(why)
	j.fail(out, contextErr)
	if queued && j.source != nil {
		j.source.End()
	}
}

// stoppedBy returns the outcome of a load that is stopped, and the error of its context.
func (e *Engine[K, V]) stoppedBy(why sched.Reason) (_ core.Outcome[V], contextErr error) {
	timeout := func() error {
		return fmt.Errorf("xfetch: load exceeded LoadTimeout (%v): %w", e.LoadTimeout, context.DeadlineExceeded)
	}
	switch why {
	case sched.Unwanted:
		return core.Outcome[V]{Err: core.ErrUnwanted, Skipped: true}, context.Canceled
	case sched.Shed:
		return core.Outcome[V]{Err: core.ErrOverloaded, Skipped: true}, context.Canceled
	case sched.Starved:
		return core.Outcome[V]{Err: errors.Join(core.ErrOverloaded, timeout()), Skipped: true}, context.DeadlineExceeded
	case sched.TimedOut:
		return core.Outcome[V]{Err: timeout()}, context.DeadlineExceeded
	}
	return core.Outcome[V]{Err: core.ErrClosed}, context.Canceled
}

// fail ends the job with an error. Flights that have finished keep their results.
func (j *Job[K, V]) fail(out core.Outcome[V], contextErr error) {
	j.cancel(contextErr)
	j.leaveLane()
	defer j.engine.busy.done()
	defer func() {
		if declined := out.Private; j.addReport(declined) {
			go j.engine.Callbacks.work(false)
		}
	}()
	now := j.engine.Watch.Now()
	out.Took = now.Sub(j.Flights[0].Began)
	for _, f := range j.Flights {
		j.engine.finish(f, &out, now)
	}
}
