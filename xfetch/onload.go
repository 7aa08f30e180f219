package xfetch

import (
	"context"
	"time"

	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
)

// LoadEvent describes one load of one key, for [Options.OnLoad].
type LoadEvent struct {
	Cause Cause
	// Duration is the time that the loader took, for the whole of a batch. For a load
	// that panicked, timed out or was closed, it includes any time in the queue.
	Duration time.Duration
	// Err is the loader's error, [ErrNotFound] included, or else a [*PanicError], a
	// timeout or [ErrClosed].
	Err error
}

// TraceStart describes the work that [Options.Trace] is about to follow: one call of a
// loader, with its time in the queue and its exchange with the shared tier.
type TraceStart struct {
	Cause Cause
	Keys  int // more than one for a batch
}

// TraceEnd is how that work ended.
type TraceEnd struct {
	FromLoader int // keys for which the loader was called
	FromRemote int // keys that the shared tier answered
	// Err is the first error of a key, other than a not-found. It is nil for work that
	// was dropped because nobody wanted it any longer.
	Err error
}

var causeNames = [...]string{CauseMiss: "miss", CauseRefresh: "refresh", CauseAlone: "alone", CauseReload: "reload", CauseBooked: "booked"}

func (c Cause) String() string { return nameOf(causeNames[:], c) }

// InBackground reports whether the call that sets off such a load returns without waiting for it.
func (c Cause) InBackground() bool { return c == CauseRefresh || c == CauseBooked }

// valuesOf returns what Options.LoadContext keeps of a caller's context.
func (c *Cache[K, V]) valuesOf(caller context.Context) context.Context {
	if c.opts.LoadContext == nil {
		return context.Background()
	}
	return context.WithoutCancel(c.opts.LoadContext(caller))
}

// trace begins a job's span.
func (c *Cache[K, V]) trace(values context.Context, j *engine.Job[K, V]) (context.Context, func(stopped error)) {
	traced, end := c.opts.Trace(values, TraceStart{Cause: causeOf(j, j.Flights[0]), Keys: len(j.Flights)})
	if end == nil {
		return context.WithoutCancel(traced), nil
	}
	return context.WithoutCancel(traced), func(stopped error) {
		if stopped != nil {
			end(TraceEnd{Err: stopped})
		} else {
			end(traceEnd(j.Flights))
		}
	}
}

// report tells OnLoad of a job's loads.
func (c *Cache[K, V]) report(values context.Context, j *engine.Job[K, V]) {
	for _, f := range j.Flights {
		if end := f.Ending(); end.Loaded {
			c.callbacks.Call("OnLoad", func() {
				c.opts.OnLoad(values, f.Key, LoadEvent{Cause: causeOf(j, f), Duration: end.Took, Err: end.Err})
			})
		}
	}
}

func causeOf[K comparable, V any](j *engine.Job[K, V], f *core.Flight[K, V]) Cause {
	if j.Booked {
		return CauseBooked
	}
	return causes[f.Cause]
}

func traceEnd[K comparable, V any](flights []*core.Flight[K, V]) (total TraceEnd) {
	for _, f := range flights {
		end := f.Ending()
		if end.Loaded {
			total.FromLoader++
		} else if end.Remote {
			total.FromRemote++
		}
		if total.Err == nil && !end.Answered && !end.Unwanted {
			total.Err = end.Err
		}
	}
	return total
}
