package codec

import (
	"bytes"
	"errors"
	"io"
	"math"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// maxDepth is far beyond real data, and far short of overflowing the stack.
const maxDepth = 10_000

var (
	// ErrCorrupt is returned for bytes that are not the encoding of the type.
	ErrCorrupt = errors.New("the bytes are not a valid encoding")

	errTooDeep = errors.New("a value refers to itself, or is nested more than 10,000 deep")
	errTooLong = errors.New("a string or slice is longer than 2 GiB")
)

// progress is how a walk over a value stands. The first error stays, so that
// only loops need to check it.
type progress struct {
	err   error
	depth int
}

func (p *progress) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// descend reports whether the walk may go one level down. If so, ascend must follow.
func (p *progress) descend() bool {
	if p.depth == maxDepth {
		p.fail(errTooDeep)
	}
	if p.err != nil {
		return false
	}
	p.depth++
	return true
}

func (p *progress) ascend() { p.depth-- }

// appender is an io.Writer that cannot fail.
type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}

func (a *appender) WriteByte(b byte) error {
	*a = append(*a, b)
	return nil
}

// writer appends msgpack values to a slice.
type writer struct {
	progress
	out appender
	enc *msgpack.Encoder

	verify bool // whether to refuse what would not come back equal
	inKey  bool // of the cache or of a map
}

var writers = sync.Pool{New: func() any {
	w := new(writer)
	w.enc = msgpack.NewEncoder(&w.out)
	return w
}}

func newWriter(dst []byte) *writer {
	w := writers.Get().(*writer)
	w.progress, w.out, w.verify = progress{}, dst, true
	return w
}

func (w *writer) finish() ([]byte, error) {
	out, err := w.out, w.err
	w.out = nil
	writers.Put(w)
	if err != nil {
		return nil, err
	}
	return out, nil
}

func (w *writer) null()       { w.fail(w.enc.EncodeNil()) }
func (w *writer) bool(b bool) { w.fail(w.enc.EncodeBool(b)) }
func (w *writer) int(n int64) { w.fail(w.enc.EncodeInt(n)) }

func (w *writer) array(n int) {
	if w.fits(n) {
		w.fail(w.enc.EncodeArrayLen(n))
	}
}

func (w *writer) string(s string) {
	if w.fits(len(s)) {
		w.fail(w.enc.EncodeString(s))
	}
}

// bytes writes a nil slice as an empty one.
func (w *writer) bytes(b []byte) {
	if w.fits(len(b)) {
		w.fail(w.enc.EncodeBytesLen(len(b)))
		w.out = append(w.out, b...)
	}
}

// fits refuses a length that package msgpack would cut to 32 bits, or that a
// 32-bit reader could not hold.
func (w *writer) fits(n int) bool {
	if n > math.MaxInt32 {
		w.fail(errTooLong)
	}
	return w.err == nil
}

// reader takes msgpack values from a slice. After an error it returns zeros.
type reader struct {
	progress
	data []byte
	in   bytes.Reader
	dec  *msgpack.Decoder
	// elements is how many more the input can hold, at one byte each. It is shared
	// by all levels, so that nested lengths cannot each claim the whole input.
	elements int
	// refusal is the first error of a user's code. The walk goes on, to find the value's end.
	refusal error
}

var readers = sync.Pool{New: func() any {
	r := new(reader)
	r.dec = msgpack.NewDecoder(&r.in)
	return r
}}

func newReader(data []byte) *reader {
	r := readers.Get().(*reader)
	r.progress, r.data, r.elements, r.refusal = progress{}, data, len(data), nil
	r.in.Reset(data)
	return r
}

func (r *reader) finish() (rest []byte, err error) {
	if err = r.err; err == nil {
		rest, err = r.rest(), r.refusal
	}
	r.data = nil
	r.in.Reset(nil)
	readers.Put(r)
	return rest, err
}

func (r *reader) rest() []byte { return r.data[len(r.data)-r.in.Len():] }

// require fails without the words of package msgpack, which can quote the input.
func (r *reader) require(ok bool) bool {
	if !ok {
		r.fail(ErrCorrupt)
	}
	return r.err == nil
}

// null takes the next value if it is nil.
func (r *reader) null() bool {
	rest := r.rest()
	return len(rest) > 0 && rest[0] == msgpcode.Nil && r.dec.DecodeNil() == nil
}

// boxed takes the head of an array of one, if that is next.
func (r *reader) boxed() bool {
	rest := r.rest()
	return len(rest) > 0 && rest[0] == msgpcode.FixedArrayLow|1 && r.array() == 1
}

func (r *reader) bool() bool {
	b, err := r.dec.DecodeBool()
	return r.require(err == nil) && b
}

func (r *reader) int() int64 {
	n, err := r.dec.DecodeInt64()
	r.require(err == nil)
	return n
}

func (r *reader) array() int { return r.claim(r.dec.DecodeArrayLen()) }
func (r *reader) pairs() int { return r.claim(r.dec.DecodeMapLen()) }

func (r *reader) claim(n int, err error) int {
	if !r.require(err == nil && n >= 0 && n <= r.elements) {
		return 0
	}
	r.elements -= n
	return n
}

func (r *reader) string() string { return string(r.bytes()) }

// bytes returns a part of the input.
func (r *reader) bytes() []byte {
	n, err := r.dec.DecodeBytesLen()
	if !r.require(err == nil && n >= 0 && n <= r.in.Len()) {
		return nil
	}
	b := r.rest()[:n]
	_, err = r.in.Seek(int64(n), io.SeekCurrent)
	r.fail(err)
	return b
}
