package httpcache

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

const (
	firstBuffer = 4 << 10
	// A buffer this small costs no more than its connection, and is not counted:
	// a few large downloads must not keep every page out of the cache.
	freeBuffer = 64 << 10
	// minBufferBudget lets a very small cache still fill from many loads at once.
	minBufferBudget = 16 << 20
)

// The reasons why a body that is intact is not read to its end.
var (
	errTooLarge = errors.New("httpcache: the body is too large to store")
	errTooSlow  = errors.New("httpcache: the body outlasted the load timeout")
	errNoRoom   = errors.New("httpcache: too many bodies are being read")
)

var errWrongLength = errors.New("httpcache: the origin's body does not match its Content-Length")

// budget bounds the bodies that are on their way into the cache, which
// MaxBytes does not count yet.
type budget struct {
	limit int64
	used  atomic.Int64
}

// buffer is the part of a body that has been read.
type buffer struct {
	data     []byte
	budget   *budget
	reserved atomic.Int64 // a stream may be closed while it is read
}

func (b *buffer) grow(capacity int64) bool {
	if capacity > freeBuffer {
		more := capacity - b.reserved.Load()
		if b.budget.used.Add(more) > b.budget.limit {
			b.budget.used.Add(-more)
			return false
		}
		b.reserved.Store(capacity)
	}
	b.data = append(make([]byte, 0, capacity), b.data...)
	return true
}

func (b *buffer) free() { b.budget.used.Add(-b.reserved.Swap(0)) }

// fill reads resp's body, if it ends within limit bytes and before ctx does.
func (b *buffer) fill(ctx context.Context, resp *http.Response, limit int64) error {
	declared := resp.ContentLength
	if declared > limit {
		return errTooLarge
	}
	// One spare byte lets the last read report the end.
	capacity := min(firstBuffer, limit+1)
	if declared > 0 {
		capacity = declared + 1
	}
	for ctx.Err() == nil {
		if len(b.data) == cap(b.data) {
			if !b.grow(capacity) {
				return errNoRoom
			}
			capacity = min(2*capacity, limit+1)
		}
		n, err := resp.Body.Read(b.data[len(b.data):cap(b.data)])
		b.data = b.data[:len(b.data)+n]
		read, ended := int64(len(b.data)), err == io.EOF
		switch {
		case err != nil && !ended:
			return err
		case declared > 0 && (read > declared || ended && read < declared):
			return errWrongLength
		case read > limit:
			return errTooLarge
		case ended:
			return nil
		}
	}
	return errTooSlow
}

// trimmed returns the data with little capacity to spare.
func (b *buffer) trimmed() []byte {
	if cap(b.data)-len(b.data) > len(b.data)/8+1 {
		return bytes.Clone(b.data)
	}
	return b.data
}

// stream is a response that is not stored, on its way to the one client whose
// request fetched it.
type stream struct {
	*http.Response        // its Body is what follows head
	head           buffer // what was read before the cache gave up
	release        func() // ends the request to the origin
	once           sync.Once
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.head.data) == 0 {
		return s.Body.Read(p)
	}
	n := copy(p, s.head.data)
	if s.head.data = s.head.data[n:]; len(s.head.data) == 0 {
		s.head.data = nil
		s.head.free()
	}
	return n, nil
}

func (s *stream) Close() (err error) {
	s.once.Do(func() {
		err = s.Body.Close()
		s.release()
		s.head.free()
	})
	return err
}
