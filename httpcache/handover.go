package httpcache

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// outcome is what a load has for the request that started it: a response, a direct
// body or an error.
type outcome struct {
	response *response
	body     *reader     // the response's, if it is still arriving
	own      http.Header // the response's fields that are not shared
	direct   *directBody
	err      error

	origin       *http.Response
	status       int // the origin's
	took         time.Duration
	refusal      Reason // why it is not stored
	revalidating bool   // there was an old response
	widened      bool   // the origin was asked for more than the client asked
}

func (o *outcome) discard() {
	if o.direct != nil {
		_ = o.direct.Close()
	}
	if o.body != nil {
		_ = o.body.Close()
	}
}

// directBody is the body of a response that is not stored, on its way to the one
// client whose request fetched it.
type directBody struct {
	io.ReadCloser
	cancel  context.CancelCauseFunc // ends the request to the origin
	unwatch func() bool             // nil until the client has it
	once    sync.Once
}

func (d *directBody) Close() (err error) {
	d.once.Do(func() {
		if err = d.ReadCloser.Close(); d.unwatch != nil {
			d.unwatch()
		}
		d.cancel(nil)
	})
	return err
}

// handover passes an outcome from a load to its first client.
type handover struct {
	state atomic.Int32
	ready chan struct{} // closed once first is set
	first outcome
}

// The states of a handover, in order. It may go to abandoned from any.
const (
	pending = iota
	started
	delivered
	abandoned
)

// start reports whether the load may go ahead. It may not if its client left while
// it waited its turn, since it has that client's context values.
func (h *handover) start() bool { return h.state.CompareAndSwap(pending, started) }

// withdraw reports whether the load has not started, and sees that it never will.
func (h *handover) withdraw() bool { return h.state.CompareAndSwap(pending, abandoned) }

// deliver gives the first client its outcome. Only the load calls it, and only once.
func (h *handover) deliver(o *outcome) {
	h.first = *o
	if !h.state.CompareAndSwap(started, delivered) {
		o.discard()
	}
	close(h.ready)
}

// abandon gives up the first client's outcome, and returns it if it had come.
func (l *load) abandon() *outcome {
	defer l.release()
	if l.state.Swap(abandoned) != delivered {
		return nil
	}
	l.first.discard()
	return &l.first
}

// collect takes the first client's outcome. A body that is still to be read keeps the
// request to the origin open until it is closed.
func (l *load) collect(client context.Context) *outcome {
	switch o := &l.first; {
	case o.direct != nil:
		o.direct.unwatch = context.AfterFunc(client, func() { l.cancel(context.Cause(client)) })
	case o.body == nil:
		l.release()
	}
	return &l.first
}

// hold adds a user of the request to the origin, unless that has been ended. Its users are
// the load's job, and each client that waits for the response or reads it. So if the
// clients leave, the load goes on for the cache; and if the job is stopped, it goes on for them.
func (l *load) hold() bool {
	for {
		if n := l.users.Load(); n == 0 || l.users.CompareAndSwap(n, n+1) {
			return n > 0
		}
	}
}

func (l *load) release() {
	if l.users.Add(-1) == 0 {
		l.cancel(nil)
		_, _ = l.fill.close(context.Canceled) // a router that hangs must not keep the buffer
	}
}
