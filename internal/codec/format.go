// Package codec turns keys, values and entries into the bytes that snapshots and
// the shared tier hold. A value comes back equal, or is refused when it is written.
// docs/snapshots.md describes the encoding.
package codec

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Codec is documented where package xfetch exports it.
type Codec[T any] interface {
	Marshal(T) ([]byte, error)
	Unmarshal([]byte) (T, error)
}

// Lossless is embedded by this module's own codecs, which tests show to keep every
// value and to read what earlier releases wrote. Their output is not tried out, and
// their types' private layout may change.
type Lossless struct{}

func (Lossless) lossless() {}

// Format turns a T into one msgpack value and back. It is safe for concurrent
// use, and its errors hold nothing of the data.
//
// It walks the type itself, and leaves only the single values to package msgpack,
// whose own walk moves a time.Time to the local zone, turns a nil embedded pointer
// into a zero struct, overflows the stack on a cycle, and allocates whatever a
// corrupt length asks for.
type Format[T any] struct {
	coder     *coder
	forKey    bool
	mayChange bool // whether some values would not come back equal

	fingerprints [dialects]uint64 // of the shape of T, and its codec's type
	layouts      [dialects]string // empty unless a user's code has a part in the encoding
}

// ValueFormat returns the format of a cache's values. Without a codec, it refuses
// a type that would not come back whole, and names the field at fault.
func ValueFormat[V any](codec Codec[V]) (*Format[V], error) {
	return newFormat(codec, compiler{}, "value", "Options.Codec")
}

// KeyFormat is ValueFormat for keys: equal keys give equal bytes, and decode to
// an equal key.
func KeyFormat[K comparable](codec Codec[K]) (*Format[K], error) {
	return newFormat(codec, compiler{forKey: true}, "key", "Options.KeyCodec")
}

func newFormat[T any](codec Codec[T], c compiler, role, option string) (*Format[T], error) {
	t := reflect.TypeFor[T]()
	f, by := &Format[T]{forKey: c.forKey}, ""
	if codec != nil {
		o := opaqueOf(codec, option)
		f.coder, by = o.coder(nil), " by "+nameOf(reflect.TypeOf(codec))
		if !o.lossless {
			c.opaque = append(c.opaque, t)
		}
	} else {
		var err error
		c.known = map[reflect.Type]*coder{}
		if f.coder, err = c.compile(t, rootName(t)); err != nil {
			return nil, fmt.Errorf("the %s type %v would not survive msgpack: %w; change the type, or set %s", role, t, err, option)
		}
	}
	f.mayChange = c.hasTime || len(c.opaque) > 0
	for d := range dialects {
		f.fingerprints[d], f.layouts[d] = xxhash.Sum64String(shapeOf(t, d)+by), layoutOf(d, c.opaque...)
	}
	return f, nil
}

// rootName begins the path to a field in an error.
func rootName(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Struct && t.Name() == "" {
		return "struct"
	}
	return t.String()
}

func opaqueOf[T any](codec Codec[T], option string) *opaque {
	o := &opaque{
		who:     option,
		marshal: func(ptr any) ([]byte, error) { return codec.Marshal(*ptr.(*T)) },
		unmarshal: func(ptr any, data []byte) (err error) {
			*ptr.(*T), err = codec.Unmarshal(data)
			return err
		},
	}
	if judge, ok := codec.(interface{ Equal(a, b T) bool }); ok {
		o.equal = func(a, b any) bool { return judge.Equal(*a.(*T), *b.(*T)) }
	}
	_, o.lossless = codec.(interface{ lossless() })
	return o
}

// Fingerprint identifies the shape of T, and its codec's type.
func (f *Format[T]) Fingerprint() uint64 { return f.fingerprints[go126] }

// Reads reports whether bytes that were written under a fingerprint may be decoded.
func (f *Format[T]) Reads(fingerprint uint64) bool {
	return slices.Contains(f.fingerprints[:], fingerprint)
}

// Append appends the encoding of *v to dst, or refuses a value that would not come back equal.
func (f *Format[T]) Append(dst []byte, v *T) ([]byte, error) {
	w := newWriter(dst)
	f.write(w, v)
	return w.finish()
}

// AppendUnverified is for naming a key in invalidations. There it does no harm if
// two keys have the same bytes, and a refusal would leave old values in place.
func (f *Format[T]) AppendUnverified(dst []byte, v *T) ([]byte, error) {
	w := newWriter(dst)
	w.verify = false
	f.write(w, v)
	return w.finish()
}

// Decode reads one value into *v, which must be zero, and returns the bytes after
// it, even with a *UserError. The value shares no memory with data.
func (f *Format[T]) Decode(data []byte, v *T) (rest []byte, err error) {
	r := newReader(data)
	f.read(r, v)
	return r.finish()
}

func (f *Format[T]) write(w *writer, v *T) {
	w.inKey = f.forKey
	f.coder.write(w, reflect.ValueOf(v).Elem())
}

func (f *Format[T]) read(r *reader, v *T) { f.coder.read(r, reflect.ValueOf(v).Elem()) }
