// Package engine runs a cache's loads. It gives the flights of package core their
// goroutines, timeouts and turns at the origin, and starts booked refreshes.
//
// A read never blocks. [Engine.Read] answers with an entry, an error, or a flight:
//
//   - The reader that leads the flight gives it a loader, with [Engine.Start].
//   - Each reader waits for the flight's Done, or else calls [Engine.Leave].
//     [Engine.Wait] does that for a reader who has nothing else to wait for.
//   - Core.Collect then gives the answer, which may be another flight.
//
// Packages xfetch and httpcache are its clients.
package engine

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/fleet"
	"github.com/xfetch/xfetch/internal/sched"
	"github.com/xfetch/xfetch/internal/throttle"
)

// Config sets up an [Engine]. Each function may be nil, and may run a user's code.
type Config[K comparable, V any] struct {
	Core   *core.Core[K, V]
	Watch  *clock.Stopwatch
	Logger *slog.Logger
	Log    *throttle.Log

	LoadTimeout          time.Duration
	MaxConcurrentLoads   int
	DisableAdaptiveLimit bool

	// Load and LoadMany are the cache's own loaders, whose bookings need no memory.
	Load, LoadMany Loader[K, V]
	// MaxBatch, if not zero, is how many keys of any readers a call of LoadMany may have.
	MaxBatch int
	// Class names the class of a key's loads.
	Class func(K) string
	// Values returns what a load's context keeps of its caller's.
	Values func(caller context.Context) context.Context
	// Complete adds tags, an expiry and a weight to an outcome that may be stored.
	Complete func(K, *core.Outcome[V])

	// Callbacks is set if Trace or Report is, or if values that a job removes are queued there.
	Callbacks *Callbacks
	// Trace is called once a job has its loader. It returns the load's new values, and a
	// function to call once, with an error only if the job had been stopped by then.
	Trace func(values context.Context, j *Job[K, V]) (context.Context, func(stopped error))
	// TraceWait is called as a reader begins to wait for a load that it may not have set off.
	TraceWait func(caller context.Context) (end func(load context.Context))
	// Report is told of each job once its callers have been released.
	Report func(values context.Context, j *Job[K, V])
}

// Engine is safe for concurrent use.
type Engine[K comparable, V any] struct {
	Config[K, V]
	Sched *sched.Scheduler
	Fleet *fleet.Node[K, V] // nil without a shared tier; set before the first read

	nesting   nesting[K, V]
	gatherer  gatherer[K, V]
	busy      activity
	shedCalls atomic.Uint64 // of Admit
}

// New returns an engine, and lets reads of its core book refreshes.
func New[K comparable, V any](cfg Config[K, V]) *Engine[K, V] {
	e := &Engine[K, V]{Config: cfg}
	e.Sched = sched.New(sched.Config{
		Watch: cfg.Watch, Timeout: cfg.LoadTimeout, Ceiling: cfg.MaxConcurrentLoads,
		DisableAdaptiveLimit: cfg.DisableAdaptiveLimit, OnCongestion: e.logCongestion,
	})
	e.driveBookings()
	return e
}

// TargetOf returns where a key's loads go. A panic in Class leaves the key in the default
// class, because a read of a live value never fails.
func (e *Engine[K, V]) TargetOf(key K) (target sched.Target) {
	if e.Class != nil {
		defer LogPanic(e.Log, "Class")
		target.Class = e.Class(key)
	}
	return target
}

// Handle is embedded in a public type, so that [Of] can find that type's engine and users cannot.
type Handle[K comparable, V any] struct{ held *Engine[K, V] }

// Handle returns a handle of e.
func (e *Engine[K, V]) Handle() Handle[K, V] { return Handle[K, V]{e} }

func (h Handle[K, V]) engineOf() *Engine[K, V] { return h.held }

// Of returns the engine of an xfetch.Cache.
func Of[K comparable, V any](cache interface{ engineOf() *Engine[K, V] }) *Engine[K, V] {
	return cache.engineOf()
}
