package xfetch

import (
	"context"
	"sync/atomic"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
	"github.com/xfetch/xfetch/internal/fleet"
	"github.com/xfetch/xfetch/internal/throttle"
	"github.com/xfetch/xfetch/shard"
)

// Cache holds values by key, loads those it lacks, and refreshes those in use
// before they expire. It is safe for concurrent use.
//
// Most programs need only [Cache.Get], [Cache.GetMany], [Cache.Set], [Cache.Delete],
// [Cache.DeleteTag], [Cache.Reload], [Cache.Stats], and [Cache.Shutdown] or [Cache.Close].
//
// The rest are for special needs:
//
//   - Other reads: [Cache.Fetch], [Cache.ReloadIfOlder], [Cache.Lookup] and [Cache.Peek].
//   - Other invalidations: [Cache.Clear], [Cache.DeleteTags], [Cache.ExpireTag] and [Cache.SetResult].
//   - Looking inside: [Cache.Len], [Cache.All], [Cache.Entries], [Cache.Inspect] and [Cache.Record].
//   - Operating: [Cache.Save], [Cache.Restore], [Cache.Resize], [Cache.SetTTL] and [Cache.Admit].
//   - Building another cache on this one: [Cache.Hit], [Cache.FetchWith],
//     [Cache.FetchWithBooking], [Cache.ReloadWith] and [Cache.Current].
type Cache[K comparable, V any] struct {
	core  *core.Core[K, V]
	watch *clock.Stopwatch
	opts  Options[K, V]
	fleet *fleet.Node[K, V] // nil without Options.Remote

	engine *engine.Engine[K, V]
	handle[K, V]
	log *throttle.Log

	pickLoad, pickLoadMany engine.Picker[K, V]

	callbacks *engine.Callbacks // nil without OnRemove, OnLoad and Trace

	snapshotSkips atomic.Uint64
}

type handle[K comparable, V any] = engine.Handle[K, V]

// New returns an empty cache, or an error that names each bad option.
func New[K comparable, V any](opts Options[K, V]) (*Cache[K, V], error) { return newCache(opts, nil) }

// newCache takes the shards' hash from tests, and nil otherwise.
func newCache[K comparable, V any](opts Options[K, V], hash func(K) uint64) (*Cache[K, V], error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	opts.fillDefaults()
	watch := clock.Start(opts.Clock)
	c := &Cache[K, V]{
		core: core.New[K, V](core.Config[K]{
			Config:               shard.Config[K]{MaxEntries: opts.MaxEntries, MaxBytes: opts.MaxBytes, Watch: watch, Hash: hash},
			TTL:                  opts.TTL,
			ValuesExpire:         opts.Expires != nil,
			Mode:                 entry.Mode(opts.Refresh),
			Beta:                 opts.Beta,
			Jitter:               opts.Jitter,
			StaleWhileRevalidate: opts.StaleWhileRevalidate,
			StaleIfError:         opts.StaleIfError,
			NotFoundTTL:          opts.NotFoundTTL,
		}),
		watch: watch,
		opts:  opts,
		log:   throttle.New(opts.Logger, opts.Clock.Now),
	}
	c.startEngine()
	if opts.OnRemove != nil {
		c.observeRemovals()
	}
	if opts.Remote != nil {
		if err := c.joinFleet(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Cache[K, V]) startEngine() {
	opts := &c.opts
	cfg := engine.Config[K, V]{
		Core: c.core, Watch: c.watch, Logger: opts.Logger, Log: c.log,
		LoadTimeout: opts.LoadTimeout, MaxConcurrentLoads: opts.MaxConcurrentLoads, DisableAdaptiveLimit: opts.DisableAdaptiveLimit,
		MaxBatch: opts.MaxBatch, Class: opts.Class,
	}
	cfg.Load, cfg.LoadMany = c.ownLoaders()
	c.pickLoad, c.pickLoadMany = c.pickerOf(cfg.Load), c.pickerOf(cfg.LoadMany)
	if opts.Tags != nil || opts.Expires != nil || opts.Size != nil {
		cfg.Complete = c.applyOptions
	}
	if opts.LoadContext != nil {
		cfg.Values = c.valuesOf
	}
	if opts.OnRemove != nil || opts.OnLoad != nil || opts.Trace != nil {
		c.callbacks = engine.NewCallbacks(c.log)
		cfg.Callbacks = c.callbacks
	}
	if opts.OnLoad != nil {
		cfg.Report = c.report
	}
	cfg.TraceWait = opts.TraceWait
	if opts.Trace != nil {
		cfg.Trace = c.trace
	}
	c.engine = engine.New(cfg)
	c.handle = c.engine.Handle()
}

// Get returns the key's value. A live value is returned at once, even if ctx has
// ended, and may be refreshed in the background. Otherwise Get waits for the
// key's load until ctx ends; the load itself goes on.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	if e := c.core.Hit(&key); e != nil {
		return c.copyOf(e.Value), nil
	}
	return c.getSlowly(ctx, key)
}

// getSlowly is apart from Get to keep a hit's stack frame small.
func (c *Cache[K, V]) getSlowly(ctx context.Context, key K) (V, error) {
	var a core.Answer[K, V]
	if c.engine.Load == nil {
		c.core.ReadMemory(&a, key, c.watch.Now(), errNoLoad)
	} else {
		c.read(ctx, &a, key, c.pickLoad, c.bookLoad)
	}
	return c.valueOf(&a)
}

// Reload loads the key now and returns the result, while other callers keep the
// present value. It never joins a load in flight but supersedes it, which also
// frees a key from a stuck load. It does not wait out a back-off. If the load
// fails, Reload returns the error, and the present value stays.
func (c *Cache[K, V]) Reload(ctx context.Context, key K) (V, error) {
	if c.engine.Load == nil {
		return c.valueOf(&core.Answer[K, V]{Err: errNoLoad})
	}
	return c.valueOf(new(c.reload(ctx, key, c.pickLoad)))
}

// Peek returns the key's value if it is in memory and live. It does not load or
// refresh, and does not count as a read.
func (c *Cache[K, V]) Peek(key K) (value V, ok bool) {
	if e := c.core.Peek(key); e != nil {
		return c.copyOf(e.Value), true
	}
	return value, false
}

// Len returns the number of entries in memory. That includes remembered
// not-founds, and expired values until they are released: within a second of the
// end of their stale windows.
func (c *Cache[K, V]) Len() int { return c.core.Len() }

// Close empties the cache, cancels the contexts of its loads, and releases their
// callers with [ErrClosed]. It waits for OnRemove and OnLoad, unless one of them has
// called it. Unlike [Cache.Shutdown] it does not wait for loaders.
// Closing again does nothing. The only error is [ErrRemote].
func (c *Cache[K, V]) Close() error { return c.engine.Close() }

// Shutdown closes the cache gracefully. Loads that have begun answer their callers and reach
// [Options.Remote], and when it returns nil, no loader is running. Meanwhile hits are served,
// and a read that would begin a load gets a value that StaleIfError allows, or [ErrClosed].
//
// If ctx ends first, Shutdown closes the cache all the same, waits for nothing more, and
// returns the context's error. The only other error is [ErrRemote].
func (c *Cache[K, V]) Shutdown(ctx context.Context) error { return c.engine.Shutdown(ctx) }

func (c *Cache[K, V]) copyOf(value V) V {
	if c.opts.Clone == nil {
		return value
	}
	return c.opts.Clone(value)
}

func (c *Cache[K, V]) valueOf(a *core.Answer[K, V]) (value V, err error) {
	if a.Err != nil {
		return value, a.Err
	}
	return c.copyOf(a.Entry.Value), nil
}
