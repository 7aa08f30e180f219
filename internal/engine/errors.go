package engine

import (
	"errors"
	"fmt"
	"runtime"
)

// ErrDeclined is the error of a flight whose leader picked no loader.
var ErrDeclined = errors.New("xfetch: the caller declined to load")

var errCycle = errors.New("xfetch: a loader would wait for its own key, directly or through other loaders")

// Private marks an error as that of the reader who leads the flight.
func Private(err error) error { return privateError{err} }

type privateError struct{ error }

func (e privateError) Unwrap() error { return e.error }

// IsPrivate reports whether err wraps one from [Private].
func IsPrivate(err error) bool {
	_, private := errors.AsType[privateError](err)
	return private
}

// MarksPrivate reports whether err itself is one from [Private].
func MarksPrivate(err error) bool {
	_, private := err.(privateError) //nolint:errorlint // see above
	return private
}

// SeeksPrivate reports whether target is the one that [IsPrivate] gives to an As method.
func SeeksPrivate(target any) bool {
	_, private := target.(*privateError)
	return private
}

// PanicError is the error of a load that panicked or called [runtime.Goexit].
type PanicError struct {
	Value any    // what was passed to panic; nil for Goexit
	Stack []byte // functions and lines, without the arguments, which may be keys
}

func newPanicError(recovered any) *PanicError {
	const ownFrames, maxFrames = 3, 64
	e := &PanicError{Value: recovered}
	callers := make([]uintptr, maxFrames)
	frames := runtime.CallersFrames(callers[:runtime.Callers(ownFrames, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		e.Stack = fmt.Appendf(e.Stack, "%s\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	return e
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return fmt.Sprintf("xfetch: loader called runtime.Goexit\n\n%s", e.Stack)
	}
	return fmt.Sprintf("xfetch: loader panicked: %v\n\n%s", e.Value, e.Stack)
}
