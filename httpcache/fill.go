package httpcache

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync"
)

const (
	// secondBuffer is the least to which the buffer of a body with no length grows.
	secondBuffer = 4 << 10
	// readStep is how far a paced body runs ahead of its fastest reader.
	readStep = 32 << 10
)

// The reasons why a body that is intact is not kept to its end.
var (
	errTooLarge = errors.New("httpcache: the body is too large to store")
	errTooSlow  = errors.New("httpcache: the body outlasted its load")
	errNoRoom   = errors.New("httpcache: too many bodies are in memory")
)

var errWrongLength = errors.New("httpcache: the origin's body does not match its Content-Length")

// fill is a storable body while it arrives. The load writes it into a buffer, and each
// client copies from there at its own pace.
//
// The load first calls collect, which keeps the whole body for the cache. If that has
// to give up, relay passes the rest on to the readers that it has, through a sliding
// buffer. The load never waits for any reader but the fastest.
type fill struct {
	declared int64 // its length, or -1; set by open
	budget   *budget

	mu       sync.Mutex
	data     []byte // the body from offset base on
	base     int64
	reserved int64 // of budget
	readers  []*reader
	relaying bool   // it will not be stored, and takes no more readers
	err      error  // how it ended: io.EOF if it is whole
	grew     signal // data, err or relaying has changed
	drained  signal // a reader has moved, come or gone
}

// open reports false if there is no room for a body of that length.
func (f *fill) open(declared int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.declared = -1; declared <= 0 || f.err != nil {
		return true
	}
	f.declared = declared
	return f.resize(0, declared)
}

// resize moves the data from offset from on to a new buffer, if the budget allows.
func (f *fill) resize(from, capacity int64) bool {
	cost := capacity
	if cost <= freeBytes {
		cost = 0
	}
	if more := cost - f.reserved; more <= 0 {
		f.budget.used.Add(more)
	} else if !f.budget.reserve(more) {
		return false
	}
	f.data, f.base, f.reserved = append(make([]byte, 0, capacity), f.data[from-f.base:]...), from, cost
	return true
}

func (f *fill) end() int64 { return f.base + int64(len(f.data)) }

// collect keeps p, if the body is still within limit bytes and ctx has not ended. It
// returns the body's length so far.
func (f *fill) collect(ctx context.Context, p []byte, limit int64) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.pace(ctx); err != nil {
		return 0, err
	}
	size, capacity := f.end()+int64(len(p)), int64(cap(f.data))
	grown := size // most bodies come in one write
	if capacity > 0 {
		grown = max(size, min(max(2*capacity, secondBuffer), limit))
	}
	switch {
	case f.err != nil:
		return 0, f.err
	case f.declared > 0 && size > f.declared:
		return 0, errWrongLength
	case ctx.Err() != nil:
		return 0, errTooSlow
	case size > limit:
		return 0, errTooLarge
	case size > capacity && !f.resize(0, grown):
		return 0, errNoRoom
	}
	f.data = append(f.data, p...)
	f.grew.raise()
	return size, nil
}

// pace holds the origin back to the fastest reader while memory is short.
func (f *fill) pace(ctx context.Context) error {
	for len(f.readers) > 0 && f.budget.tight() && f.end()-f.fastest() > readStep && ctx.Err() == nil {
		var pressure <-chan struct{}
		if len(f.readers) == 1 {
			pressure = f.budget.nextPressure()
		}
		drained, pressed := f.drained.next(), false
		f.mu.Unlock()
		select {
		case <-drained:
		case <-ctx.Done():
		case <-pressure:
			pressed = true
		}
		f.mu.Lock()
		if pressed && len(f.readers) == 1 {
			f.relaying = true // before a second reader can come
			return errNoRoom
		}
	}
	return nil
}

func (f *fill) startRelay() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.relaying = true
	f.grew.raise()
}

// relay waits until the fastest reader needs more, and passes on as much of p as fits.
func (f *fill) relay(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.declared > 0 && f.end()+int64(len(p)) > f.declared {
		f.closeLocked(errWrongLength)
	}
	for len(f.readers) > 0 && f.err == nil {
		unread := f.end() - f.slowest()
		if need := max(unread+readStep, freeBytes); len(f.readers) == 1 && f.reserved > 0 && (need <= f.reserved/2 || need == freeBytes) {
			f.resize(f.slowest(), need)
		}
		if f.end()-f.fastest() <= readStep/2 {
			if len(f.data) == cap(f.data) {
				f.dropRead()
			}
			p = p[:min(len(p), cap(f.data)-len(f.data))]
			f.data = append(f.data, p...)
			f.grew.raise()
			return len(p), nil
		}
		drained := f.drained.next()
		f.mu.Unlock()
		<-drained
		f.mu.Lock()
	}
	f.closeLocked(io.ErrClosedPipe)
	return 0, f.err
}

// dropRead frees at least half of a full buffer. Readers that still need that half
// have fallen behind, and go on with a request of their own.
func (f *fill) dropRead() {
	if cap(f.data) < freeBytes {
		f.resize(f.base, freeBytes)
		return
	}
	f.readers = slices.DeleteFunc(f.readers, func(r *reader) bool {
		r.behind = f.end()-r.next > int64(cap(f.data)/2)
		return r.behind
	})
	from := f.slowest()
	f.data, f.base = f.data[:copy(f.data, f.data[from-f.base:])], from
}

// fastest is the furthest offset that a reader needs.
func (f *fill) fastest() (offset int64) {
	for _, r := range f.readers {
		if r.awaitsWhole && !f.relaying {
			return math.MaxInt64
		}
		offset = max(offset, r.next)
	}
	return offset
}

// slowest is the first offset that a reader needs.
func (f *fill) slowest() int64 {
	offset := f.end()
	for _, r := range f.readers {
		offset = min(offset, r.next)
	}
	return offset
}

// close ends the body, which is whole if err is nil, and returns it or its error. Only the
// first call counts. Readers may still take what has arrived.
func (f *fill) close(err error) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.err != nil:
		return nil, f.err
	case isEOF(err):
		err = io.ErrUnexpectedEOF // a transport's, for a connection that closed too soon
	case err == nil && f.declared > 0 && f.end() != f.declared:
		err = errWrongLength
	case err == nil && !f.relaying && cap(f.data)-len(f.data) > len(f.data)/8:
		f.data = bytes.Clone(f.data) // the cache would count the spare capacity
	}
	body := f.data
	f.closeLocked(cmp.Or(err, io.EOF))
	return body, err
}

func (f *fill) closeLocked(err error) {
	f.err = cmp.Or(f.err, err)
	f.grew.raise()
	f.freeIfUnused()
}

func (f *fill) freeIfUnused() {
	if f.err != nil && len(f.readers) == 0 {
		f.budget.used.Add(-f.reserved)
		f.data, f.reserved = nil, 0
	}
}

// join adds a reader, unless the body has ended or is no longer kept from its start.
func (f *fill) join(r *reader) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.relaying || f.err != nil {
		return false
	}
	f.addLocked(r)
	return true
}

// add adds the first client's reader, which takes the body however it goes on.
func (f *fill) add(r *reader) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.addLocked(r)
}

func (f *fill) addLocked(r *reader) {
	r.fill, r.stop = f, math.MaxInt64
	f.readers = append(f.readers, r)
	f.drained.raise()
}

// isEOF reports whether a body has ended whole. An error that wraps io.EOF is a break.
func isEOF(err error) bool { return err == io.EOF } //nolint:errorlint // see above
