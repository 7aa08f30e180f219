package httpcache

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	"github.com/xfetch/xfetch/internal/sched"
)

// reader is one client's place in a fill. Read is for one goroutine, and Close for any.
type reader struct {
	fill *fill
	head *response

	// Guarded by fill.mu.
	next, stop  int64 // the offsets that it has yet to read
	awaitsWhole bool
	behind      bool // the fill has dropped bytes that it needs
	closed      bool
	rest        io.ReadCloser // its own response, once it is behind

	// Set by the client's lookup before the first Read.
	ctx     context.Context
	load    *load
	since   clock.Instant // when the client joined the load
	request *http.Request // these three are for refetch
	origin  origin
	target  sched.Target

	sent      maphash.Hash // of a body with no length, since only there can it fall behind
	closeOnce sync.Once
}

// limitTo makes r read only a part of a body whose length is known.
func (r *reader) limitTo(part rfc.ByteRange) {
	r.fill.mu.Lock()
	defer r.fill.mu.Unlock()
	r.next, r.stop = part.Start, part.End
	r.fill.drained.raise()
}

// awaitWhole waits until the body has ended or will not be stored, and returns the
// error of one that broke off.
func (r *reader) awaitWhole() error {
	f := r.fill
	f.mu.Lock()
	defer f.mu.Unlock()
	r.awaitsWhole = true
	f.drained.raise()
	for f.err == nil && !f.relaying {
		if err := r.wait(); err != nil {
			return err
		}
	}
	if isEOF(f.err) {
		return nil
	}
	return f.err
}

// wait releases fill.mu until the fill changes.
func (r *reader) wait() error {
	grew := r.fill.grew.next()
	r.fill.mu.Unlock()
	defer r.fill.mu.Lock()
	select {
	case <-grew:
		return nil
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
}

// available returns the offset up to which r may read. A client that has all of a
// Content-Length takes the body for whole, so the last byte waits until that is sure.
func (r *reader) available() int64 {
	f := r.fill
	if f.declared > 0 && !isEOF(f.err) {
		return min(f.end(), r.stop, f.declared-1)
	}
	return min(f.end(), r.stop)
}

// ready reports whether Read would return at once.
func (r *reader) ready() bool {
	r.fill.mu.Lock()
	defer r.fill.mu.Unlock()
	return !r.behind && (r.next < r.available() || r.fill.err != nil)
}

func (r *reader) Read(p []byte) (int, error) {
	n, whole, err := r.take(p)
	if errors.Is(err, errBehind) {
		return r.readOwn(p)
	}
	if r.fill.declared < 0 {
		_, _ = r.sent.Write(p[:n])
	}
	if whole {
		// The client's next request must find the response in the cache.
		select {
		case <-r.load.flight.Done:
		case <-r.ctx.Done():
		}
	}
	if err != nil {
		_ = r.Close()
	}
	return n, err
}

var errBehind = errors.New("httpcache: the reader has fallen behind")

// take copies from the fill. whole is set if r has reached the end of an intact body.
func (r *reader) take(p []byte) (n int, whole bool, err error) {
	f := r.fill
	f.mu.Lock()
	defer f.mu.Unlock()
	for err == nil {
		switch {
		case r.next >= r.stop:
			return 0, false, io.EOF
		case r.closed && r.ctx.Err() != nil:
			return 0, false, r.ctx.Err()
		case r.closed && f.err != nil && !isEOF(f.err):
			return 0, false, f.err
		case r.closed:
			return 0, false, http.ErrBodyReadAfterClose
		case r.behind:
			return 0, false, errBehind
		case r.next < r.available():
			n = copy(p, f.data[r.next-f.base:r.available()-f.base])
			r.next += int64(n)
			f.drained.raise()
			return n, isEOF(f.err) && r.next == f.end(), nil
		case isEOF(f.err):
			r.stop = r.next
			return 0, true, io.EOF
		case f.err != nil:
			return 0, false, f.err
		}
		err = r.wait()
	}
	return 0, false, err
}

func (r *reader) Close() error {
	r.closeOnce.Do(func() {
		f := r.fill
		f.mu.Lock()
		r.closed = true
		rest, answered := r.rest, r.next >= r.stop
		f.readers = slices.DeleteFunc(f.readers, func(other *reader) bool { return other == r })
		f.drained.raise()
		f.grew.raise() // for a Read in progress
		f.freeIfUnused()
		f.mu.Unlock()
		if rest != nil {
			_ = rest.Close()
		}
		if r.load == nil {
			return // its client left before it came
		}
		if !answered { // callers who leave are a sign of congestion, and a HEAD or a range is not
			r.load.cache.loads.Leave(r.load.flight, r.since)
		}
		r.load.release()
	})
	return nil
}
