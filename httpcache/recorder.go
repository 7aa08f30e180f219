package httpcache

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// recorder is the router's [http.ResponseWriter] during a load. Its header
// starts empty, so nothing that outer middleware wrote can be stored.
//
// It has no Unwrap, which would let the router write around it.
type recorder struct {
	call   *routerCall
	http10 bool // the client knows no interim responses
	ctx    context.Context
	to     receiver

	// Only the router uses these, until it has returned.
	header    http.Header
	response  http.Response
	announced bool // the header is final
	receiving bool // the receiver wants the body
	retracted bool
	failure   error // what the router returned
	crash     *routerPanic

	// A body that the receiver does not want goes to the client, or nowhere.
	undecided sync.WaitGroup
	decided   sync.Once
	direct    http.ResponseWriter
}

// decide says where a body goes that the receiver does not want.
func (r *recorder) decide(direct http.ResponseWriter) {
	r.decided.Do(func() {
		r.direct = direct
		r.undecided.Done()
	})
}

// client waits for that decision.
func (r *recorder) client() (http.ResponseWriter, error) {
	if r.undecided.Wait(); r.direct == nil {
		return nil, io.ErrClosedPipe
	}
	return r.direct, nil
}

// unwanted is the body of a router's response. It cannot be read, but only given up.
type unwanted recorder

func (*unwanted) Read([]byte) (int, error) { return 0, http.ErrNotSupported }

func (u *unwanted) Close() error {
	(*recorder)(u).decide(nil)
	return nil
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	switch {
	case r.announced:
		// Too late for the status, but this is all that tells of a failed template
		// or a recovered panic.
		r.retracted = r.retracted || status >= http.StatusInternalServerError && r.response.StatusCode < http.StatusInternalServerError
	case status < http.StatusContinue || status > maxStatus:
		panic(fmt.Sprintf("invalid WriteHeader code %d", status))
	case rfc.IsInterim(status):
		r.writeInterim(status)
	default:
		h := detachFields(r.header)
		if !rfc.IsCanonical(h) {
			h = rfc.Canonical(h)
		}
		r.announced, r.response = true, http.Response{StatusCode: status, Header: h, Body: (*unwanted)(r)}
		if r.hasBody() {
			r.response.ContentLength = rfc.WholeLength(http.StatusOK, h)
		}
		r.receiving = r.to.begin(&r.response)
	}
}

func (r *recorder) hasBody() bool {
	return r.response.StatusCode != http.StatusNoContent && r.response.StatusCode != http.StatusNotModified
}

// writeInterim sends a 1xx at once, and leaves the client's header as it was.
func (r *recorder) writeInterim(status int) {
	if r.http10 {
		return
	}
	_ = r.call.withClient(func(w http.ResponseWriter) error {
		h := w.Header()
		before := h.Clone()
		for name, values := range r.header {
			rfc.Merge(h, name, values)
		}
		w.WriteHeader(status)
		clear(h)
		maps.Copy(h, before)
		return nil
	})
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if len(p) == 0 {
		return 0, nil
	}
	if !r.hasBody() {
		return 0, http.ErrBodyNotAllowed
	}
	if r.receiving {
		return r.to.write(p)
	}
	w, err := r.client()
	if err != nil {
		return 0, err
	}
	return w.Write(p)
}

func (r *recorder) Flush() { _ = r.FlushError() }

func (r *recorder) FlushError() error {
	if r.WriteHeader(http.StatusOK); r.receiving {
		r.to.flush()
		return r.ctx.Err()
	}
	w, err := r.client()
	if err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

// Hijack makes the response a stream that has no header. It fails if there is no
// client, or if the response may yet be stored, and then spoils the response.
func (r *recorder) Hijack() (conn net.Conn, buffered *bufio.ReadWriter, err error) {
	var direct http.ResponseWriter
	if r.announced && !r.receiving {
		direct, _ = r.client()
	}
	err = errNoClient
	if direct != nil || !r.announced {
		err = r.call.withClient(func(w http.ResponseWriter) (err error) {
			conn, buffered, err = http.NewResponseController(w).Hijack()
			r.call.hijacked = err == nil
			return err
		})
	}
	if err == nil {
		r.WriteHeader(http.StatusSwitchingProtocols)
	} else if errors.Is(err, errNoClient) {
		r.end(errHijacked)
	}
	return conn, buffered, err
}

func (r *recorder) SetReadDeadline(t time.Time) error {
	return r.call.withClient(func(w http.ResponseWriter) error { return http.NewResponseController(w).SetReadDeadline(t) })
}

func (r *recorder) SetWriteDeadline(t time.Time) error {
	return r.call.withClient(func(w http.ResponseWriter) error { return http.NewResponseController(w).SetWriteDeadline(t) })
}

// CloseNotify is what gin's Stream needs.
func (r *recorder) CloseNotify() <-chan bool {
	gone := make(chan bool, 1)
	context.AfterFunc(r.ctx, func() { gone <- true })
	return gone
}

// end closes the body, which is whole if err is nil. Only the first call counts.
func (r *recorder) end(err error) {
	if !r.announced && err != nil {
		r.announced = true
		r.decide(nil)
		r.to.end(err)
	}
	if err == nil && r.retracted {
		err = errRetracted
	}
	if r.WriteHeader(http.StatusOK); r.receiving {
		r.receiving = false
		r.decide(nil)
		r.to.end(err)
	}
}
