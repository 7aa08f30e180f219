package xfetch

import (
	"context"
	"errors"
	"time"

	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
	"github.com/xfetch/xfetch/internal/own"
)

// Result is a loaded value, with how to keep it. Beside [ErrNotFound], its
// Expires, Tags and NoStore apply to the not-found; beside any error, Private does.
type Result[V any] struct {
	Value V
	// Expires overrides the TTL and its jitter. If it is past, the value is
	// returned but not stored, unless it is within one of the windows below.
	Expires time.Time
	// Tags are names by which [Cache.DeleteTag] can drop the value.
	Tags []string

	// NoStore gives the value to all callers that wait for it, stores nothing, and
	// removes the old value.
	NoStore bool
	// Private gives the value only to the caller that set off the load, and leaves
	// the cache as it was. The other callers load for themselves, in parallel.
	Private bool

	// StaleWhileRevalidate and StaleIfError override the options of those names.
	// Zero means the option's value, and a negative duration means none.
	StaleWhileRevalidate, StaleIfError time.Duration
	// Keep holds the value for this long past its expiry, only to show it to the
	// next loader as old.
	Keep time.Duration
	// LoadTime is how long the value took to load, for a loader that was handed
	// it ready-made. The refresh rule uses it if it is more than the loader took.
	LoadTime time.Duration
}

// Source is where an answer came from.
type Source uint8

const (
	// FromMemory is a value that the cache held: a hit, or a stale answer.
	FromMemory Source = iota
	// FromLoader is a value that the caller waited for a loader to return.
	FromLoader
	// FromRemote is a value that the caller waited for the shared tier to supply.
	FromRemote
)

func (s Source) String() string {
	switch s {
	case FromMemory:
		return "memory"
	case FromLoader:
		return "loader"
	default:
		return "remote"
	}
}

// Info describes the value that [Cache.Fetch] returned. It is zero with an error.
type Info struct {
	Source Source
	Age    time.Duration // since the value was loaded or set, to within a millisecond
	Stale  bool          // the value has expired, and a stale window allowed it
	Shared bool          // the caller waited for a load that another call set off
}

var errNilLoader = errors.New("xfetch: there is nothing to load with: Fetch was given a nil loader")

// Fetch is Get with a loader of its own, which says how to keep its value. The
// loader is shown the value that it replaces, or nil, so that it can revalidate;
// it must not change that value.
//
// The loader may run after Fetch has returned, even on a hit, and its result goes
// to other callers of the key. So it must not use a request, a transaction or
// anything else that ends with the call.
func (c *Cache[K, V]) Fetch(ctx context.Context, key K, load func(ctx context.Context, key K, old *V) (Result[V], error)) (V, Info, error) {
	if e := c.core.Hit(&key); e != nil {
		return c.describeHit(e)
	}
	var a core.Answer[K, V]
	if load == nil {
		c.core.ReadMemory(&a, key, c.watch.Now(), errNilLoader)
	} else {
		c.read(ctx, &a, key, func(core.Cause) engine.Loader[K, V] { return c.adapt(load) },
			func() (engine.Booking[K, V], bool) { return c.bookingOf(load, 0) })
	}
	return c.describe(&a)
}

func (c *Cache[K, V]) describeHit(e *entry.Entry[K, V]) (V, Info, error) {
	age := max(0, c.watch.Recent().Sub(e.Born))
	return c.copyOf(e.Value), Info{Age: age}, nil
}

// describe turns a final answer into the results of a Fetch.
func (c *Cache[K, V]) describe(a *core.Answer[K, V]) (V, Info, error) {
	value, err := c.valueOf(a)
	if err != nil {
		return value, Info{}, err
	}
	info := Info{Age: c.watch.Now().Sub(a.Entry.Born), Stale: a.Stale, Shared: a.Loaded && !a.Leader}
	if a.Remote {
		info.Source = FromRemote
	} else if a.Loaded {
		info.Source = FromLoader
	}
	return value, info, nil
}

// resultLoader is the loader of a Fetch. It takes one flight.
type resultLoader[K comparable, V any] struct {
	cache *Cache[K, V]
	load  Loader[K, V]
}

// adapt returns nil for nil.
func (c *Cache[K, V]) adapt(load Loader[K, V]) engine.Loader[K, V] {
	if load == nil {
		return nil
	}
	return &resultLoader[K, V]{c, load}
}

func (c *Cache[K, V]) bookingOf(load Loader[K, V], holds int64) (engine.Booking[K, V], bool) {
	return engine.Booking[K, V]{Loader: c.adapt(load), Holds: max(0, holds)}, load != nil
}

func (l *resultLoader[K, V]) Load(j *engine.Job[K, V], flights []*core.Flight[K, V]) {
	c := l.cache
	var old *V
	if e := flights[0].Old; e != nil {
		old = new(c.copyOf(e.Value))
	}
	r, err := l.load(j.Context(), flights[0].Key, old)
	flights[0].Outcome = c.outcomeOfResult(&r, err)
	if len(r.Tags) == 0 && errors.Is(err, ErrNotFound) {
		flights[0].Outcome.Tags = unknownTags
	}
}

func (c *Cache[K, V]) outcomeOfResult(r *Result[V], err error) core.Outcome[V] {
	out := core.Outcome[V]{
		Value: r.Value, Err: err, Took: r.LoadTime, Tags: own.Strings(r.Tags), NoStore: r.NoStore, Private: r.Private,
		Windows: entry.Windows{StaleWhileRevalidate: r.StaleWhileRevalidate, StaleIfError: r.StaleIfError, Keep: r.Keep},
	}
	if !r.Expires.IsZero() {
		out.Expiry, out.OwnExpiry = c.watch.InstantOf(r.Expires), true
	}
	return out
}
