package core

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/shard"
)

const (
	// freeFailures may be retried at once, so that a blip costs nobody an error.
	freeFailures = 2
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = time.Second
	// backoffJitter keeps keys that failed together from retrying together.
	backoffJitter = 0.25
	// minFailingKeys is how many of the latest failing keys are remembered, in a cache
	// with fewer entries than that.
	minFailingKeys = 8192
	// failureBytes is the size of a key that counts for one more, since its error may quote it.
	failureBytes = 256
)

// Backoff returns the pause after a number of failures in a row, given a
// random number in [0, 1).
func Backoff(inARow int, random float64) time.Duration {
	if inARow <= freeFailures {
		return 0
	}
	const enoughDoublings = 10
	pause := min(firstBackoff<<min(inARow-freeFailures-1, enoughDoublings), maxBackoff)
	return pause - time.Duration(float64(pause)*backoffJitter*random)
}

// BackoffError is ErrBackoff with the failure that led to it.
type BackoffError struct{ Last error }

func (e *BackoffError) Error() string   { return ErrBackoff.Error() + ": " + e.Last.Error() }
func (e *BackoffError) Unwrap() []error { return []error{ErrBackoff, e.Last} }

// failure is a key's run of failed loads.
type failure struct {
	inARow               int
	first, last, retryAt clock.Instant
	err                  BackoffError
	class, origin        *retryBudget
	name                 uint64 // in a fleet, or 0
}

// failureSeed is secret, so no client can choose a key that shares another's failure.
var failureSeed = maphash.MakeSeed()

// failures remembers keys whose last load failed, by their hashes. They stay out of
// the table, so that failing keys cannot evict values. At each turnover recent becomes
// older, and the keys that have not failed since the one before are forgotten.
type failures[K comparable] struct {
	recent, older map[uint64]*failure
	weight        int // of recent
}

func (fs *failures[K]) empty() bool { return len(fs.recent)+len(fs.older) == 0 }

func (fs *failures[K]) find(key K) *failure {
	if fs.empty() {
		return nil
	}
	hash := maphash.Comparable(failureSeed, key)
	if f := fs.recent[hash]; f != nil {
		return f
	}
	return fs.older[hash]
}

// forget reports whether the key was failing.
func (fs *failures[K]) forget(key K) bool {
	if fs.find(key) == nil {
		return false
	}
	hash := maphash.Comparable(failureSeed, key)
	delete(fs.recent, hash)
	delete(fs.older, hash)
	return true
}

func (fs *failures[K]) turnOver() { *fs = failures[K]{older: fs.recent} }

// backoff returns an error if the key must not be loaded yet. Otherwise the caller must load it.
func (c *Core[K, V]) backoff(h *held[K, V], key K, now clock.Instant) error {
	f := h.failures.find(key)
	if f != nil && c.deletedNames.has(f.name) {
		h.failures.forget(key)
	} else if f != nil && (now < f.retryAt || !c.retries.mayRetry(f, c.ttl.load(), now)) {
		return &f.err
	}
	return nil
}

// noteFailure begins or lengthens a key's back-off. One that the fleet reports is no
// failure of this node's, and lasts for as long as the fleet's does.
func (c *Core[K, V]) noteFailure(h *held[K, V], flight *Flight[K, V], out *Outcome[V], now clock.Instant) {
	key := flight.Key
	f := &failure{name: flight.name.Load(), first: now, last: now, err: BackoffError{out.Err}}
	if before := h.failures.find(key); before != nil {
		f.inARow, f.first = before.inARow, before.first
	}
	f.class, f.origin = c.retries.of(flight.target(), now)
	if out.Remote {
		f.retryAt, f.err.Last = out.RetryAt, errFleetFailed
	} else {
		f.inARow++
		f.count()
		if pause := Backoff(f.inARow, c.cfg.Random()); pause > 0 { // or a reader that took the time before now would pause
			f.retryAt = now.Add(pause)
		}
	}

	fs := &h.failures
	if fs.weight >= max(minFailingKeys, 2*c.Len())/len(c.sides) {
		fs.turnOver()
	}
	if fs.recent == nil {
		fs.recent = map[uint64]*failure{}
	}
	hash := maphash.Comparable(failureSeed, key)
	if fs.recent[hash] == nil {
		fs.weight += 1 + int(c.KeySize(key)/failureBytes)
	}
	delete(fs.older, hash)
	fs.recent[hash] = f
	c.forgetFailuresLater(now)
}

// failureSweeper has a timer only while some key is failing.
type failureSweeper struct {
	pending atomic.Bool
	timer   atomic.Pointer[clock.Timer]
}

// forgetFailuresLater keeps a failure for about a TTL: by then the key would be loaded anyway.
func (c *Core[K, V]) forgetFailuresLater(now clock.Instant) {
	if c.failureSweeper.pending.CompareAndSwap(false, true) {
		timer := c.watch.At(now.Add(min(max(c.ttl.load(), time.Minute), time.Hour)), c.forgetFailures)
		c.failureSweeper.timer.Store(&timer)
	}
}

func (c *Core[K, V]) forgetFailures() {
	c.failureSweeper.pending.Store(false)
	now := c.watch.Now()
	c.table.Each(func(s *shard.Shard[K, V]) {
		fs := &c.sides[s.ID].failures
		fs.turnOver()
		if !fs.empty() {
			c.forgetFailuresLater(now)
		}
	})
}

// stop is for a core that is closed and empty, and so will set no other timer.
func (s *failureSweeper) stop() {
	if timer := s.timer.Load(); timer != nil {
		(*timer).Stop()
	}
}
