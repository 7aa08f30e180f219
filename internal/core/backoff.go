package core

import (
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// freeFailures may be retried at once, so that a blip costs nobody an error.
	freeFailures = 2
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = time.Second
	// backoffJitter keeps keys that failed together from retrying together.
	backoffJitter = 0.25
	// maxFailingKeys is how many of the latest failing keys are sure to be
	// remembered, in the whole cache. At most twice as many are.
	maxFailingKeys = 8192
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

type failure struct {
	inARow  int
	retryAt clock.Instant
	err     BackoffError
}

// failures remembers keys whose last load failed. They stay out of the table, so
// that failing keys cannot evict values. When recent is full it becomes older,
// and the keys that have not failed since the last such turn are forgotten.
type failures[K comparable] struct {
	recent, older map[K]*failure
}

func (fs *failures[K]) find(key K) *failure {
	if f := fs.recent[key]; f != nil {
		return f
	}
	return fs.older[key]
}

// backoff returns an error if the key must not be loaded yet.
func (fs *failures[K]) backoff(key K, now clock.Instant) error {
	if f := fs.find(key); f != nil && now < f.retryAt {
		return &f.err
	}
	return nil
}

func (fs *failures[K]) record(key K, err error, now clock.Instant, random float64, limit int) {
	inARow := 1
	if last := fs.find(key); last != nil {
		inARow += last.inARow
	}
	f := &failure{inARow: inARow, err: BackoffError{err}}
	if pause := Backoff(inARow, random); pause > 0 { // or a reader that took the time before now would pause
		f.retryAt = now.Add(pause)
	}
	fs.put(key, f, limit)
}

func (fs *failures[K]) put(key K, f *failure, limit int) {
	fs.forget(key)
	if fs.recent == nil || len(fs.recent) >= limit {
		fs.recent, fs.older = map[K]*failure{}, fs.recent
	}
	fs.recent[key] = f
}

func (fs *failures[K]) forget(key K) {
	if len(fs.recent)+len(fs.older) > 0 {
		delete(fs.recent, key)
		delete(fs.older, key)
	}
}
