package engine

import (
	"context"
	"log/slog"
	"sync"

	"github.com/xfetch/xfetch/internal/goroutine"
	"github.com/xfetch/xfetch/internal/throttle"
)

// Callbacks runs OnRemove, OnLoad and the end of a trace. It contains their panics, and knows
// which goroutines are in one, since a callback that waited for callbacks would wait for itself.
type Callbacks struct {
	log *throttle.Log
	backlog

	insideMu sync.Mutex
	inside   map[goroutine.ID]int // how deep each is in callbacks
}

// NewCallbacks returns callbacks whose panics go to log.
func NewCallbacks(log *throttle.Log) *Callbacks {
	return &Callbacks{log: log, inside: map[goroutine.ID]int{}}
}

// Call logs a panic in fn, since the goroutine that runs it may have nothing to do with it.
func (cb *Callbacks) Call(option string, fn func()) {
	self := goroutine.Current()
	cb.nest(self, 1)
	defer cb.nest(self, -1)
	defer LogPanic(cb.log, option)
	fn()
}

func (cb *Callbacks) nest(g goroutine.ID, by int) {
	cb.insideMu.Lock()
	defer cb.insideMu.Unlock()
	if depth := cb.inside[g] + by; depth > 0 {
		cb.inside[g] = depth
	} else {
		delete(cb.inside, g)
	}
}

// LogPanic must be deferred. It leaves out the panic's value, which may quote a key.
func LogPanic(log *throttle.Log, option string) {
	if recovered := recover(); recovered != nil {
		log.Warn("xfetch: a callback panicked", slog.String("option", option), slog.String("stack", string(newPanicError(recovered).Stack)))
	}
}

// waits has the goroutines that wait for callbacks. It spans all caches, because the
// callbacks of two may close or read each other. Its lock is taken before insideMu.
var waits = struct {
	sync.Mutex
	on map[goroutine.ID]*Callbacks
}{on: map[goroutine.ID]*Callbacks{}}

// unlessNeeded calls wait, unless a callback cannot end before the present goroutine goes on.
func (cb *Callbacks) unlessNeeded(wait func() error) error {
	self := goroutine.Current()
	waits.Lock()
	if cb.needs(self) {
		waits.Unlock()
		return nil
	}
	waits.on[self] = cb
	waits.Unlock()
	defer func() {
		waits.Lock()
		defer waits.Unlock()
		delete(waits.on, self)
	}()
	return wait()
}

// needs reports whether g is in one of the callbacks, or in one that they wait for. It comes
// to an end because no wait that would close a cycle is ever recorded.
func (cb *Callbacks) needs(g goroutine.ID) bool {
	cb.insideMu.Lock()
	defer cb.insideMu.Unlock()
	for other := range cb.inside {
		if awaited := waits.on[other]; other == g || awaited != nil && awaited.needs(g) {
			return true
		}
	}
	return false
}

// wait returns once no callback is left in the background, or ctx ends.
func (cb *Callbacks) wait(ctx context.Context) error {
	return cb.unlessNeeded(func() error { return await(ctx, cb.whenIdle()) })
}

// await prefers done to a context that has ended too.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	default:
		return ctx.Err()
	}
}
