package engine

import (
	"context"
	"hash/maphash"

	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
)

// This file has the two ends of a booking, in order: a read leaves its loader (KeepFresh, Book),
// and a timer starts the load (startBooked). What lies between is in internal/core/book.go.

// Booking is what a reader leaves behind for a refresh that a timer starts.
type Booking[K comparable, V any] struct {
	// Loader runs at most once, since it may use up what it holds. Nil means Config.Load,
	// or Config.LoadMany if there is a Batch or a MaxBatch.
	Loader Loader[K, V]
	Holds  int64      // the bytes that Loader keeps alive, which count against MaxBytes
	Batch  core.Batch // zero for a loader that takes one key
}

// Booker returns a reader's booking, or false if it has none to give. It runs as a Picker does.
type Booker[K comparable, V any] func() (Booking[K, V], bool)

// KeepFresh books or starts the refresh that a read's final answer asks for, if any.
func (e *Engine[K, V]) KeepFresh(caller context.Context, target sched.Target, a *core.Answer[K, V], pick Picker[K, V], book Booker[K, V]) {
	if a.Book {
		a.Refresh = len(e.Book(caller, target, book, a.Entry)) > 0
	}
	if a.Refresh {
		e.Refresh(caller, target, pick, a.Entry)
	}
}

// Book books the refreshes of entries that one call has read. It returns those that could
// not be booked, and should be refreshed at once.
func (e *Engine[K, V]) Book(caller context.Context, target sched.Target, book Booker[K, V], entries ...*entry.Entry[K, V]) (due []*entry.Entry[K, V]) {
	b, ok := e.newBooking(caller, target, book)
	now := e.Watch.Now()
	for _, read := range entries {
		if ok && e.Core.Book(read, b, now) {
			continue
		}
		if e.Core.DeclineBooking(read, now) {
			due = append(due, read)
		}
	}
	return due
}

// targetSeed is secret, so that no client can choose a class that joins another's batch.
var targetSeed = maphash.MakeSeed()

// newBooking runs the user's code that a load needs of its caller. A panic there books
// nothing, because a read of a live value never fails.
func (e *Engine[K, V]) newBooking(caller context.Context, target sched.Target, book Booker[K, V]) (_ core.Booking[K, V], ok bool) {
	defer func() {
		if r := recover(); r != nil {
			e.logUnseen(newPanicError(r))
		}
	}()
	given, ok := book()
	b := core.Booking[K, V]{Holds: given.Holds, Batch: given.Batch, Once: given.Loader != nil}
	if e.MaxBatch > 0 && !b.Once {
		b.Batch = core.Batch{ID: maphash.Comparable(targetSeed, target), Size: e.MaxBatch}
	}
	if !ok || !b.Once && e.Values == nil {
		return b, ok // the driver's own functions will do, and take no memory
	}
	load, values := given.Loader, context.Context(nil)
	if load == nil && b.Batch.Size > 0 {
		load = e.LoadMany
	} else if load == nil {
		load = e.Load
	}
	if e.Values != nil {
		values = e.Values(caller)
	}
	b.Start = func(due []*entry.Entry[K, V]) { e.startBooked(target, load, values, due) }
	return b, true
}

func (e *Engine[K, V]) driveBookings() {
	e.Core.Drive(core.Driver[K, V]{
		Alarm:     e.Watch,
		HasRoom:   func() bool { return e.Sched.MayRefresh() && e.keepsUp() },
		Start:     func(due []*entry.Entry[K, V]) { e.startBooked(e.TargetOf(due[0].Key), e.Load, nil, due) },
		StartMany: func(due []*entry.Entry[K, V]) { e.startBooked(e.TargetOf(due[0].Key), e.LoadMany, nil, due) },
	})
}

// startBooked runs on the timer. values is what Config.Values made of the booker's context.
func (e *Engine[K, V]) startBooked(target sched.Target, load Loader[K, V], values context.Context, due []*entry.Entry[K, V]) {
	if flights := e.beginRefreshes(target, due); len(flights) > 0 {
		j := e.newJob(target, flights)
		j.Booked, j.values = true, values
		j.open(flights[0].Began, func() Loader[K, V] {
			if e.busy.refuses() {
				return nil
			}
			return load
		})
	}
}

// Refresh replaces entries with one background load, if the origin has room for it.
func (e *Engine[K, V]) Refresh(caller context.Context, target sched.Target, pick Picker[K, V], due ...*entry.Entry[K, V]) {
	if flights := e.beginRefreshes(target, due); len(flights) > 0 {
		e.Start(caller, target, pick, flights...)
	}
}

func (e *Engine[K, V]) keepsUp() bool { return !e.Callbacks.Behind() && !e.busy.refuses() }

func (e *Engine[K, V]) beginRefreshes(target sched.Target, due []*entry.Entry[K, V]) (flights []*core.Flight[K, V]) {
	if !e.Sched.MayRefreshFor(target) || !e.keepsUp() {
		return nil
	}
	now := e.Watch.Now()
	early := e.Sched.MayRefreshEarly(target, now)
	for _, old := range due {
		if !early && old.Live(now) {
			continue
		}
		if f := e.Core.BeginRefresh(old, now); f != nil {
			flights = append(flights, f)
		}
	}
	return flights
}
