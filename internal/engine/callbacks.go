package engine

import (
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/xfetch/xfetch/internal/throttle"
)

// Callbacks runs OnRemove, OnLoad and the end of a trace. It contains their panics, and
// counts those that run in the background, so that Close can wait for them.
type Callbacks struct {
	log    *throttle.Log
	active atomic.Int32 // calls in progress

	mu      sync.Mutex
	idle    sync.Cond // signals that running is zero
	running int       // goroutines between begin and end
}

// NewCallbacks returns callbacks whose panics go to log.
func NewCallbacks(log *throttle.Log) *Callbacks {
	cb := &Callbacks{log: log}
	cb.idle.L = &cb.mu
	return cb
}

// Begin promises that some callbacks will run, and that end will follow them.
func (cb *Callbacks) Begin() {
	cb.mu.Lock()
	defer cb.mu.Unlock()
	cb.running++
}

func (cb *Callbacks) End() {
	cb.mu.Lock()
	defer cb.mu.Unlock()
	cb.running--
	if cb.running == 0 {
		cb.idle.Broadcast()
	}
}

// Wait returns once no callback runs in the background.
func (cb *Callbacks) Wait() {
	cb.mu.Lock()
	defer cb.mu.Unlock()
	for cb.running > 0 {
		cb.idle.Wait()
	}
}

// Call logs a panic in fn, since the goroutine that runs it may have nothing to do with it.
func (cb *Callbacks) Call(option string, fn func()) {
	cb.active.Add(1)
	defer cb.active.Add(-1)
	defer LogPanic(cb.log, option)
	fn()
}

// LogPanic must be deferred. It leaves out the panic's value, which may quote a key.
func LogPanic(log *throttle.Log, option string) {
	if recovered := recover(); recovered != nil {
		log.Warn("xfetch: a callback panicked", slog.String("option", option), slog.String("stack", string(newPanicError(recovered).Stack)))
	}
}

// Inside reports whether the goroutine is in a callback. OnRemove has no context to mark, so it
// looks for call on the stack. That may be another cache's, if one of ours is running elsewhere.
func (cb *Callbacks) Inside() bool {
	if cb.active.Load() == 0 {
		return false
	}
	const maxFrames = 1024
	callers := make([]uintptr, maxFrames)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasSuffix(frame.Function, "/engine.(*Callbacks).Call") {
			return true
		}
	}
	return false
}
