package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
)

// opaque is a user's code that turns values into bytes and back: a Codec, or a
// type's own methods. Nothing but a trial shows whether it keeps a value whole.
type opaque struct {
	who       string // for errors
	marshal   func(ptr any) ([]byte, error)
	unmarshal func(ptr any, data []byte) error
	equal     func(ptr, decodedPtr any) bool // if nil, a comparison decides
	lossless  bool
}

// coder stores the bytes of the first way that brings a value back whole. Those of
// the spare way, if there is one, go in an array of one.
func (o *opaque) coder(spare *opaque) *coder {
	return &coder{
		write: func(w *writer, v reflect.Value) {
			data, err := o.encode(v, w)
			if err != nil && w.verify && spare != nil {
				if spareData, spareErr := spare.encode(v, w); spareErr == nil {
					w.array(1)
					data, err = spareData, nil
				}
			}
			w.fail(err)
			w.bytes(data)
		},
		read: func(r *reader, v reflect.Value) {
			way := o
			if spare != nil && r.boxed() {
				way = spare
			}
			if data := r.bytes(); r.err == nil && r.refusal == nil {
				r.refusal = way.decode(data, v)
			}
		},
	}
}

func (o *opaque) encode(v reflect.Value, w *writer) (data []byte, err error) {
	err = o.call("marshal", func() (err error) {
		data, err = o.marshal(v.Addr().Interface())
		return err
	})
	if err != nil || !w.verify || o.lossless {
		return data, err
	}
	decoded := reflect.New(v.Type()).Elem()
	if err := o.decode(data, decoded); err != nil {
		return nil, err
	}
	return data, o.compare(v, decoded, w.inKey)
}

func (o *opaque) decode(data []byte, v reflect.Value) error {
	return o.call("unmarshal", func() error { return o.unmarshal(v.Addr().Interface(), bytes.Clone(data)) })
}

func (o *opaque) compare(v, decoded reflect.Value, ofKey bool) error {
	var (
		c    = comparison{ofKey: ofKey}
		same bool
	)
	err := o.call("compare", func() error {
		if o.equal != nil {
			same = o.equal(v.Addr().Interface(), decoded.Addr().Interface())
		} else {
			same = c.same(v, decoded)
		}
		return nil
	})
	if err == nil && !same {
		err = fmt.Errorf("%s%s %w from %s", rootName(v.Type()), c.path, ErrChanged, o.who)
	}
	return err
}

// ErrChanged is wrapped by the error for a value that would not be equal to its copy.
var ErrChanged = errors.New("would come back changed")

// call also catches panics, because few decoders expect damaged input.
func (o *opaque) call(verb string, f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = &UserError{o.who, verb, fmt.Errorf("panic: %v", p)}
		}
	}()
	if err := f(); err != nil {
		return &UserError{o.who, verb, err}
	}
	return nil
}

// UserError wraps an error of a user's code without its text, since parsers quote their input.
type UserError struct {
	who, verb string
	cause     error
}

func (e *UserError) Error() string {
	return fmt.Sprintf("%s failed to %s, with a %T (its message may quote a key, so it is left out)", e.who, e.verb, e.cause)
}

func (e *UserError) Unwrap() error { return e.cause }
