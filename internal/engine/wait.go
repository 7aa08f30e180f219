package engine

import (
	"context"
	"slices"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
)

// Read fills in a, which must be zero. On a miss it joins the key's flight, or leads one.
func (e *Engine[K, V]) Read(a *core.Answer[K, V], key K) { e.Core.Read(a, key, e.Watch.Now()) }

// Reload leads a flight that supersedes the key's, and ignores a back-off.
func (e *Engine[K, V]) Reload(caller context.Context, key K) core.Answer[K, V] {
	// A reload joins nothing, so nesting would never see this cycle close.
	if e.isLoading(caller, key) {
		return core.Answer[K, V]{Err: errCycle}
	}
	return e.Core.BeginReload(key, e.Watch.Now())
}

// isLoading reports whether caller is the key's loader, or one that it has set off. Under
// MaxBatch a job of several keys does not tell: the caller may be working on another of them.
func (e *Engine[K, V]) isLoading(caller context.Context, key K) bool {
	for j := e.CallingJob(caller); j != nil; j = j.parent {
		if (e.MaxBatch == 0 || len(j.Flights) == 1) && slices.ContainsFunc(j.Flights, func(f *core.Flight[K, V]) bool { return f.Key == key }) {
			return true
		}
	}
	return false
}

// Untangle is for a reader whose Wait has ended without its flight. Under MaxBatch, a cycle
// may be there only because keys happened to share a call, as when a loader reads each key's
// parent. The reader is then given a flight of its own to lead.
//
// That one gets a job to itself, so a true cycle comes to light when it is read again.
func (e *Engine[K, V]) Untangle(caller context.Context, a *core.Answer[K, V], key K) {
	if e.MaxBatch > 0 && a.Err == errCycle && !e.isLoading(caller, key) { //nolint:errorlint // Wait sets it bare
		e.Core.ReadAlone(a, key, e.Watch.Now())
	}
}

// Joined tells the scheduler that one more reader waits for a flight, in case it is queued.
func (e *Engine[K, V]) Joined(f *core.Flight[K, V]) {
	if ticket := f.Ticket.Load(); ticket != nil && e.Sched.AnyQueued() {
		e.Sched.Joined(ticket, e.Watch.Now())
	}
}

// Leave takes off a flight a reader that has waited since then. It reports false if the
// flight has ended after all: its Done is then about to be closed.
func (e *Engine[K, V]) Leave(f *core.Flight[K, V], since clock.Instant) bool {
	if !e.Core.Leave(f) {
		return false
	}
	if ticket := f.Ticket.Load(); ticket != nil && !ticket.Work.Awaited() {
		now := e.Watch.Now()
		e.Sched.Abandoned(ticket, now.Sub(since), now)
	}
	return true
}

// FallBack makes a the key's old value, if that may stand in for a slow load, and leaves the flight.
func (e *Engine[K, V]) FallBack(a *core.Answer[K, V]) bool {
	f, since := a.Flight, a.Since
	if f.IsDone() || a.Reloads() || !e.Core.FallBack(a) {
		return false
	}
	e.Leave(f, since)
	return true
}

// Wait returns once a's flight is done. If ctx ends first, a becomes its error. Once
// softTimeout is closed, a may become an old value.
func (e *Engine[K, V]) Wait(ctx context.Context, a *core.Answer[K, V], softTimeout <-chan struct{}) {
	f := a.Flight
	// Under MaxBatch, a flight's leader may be waiting for a call that another reader began.
	if e.TraceWait != nil && (!a.Leader || e.MaxBatch > 0) && !f.IsDone() {
		defer e.traceWait(ctx, f)()
	}
	parent := e.CallingJob(ctx)
	if parent != nil && !e.nesting.enter(parent, f) {
		e.Leave(f, a.Since)
		a.Flight, a.Err = nil, errCycle
		return
	}
	if parent != nil && e.MaxBatch > 0 && f.Ticket.Load() == nil {
		e.hurry(f)
	}
	if !a.Leader {
		e.Joined(f)
	}
	if ctx.Done() == nil && softTimeout == nil {
		<-f.Done // much cheaper than a select
	} else {
		e.waitOrLeave(ctx, a, softTimeout)
	}
	if parent != nil {
		e.nesting.leave(parent, f)
	}
}

// waitOrLeave prefers a load that is done to a context that has ended too.
func (e *Engine[K, V]) waitOrLeave(ctx context.Context, a *core.Answer[K, V], softTimeout <-chan struct{}) {
	f := a.Flight
	for a.Flight != nil && !f.IsDone() {
		select {
		case <-f.Done:
		case <-softTimeout:
			softTimeout = nil
			e.FallBack(a)
		case <-ctx.Done():
			if e.Leave(f, a.Since) {
				a.Flight, a.Err = nil, ctx.Err()
			} else {
				<-f.Done
			}
		}
	}
}
