// Package core is the cache without its concurrency. It looks up, decides,
// begins a load and finishes one, and never waits or calls a user's code.
// Package engine drives it with goroutines, and package sim with events.
package core

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/own"
	"github.com/xfetch/xfetch/shard"
)

// These are documented where package xfetch exports them.
var (
	ErrNotFound   = errors.New("xfetch: not found")
	ErrBackoff    = errors.New("xfetch: backing off after repeated load failures")
	ErrClosed     = errors.New("xfetch: cache is closed")
	ErrOverloaded = errors.New("xfetch: the origin is overloaded, so the load was shed")
)

// ErrUnwanted ends a load that was dropped or cancelled because nobody waited for
// it. No reader gets it: one that joined at that moment reads again.
var ErrUnwanted = errors.New("xfetch: nobody was waiting for the load")

var errKeyNaN = errors.New("xfetch: key holds a NaN, so it is not equal to itself")

// Config is the cache's options, checked and with defaults filled in.
type Config[K comparable] struct {
	shard.Config[K]
	TTL                  time.Duration // at first: see SetTTL
	ValuesExpire         bool          // a value may say that it expires before its TTL ends
	Mode                 entry.Mode
	Beta                 float64
	Jitter               float64
	StaleWhileRevalidate time.Duration
	StaleIfError         time.Duration
	NotFoundTTL          time.Duration
	// Random is uniform on [0, 1). Nil means the runtime's generator.
	Random func() float64
}

// Core is safe for concurrent use, if Config.Random is.
type Core[K comparable, V any] struct {
	table *shard.Table[K, V]
	watch *clock.Stopwatch
	sides []side[K, V] // by shard
	cfg   Config[K]

	values own.Copier[V] // for Set, whose caller may reuse the memory

	closed   atomic.Bool
	tagDrops atomic.Pointer[tagDrop] // the latest
	rule     entry.Rule

	retries        retryBudgets
	failureSweeper failureSweeper

	ttl          lifetime
	removals     RemovalObserver[K, V]
	lookupMisses lookupMisses
	booker       booker[K, V]
	deletedNames deletedNames
}

// side is what the core knows about one shard's keys besides their entries.
// The shard's lock guards it, so that a load and an invalidation of one key
// are ordered by one lock.
type side[K comparable, V any] struct {
	flights  map[K]*Flight[K, V]
	peak     int // of flights
	reloads  []reload[K, V]
	failures failures[K]
	restores restores[K]
	tally    Tally
	bookings bookings[K, V]
}

// New returns an empty core.
func New[K comparable, V any](cfg Config[K]) *Core[K, V] {
	if cfg.Random == nil {
		cfg.Random = rand.Float64
	}
	c := &Core[K, V]{
		table:  shard.New[K, V](cfg.Config),
		watch:  cfg.Watch,
		cfg:    cfg,
		values: own.NewCopier[V](),
		rule:   entry.Rule{Mode: cfg.Mode, Beta: cfg.Beta, Random: cfg.Random},
	}
	c.sides = make([]side[K, V], c.table.Shards())
	c.tagDrops.Store(&tagDrop{})
	c.ttl.nanos.Store(int64(cfg.TTL))
	c.initBookings()
	return c
}

// Len returns the number of entries.
func (c *Core[K, V]) Len() int { return c.table.Len() }

// Bytes returns the weight of all entries.
func (c *Core[K, V]) Bytes() int64 { return c.table.Bytes() }

// KeySize returns the bytes of a key, with its strings.
func (c *Core[K, V]) KeySize(key K) int64 { return c.table.KeySize(key) }

// CopyKey returns a key that may be kept. An entry's own would keep its value alive.
func (c *Core[K, V]) CopyKey(key K) K { return c.table.CopyKey(key) }

// Fits reports whether an entry of this weight can be stored at all.
func (c *Core[K, V]) Fits(weight int64) bool { return weight <= c.table.Bounds().Bytes }

// Closed reports whether Close was called.
func (c *Core[K, V]) Closed() bool { return c.closed.Load() }

// held is one key with its shard locked.
type held[K comparable, V any] struct {
	*shard.Shard[K, V]
	*side[K, V]
	hash    uint64
	present *entry.Entry[K, V] // the key's entry when the lock was taken, or nil
}

func (c *Core[K, V]) lock(key K, hash uint64) held[K, V] {
	s := c.table.Lock(hash)
	return held[K, V]{Shard: s, side: &c.sides[s.ID], hash: hash, present: c.table.Get(key)}
}

// refusal says why nothing may be stored or loaded for key, if so. The caller
// holds the key's lock, which orders it with Close.
func (c *Core[K, V]) refusal(key K) error {
	switch {
	case c.closed.Load():
		return ErrClosed
	case key != key: // true of a NaN, which no map could find again
		return errKeyNaN
	}
	return nil
}
