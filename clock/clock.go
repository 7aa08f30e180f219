// Package clock is the cache's source of time: the real clock, and a fake one
// for tests and simulations.
package clock

import "time"

// Clock tells the time and runs timers. It must be safe for concurrent use, and
// must never run backwards.
type Clock interface {
	Now() time.Time
	// AfterFunc calls f once d has passed, and never before AfterFunc returns
	// on the calling goroutine.
	AfterFunc(d time.Duration, f func()) Timer
}

// Timer is a pending call from [Clock.AfterFunc].
type Timer interface {
	// Stop cancels the call, and reports whether it was still pending.
	Stop() bool
}

// Real is the clock of package time. Inside a testing/synctest bubble it
// follows the bubble's time.
type Real struct{}

// Now returns [time.Now].
func (Real) Now() time.Time { return time.Now() }

// AfterFunc calls [time.AfterFunc].
func (Real) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }
