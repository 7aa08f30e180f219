package httpcache

import (
	"context"
	"net/http"
	"sync"
)

// outcome is what a load has for the request that started it: a complete
// response, a stream or an error.
type outcome struct {
	response *response
	own      http.Header // the fields of response that are not shared
	stream   *stream
	err      error

	status int  // the origin's
	stale  bool // there was an old response to validate
	stored bool
}

// handover passes an outcome from a load to its client. Either may come first,
// and the request to the origin ends only when both are done with it:
//
//   - If the client leaves, the load goes on for others until its timeout.
//   - If the load ends or times out, a response that is still arriving goes on
//     until its client leaves.
type handover struct {
	cancelCause context.CancelCauseFunc // ends the request to the origin
	done        chan struct{}           // closed by finish

	mu       sync.Mutex
	loader   context.Context // set by start
	finished *outcome
	left     bool
}

func (h *handover) cancel() { h.cancelCause(nil) }

// start reports whether the load may use its client's context values. It may
// not if the client left while the load waited its turn.
func (h *handover) start(loader context.Context) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.left {
		h.loader = loader
	}
	return !h.left
}

func (h *handover) finish(o *outcome) {
	h.mu.Lock()
	h.finished = o
	left := h.left
	h.mu.Unlock()
	if left {
		o.discard()
	}
	close(h.done)
}

// leave gives up the outcome.
func (h *handover) leave() {
	h.mu.Lock()
	h.left = true
	loader, finished := h.loader, h.finished
	h.mu.Unlock()
	if loader != nil && finished == nil {
		context.AfterFunc(loader, h.cancel)
		return
	}
	if finished != nil {
		finished.discard()
	}
	h.cancel()
}

// await returns the outcome, or nil if the load never started or client ended first.
func (h *handover) await(client context.Context) *outcome {
	h.mu.Lock()
	started := h.loader != nil
	h.left = !started
	h.mu.Unlock()
	if started {
		select {
		case <-h.done:
			return h.collect(client)
		case <-client.Done():
		}
	}
	h.leave()
	return nil
}

func (h *handover) collect(client context.Context) *outcome {
	o := h.finished
	if o.stream == nil {
		h.cancel()
		return o
	}
	stop := context.AfterFunc(client, func() { h.cancelCause(context.Cause(client)) })
	o.stream.release = func() {
		stop()
		h.cancel()
	}
	return o
}

func (o *outcome) discard() {
	if o.stream != nil {
		_ = o.stream.Close()
	}
}

// lentValues is a context that never ends, and has another's values until they
// are recalled.
type lentValues struct {
	context.Context

	mu    sync.RWMutex
	owner context.Context
}

func lend(ctx context.Context) *lentValues {
	return &lentValues{Context: context.Background(), owner: context.WithoutCancel(ctx)}
}

func (l *lentValues) Value(key any) any {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.owner.Value(key)
}

func (l *lentValues) recall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.owner = l.Context
}
