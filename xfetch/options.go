package xfetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
)

// Refresh is a rule for refreshing a value before it expires.
type Refresh uint8

const (
	// Adaptive is XFetch in which a read also books the refresh, for the last safe
	// moment. It keeps the busiest keys warm for about 15% more loads at most, and
	// spreads out keys that expire together.
	Adaptive = Refresh(entry.Adaptive)
	// Classic is XFetch as published. It protects keys that are read many times
	// within one load time, at the least cost in extra loads.
	Classic = Refresh(entry.Classic)
	// Never lets values expire. Loads are still shared.
	Never = Refresh(entry.Never)
)

const (
	defaultMaxEntries  = 100_000
	defaultLoadTimeout = 30 * time.Second
)

// Options configure a [Cache]. Only TTL is required. Most programs also set Load or
// LoadMany, and perhaps MaxEntries, NotFoundTTL, StaleIfError and Tags.
type Options[K comparable, V any] struct {
	// Name is in every line that the cache logs, as the attribute "cache".
	Name string
	// TTL is the life of a value, from the end of its load.
	TTL time.Duration

	// Load is the loader of Get and Reload. It runs on its own goroutine, and may
	// run after the call that set it off has returned, so whatever the answer
	// depends on belongs in the key. It may read other keys of the same cache if
	// it passes on its context.
	Load func(ctx context.Context, key K) (V, error)
	// LoadResult takes the place of Load, for values that bring their own lifetime, tags
	// or validator. It is shown the value that it replaces, or nil, and must not change it.
	LoadResult Loader[K, V]
	// LoadMany is the loader of GetMany, and of Get if there is no other. A key that it
	// leaves out is not found. If only some keys fail, it should return [KeyErrors].
	// Without it, GetMany makes a call for each key.
	LoadMany func(ctx context.Context, keys []K) (map[K]V, error)
	// MaxBatch lets the misses and refreshes of separate calls, Get included, share calls of
	// LoadMany, with up to this many keys of one Class. A miss waits only while another call
	// is running, and for 10 ms at most. A shared call has the LoadContext values of one of
	// its callers, so put whatever they differ in, such as a tenant, in Class.
	MaxBatch int

	// Tags returns the names by which DeleteTag can drop a value. It is called for each
	// value that is loaded, set or restored, and adds to any tags of its Result. A
	// not-found has no value, so with this option any DeleteTag drops it.
	Tags func(key K, value V) []string
	// Expires returns when a value must expire at the latest, such as a token's own
	// expiry, or the zero time. It is called as Tags is, and can only shorten a life.
	// Stale windows run from the shortened expiry.
	Expires func(key K, value V) time.Time

	// MaxEntries is a strict bound on entries. Zero means 100,000, or no bound if
	// MaxBytes is set.
	MaxEntries int
	// MaxBytes is a strict bound on the sum of Size over all entries.
	MaxBytes int64
	// Size returns the bytes that an entry counts for. It is needed for MaxBytes.
	Size func(key K, value V) int64

	// Refresh is the rule for early refresh. The default is Adaptive.
	Refresh Refresh
	// Beta is how eagerly to refresh: more means fewer waiting reads and more
	// loads. Zero means 1.
	Beta float64
	// Jitter shortens each TTL by a random part, up to this fraction in [0, 1).
	Jitter float64

	// StaleWhileRevalidate is how long past its expiry a value is returned at
	// once, while a load runs in the background.
	StaleWhileRevalidate time.Duration
	// StaleIfError is how long past its expiry a value is returned in place of
	// a failed load's error.
	StaleIfError time.Duration
	// SoftTimeout is how long a caller waits for a load before it takes a value
	// that StaleIfError allows. The load goes on. Zero means off.
	SoftTimeout time.Duration
	// NotFoundTTL is how long a loader's ErrNotFound is remembered.
	NotFoundTTL time.Duration

	// LoadTimeout limits one load, its time in the queue included. Zero means 30 s.
	LoadTimeout time.Duration
	// MaxConcurrentLoads is a ceiling on the calls of loaders at one time. At the
	// ceiling a refresh is put off, and a miss queues. A loader lends its turn to the
	// loads that it waits for. Zero means 256 refreshes, and any number of misses
	// until the origin is congested: the cache then finds a limit by itself.
	MaxConcurrentLoads int
	// Class names the tenant, shard or backend that a key's loads go to. One that hangs,
	// fails or floods the origin then leaves the others their loads and retries, and no
	// call of LoadMany has keys of two. It must be quick, and give a key the same name each time.
	Class func(key K) string
	// DisableAdaptiveLimit leaves a congested origin with no limit but MaxConcurrentLoads.
	DisableAdaptiveLimit bool
	// LoadContext returns the values that a load's context holds, such as a trace.
	// It runs on the goroutine of the caller that sets off the load, and must copy
	// only what is safe to keep after that caller has left: routers recycle their
	// contexts. The deadline and cancellation of its result are ignored. With Remote
	// it also gives the values of the requests that Lookup and the invalidations make.
	LoadContext func(caller context.Context) context.Context

	// OnRemove is called exactly once for each value that was stored, when it leaves the
	// cache. It runs under no lock, perhaps on several goroutines at once, and may call
	// the cache. A caller that read the value earlier may still be using it.
	//
	// Without Remote, a call of Set, Delete, DeleteTag, Clear or Resize reports what it
	// removes before it returns. Other removals are reported in the background, and
	// Close waits for them. A panic is logged.
	OnRemove func(key K, value V, why Removal)
	// OnLoad is called once for each load of a key from the origin, however it ends. It
	// runs in the background once the load's callers have their answer, and may call the
	// cache. Its context has the load's values, and does not end. A panic is logged.
	//
	// No call of OnLoad or OnRemove is dropped. While too many wait, so do new misses.
	OnLoad func(ctx context.Context, key K, event LoadEvent)
	// Trace begins a span for each call of a loader, before it queues or asks Remote:
	// see package xfetchotel. It is given the values from LoadContext, and returns those
	// that the load gets in their place. end is called once, as OnLoad is.
	Trace func(ctx context.Context, start TraceStart) (_ context.Context, end func(TraceEnd))
	// TraceWait begins a span for a read that waits for another's load, and under MaxBatch
	// for any miss. It and end run on the reader's goroutine. end is given the context that
	// Trace returned for that load, or an empty one if its batch was still being gathered.
	TraceWait func(reader context.Context) (end func(load context.Context))

	// Clone gives each caller its own copy of a value. Without it, all callers
	// share one value, and none may change it.
	Clone func(V) V

	// Remote shares values, loads and invalidations with the same cache on other
	// nodes: see package redistier. New then waits a moment for it to connect, and
	// refuses key and value types that it cannot encode.
	Remote Remote
	// Codec encodes values for snapshots and the shared tier. Without it they are
	// stored as msgpack, and a type that would not come back whole is refused there.
	Codec Codec[V]
	// KeyCodec is the same for keys. Equal keys must give equal bytes, and different
	// keys different bytes.
	KeyCodec Codec[K]

	// Clock is the source of time. The default is the real clock, which also
	// works inside testing/synctest.
	Clock clock.Clock
	// Logger reports failed loads that no caller saw. The default is [slog.Default].
	Logger *slog.Logger
}

func (o *Options[K, V]) check() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf("xfetch: Options."+format, args...))
		}
	}
	require(o.TTL > 0, "TTL is required and must be positive, not %v", o.TTL)
	require(o.Load == nil || o.LoadResult == nil, "LoadResult takes the place of Options.Load, so set only one of them")
	require(o.MaxBatch >= 0, "MaxBatch must not be negative, but is %d", o.MaxBatch)
	require(o.MaxBatch <= 0 || o.LoadMany != nil, "MaxBatch needs Options.LoadMany, to load each batch")
	require(o.MaxBatch <= 0 || o.LoadResult == nil, "MaxBatch cannot go with Options.LoadResult: every load would go through LoadMany, which gives no Result")
	require(o.MaxEntries >= 0, "MaxEntries must not be negative, but is %d", o.MaxEntries)
	require(o.MaxBytes >= 0, "MaxBytes must not be negative, but is %d", o.MaxBytes)
	require(o.MaxBytes <= 0 || o.Size != nil, "MaxBytes needs Options.Size, to weigh each entry")
	require(o.Refresh <= Never, "Refresh must be Adaptive, Classic or Never, not %d", o.Refresh)
	require(o.Beta >= 0 && !math.IsInf(o.Beta, 0), "Beta must be finite and not negative, but is %v", o.Beta)
	require(o.Jitter >= 0 && o.Jitter < 1, "Jitter must be in [0, 1), but is %v", o.Jitter)
	require(o.StaleWhileRevalidate >= 0, "StaleWhileRevalidate must not be negative, but is %v", o.StaleWhileRevalidate)
	require(o.StaleIfError >= 0, "StaleIfError must not be negative, but is %v", o.StaleIfError)
	require(o.SoftTimeout >= 0, "SoftTimeout must not be negative, but is %v", o.SoftTimeout)
	require(o.NotFoundTTL >= 0, "NotFoundTTL must not be negative, but is %v", o.NotFoundTTL)
	require(o.LoadTimeout >= 0, "LoadTimeout must not be negative, but is %v", o.LoadTimeout)
	require(o.MaxConcurrentLoads >= 0, "MaxConcurrentLoads must not be negative, but is %d", o.MaxConcurrentLoads)
	return errors.Join(errs...)
}

func (o *Options[K, V]) fillDefaults() {
	if o.MaxEntries == 0 && o.MaxBytes == 0 {
		o.MaxEntries = defaultMaxEntries
	}
	o.Beta = cmp.Or(o.Beta, 1)
	o.LoadTimeout = cmp.Or(o.LoadTimeout, defaultLoadTimeout)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Name != "" {
		o.Logger = o.Logger.With(slog.String("cache", o.Name))
	}
	if o.Clock == nil {
		o.Clock = clock.Real{}
	}
}
