package engine

import (
	"context"
	"errors"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
)

// rounds says which of a job's flights to load, and when. With a tier it is a
// fleet.Load, which documents the methods. Without one it is noTier.
type rounds[K comparable, V any] interface {
	Next(idle func()) (answered, toLoad []*core.Flight[K, V])
	Decline()
	Settle()
	End()
}

// noTier has one round, which loads every flight.
type noTier[K comparable, V any] Job[K, V]

func (j *noTier[K, V]) Next(func()) (answered, toLoad []*core.Flight[K, V]) { return nil, j.Flights }
func (*noTier[K, V]) Decline()                                              {}
func (*noTier[K, V]) Settle()                                               {}
func (*noTier[K, V]) End()                                                  {}

// load is the path of every load, up to the release of its callers. If the job has to
// queue, load returns, and is called again on a new goroutine when its turn comes.
func (j *Job[K, V]) load() {
	e := j.engine
	queued := false
	defer func() { // also when the loader panics
		if queued {
			e.busy.done()
		} else {
			j.cleanUp()
		}
	}()
	if j.source == nil {
		j.source = e.roundsOf(j)
	}
	var idle func() // it takes an allocation, and only a tier calls it
	if e.Fleet != nil {
		idle = j.yield
	}

	for j.unfinished > 0 && j.Err() == nil {
		j.noteQueued(false)
		answered, toLoad := j.source.Next(idle)
		if len(answered) > 0 {
			j.finish(answered, e.Watch.Now())
		}
		if len(toLoad) == 0 {
			continue
		}
		began := e.Watch.Now()
		if !j.hasTurn && !e.Sched.TryStart(&j.ticket, began) {
			j.source.Decline()
			verdict := j.queue(e.Watch.Now())
			if verdict == sched.Started {
				j.hasTurn = true
				continue
			}
			queued = verdict == sched.Queued
			return
		}
		j.hasTurn = true
		if j.over(began) {
			break
		}
		j.called = began
		j.loader.Load(j, toLoad)
		if j.cleanedUp || !j.settle(toLoad) { // it may have finished early
			break
		}
	}
	j.endIfStopped()
}

// FinishEarly ends a job of one flight as if its loader had returned. It is for a loader
// that has set the Outcome, and has more to do that is not for the cache.
func (j *Job[K, V]) FinishEarly() {
	if !j.cleanedUp {
		j.settle(j.Flights)
		j.endIfStopped()
		j.cleanUp()
	}
}

func (e *Engine[K, V]) roundsOf(j *Job[K, V]) rounds[K, V] {
	if e.Fleet == nil {
		return (*noTier[K, V])(j)
	}
	return e.Fleet.Begin(j, j.due, j.Flights)
}

// settle passes on what the loader brought, and reports whether the job may go on.
func (j *Job[K, V]) settle(loaded []*core.Flight[K, V]) bool {
	e, now := j.engine, j.engine.Watch.Now()
	for _, f := range loaded {
		j.complete(f, now)
	}
	if j.over(now) {
		return false
	}
	j.source.Settle()
	if e.Fleet != nil || e.Complete != nil { // only those take time
		now = e.Watch.Now()
	}
	j.finish(loaded, now)
	return true
}

// complete classes a loader's outcome, here where a panic in an error's methods is caught.
func (j *Job[K, V]) complete(f *core.Flight[K, V], ended clock.Instant) {
	out := &f.Outcome
	readyMade := out.Took > ended.Sub(j.called)
	out.Took = max(out.Took, ended.Sub(j.called))
	if out.Err != nil {
		out.Private = out.Private || IsPrivate(out.Err)
		out.WrapsNotFound = errors.Is(out.Err, core.ErrNotFound)
		out.Skipped = !out.WrapsNotFound && errors.Is(out.Err, core.ErrOverloaded) // a read of its own was shed
	}
	if !out.Private && !out.NoStore && j.engine.Complete != nil {
		j.engine.Complete(f.Key, out)
	}
	switch {
	case readyMade || out.Skipped || j.call == sched.Answered:
	case out.Failed() || out.Throttled:
		j.call = sched.Failed
	default:
		j.call = sched.Answered
	}
}

// endIfStopped ends the turn of a job that was stopped, and has kept it until now.
func (j *Job[K, V]) endIfStopped() {
	if j.unfinished == 0 {
		return
	}
	j.unfinished = 0
	if errors.Is(j.Err(), context.Canceled) {
		j.source.Decline() // unlike a timeout, that is no failure of its keys
	}
	j.engine.Sched.Done(&j.ticket, j.call, j.engine.Watch.Now())
}

func (j *Job[K, V]) cleanUp() {
	if j.cleanedUp {
		return
	}
	j.cleanedUp = true
	if j.source != nil { // a key's codec may have panicked
		j.source.End()
	}
	j.engine.nesting.repay(j)
	j.engine.busy.done()
	if j.endedItself && j.addReport(false) {
		j.engine.Callbacks.work(false)
	}
}

// yield gives up the job's turn while it waits for another node.
func (j *Job[K, V]) yield() {
	if j.hasTurn {
		j.engine.Sched.Yield(&j.ticket, j.call, j.engine.Watch.Now())
		j.engine.nesting.repay(j)
		j.hasTurn, j.call = false, sched.NotCalled
	}
}

// over reports whether the job has been stopped. It stops one that is past its
// deadline, in case the process was frozen and the timer has yet to run.
func (j *Job[K, V]) over(now clock.Instant) bool {
	if now > j.due {
		j.engine.Sched.TimeOutDue()
		return true
	}
	return j.Err() != nil
}

// finish releases the callers of flights that have their outcomes.
func (j *Job[K, V]) finish(flights []*core.Flight[K, V], now clock.Instant) {
	if j.over(now) {
		return
	}
	j.unfinished -= int32(len(flights))
	if j.unfinished == 0 {
		// These come first, so that a caller who has been released finds both done.
		if j.endedItself = j.engine.Sched.Done(&j.ticket, j.call, now); !j.endedItself {
			return
		}
		j.cancel(context.Canceled)
		j.leaveLane()
		j.engine.busy.done() // its goroutine still counts
	}
	for _, f := range flights {
		j.engine.finish(f, &f.Outcome, now)
	}
}

func (e *Engine[K, V]) finish(f *core.Flight[K, V], out *core.Outcome[V], now clock.Instant) {
	if unseen := e.Core.Finish(f, out, now); unseen {
		e.logUnseen(out.Err)
	}
}
