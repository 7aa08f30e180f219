package xfetch

import (
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
)

var (
	// ErrNotFound is what a loader returns, bare or wrapped, for a key that has no
	// value. It is an answer and not a failure: it removes the old value whatever
	// the stale options say, and is remembered for [Options.NotFoundTTL].
	ErrNotFound = core.ErrNotFound
	// ErrOverloaded means that the origin had no room for the key's load in time, and
	// that there was no stale value to give. It is no failure of the key.
	ErrOverloaded = core.ErrOverloaded
	// ErrDeclined is the error of a call whose choose function returned nil.
	ErrDeclined = engine.ErrDeclined
	// ErrBackoff means that the key's last load failed, and it is too soon to try
	// again. The error also wraps the last failure.
	ErrBackoff = core.ErrBackoff
	// ErrClosed is returned once the cache is closed.
	ErrClosed = core.ErrClosed
)

// PrivateError marks a loader's error as belonging to the caller that set off the
// load, such as a rejection of that caller's credentials. The other callers load
// for themselves, and the error does not count towards back-off.
func PrivateError(err error) error {
	if err == nil {
		return nil
	}
	return engine.Private(err)
}

// PanicError is the error of a load that panicked or called [runtime.Goexit]:
//
//	type PanicError struct {
//		Value any    // what was passed to panic; nil for Goexit
//		Stack []byte // functions and lines, without the arguments, which may be keys
//	}
type PanicError = engine.PanicError
