package httpcache

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"net/http"

	"github.com/xfetch/xfetch/internal/engine"
)

// A shared body with no length may prove too large to keep. Its fastest client then sets the
// pace, and one that has fallen far behind goes on with a request of its own. To wait for
// the slowest, or to cut it off, would each be worse for some client than no cache.

var errChanged = errors.New("httpcache: the client fell behind a shared response, and the origin now sends another")

// readOwn goes on from the client's own request, if that begins with the bytes that
// the client has been sent.
func (r *reader) readOwn(p []byte) (int, error) {
	if r.rest != nil { // only this goroutine sets it
		return r.rest.Read(p)
	}
	rest, err := r.refetch()
	if err != nil {
		return 0, err
	}
	var again maphash.Hash
	again.SetSeed(r.sent.Seed())
	if _, err = io.CopyN(&again, rest, r.next); err == nil && again.Sum64() != r.sent.Sum64() || isEOF(err) {
		err = errChanged
	}
	r.fill.mu.Lock()
	if err == nil && r.closed {
		err = http.ErrBodyReadAfterClose
	} else if err == nil {
		r.rest = rest
	}
	r.fill.mu.Unlock()
	if err != nil {
		_ = rest.Close()
		_ = r.Close()
		return 0, err
	}
	return rest.Read(p)
}

// refetch sends the client's own request, and returns the body.
func (r *reader) refetch() (io.ReadCloser, error) {
	turn, err := r.load.cache.takeTurn(r.ctx, r.target)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(r.ctx)
	body, sink := io.Pipe()
	context.AfterFunc(ctx, func() { _ = sink.CloseWithError(ctx.Err()) })
	to, request := &pipe{sink: sink, like: r.head, turn: turn}, widen(detach(ctx, r.request))
	go func() {
		defer func() {
			_ = recover() // no caller is there to take a transport's panic
			to.end(errOriginPanicked)
		}()
		r.origin.ask(request, to)
	}()
	return &directBody{ReadCloser: body, cancel: cancel}, nil
}

// pipe receives a response that must be like another.
type pipe struct {
	sink *io.PipeWriter
	like *response
	turn *engine.Admission
}

func (p *pipe) begin(resp *http.Response) bool {
	p.turn.Done(nil)
	same := p.like.sameKind(resp)
	if !same {
		_ = resp.Body.Close()
		p.end(errChanged)
	}
	return same
}

func (p *pipe) write(b []byte) (int, error) { return p.sink.Write(b) }
func (p *pipe) flush()                      {}

func (p *pipe) end(err error) {
	p.turn.Done(err)
	_ = p.sink.CloseWithError(err)
}
