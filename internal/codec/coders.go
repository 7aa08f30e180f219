package codec

import (
	"bytes"
	"reflect"
	"slices"
	"sync"
)

var boolCoder = coder{
	write: func(w *writer, v reflect.Value) { w.bool(v.Bool()) },
	read:  func(r *reader, v reflect.Value) { v.SetBool(r.bool()) },
}

var intCoder = coder{
	write: func(w *writer, v reflect.Value) { w.int(v.Int()) },
	read: func(r *reader, v reflect.Value) {
		if n := r.int(); r.require(!v.OverflowInt(n)) {
			v.SetInt(n)
		}
	},
}

var uintCoder = coder{
	write: func(w *writer, v reflect.Value) { w.fail(w.enc.EncodeUint(v.Uint())) },
	read: func(r *reader, v reflect.Value) {
		if n, err := r.dec.DecodeUint64(); r.require(err == nil && !v.OverflowUint(n)) {
			v.SetUint(n)
		}
	},
}

var stringCoder = coder{
	write: func(w *writer, v reflect.Value) { w.string(v.String()) },
	read:  func(r *reader, v reflect.Value) { v.SetString(r.string()) },
}

func floatCoder(forKey bool) *coder {
	return &coder{
		write: func(w *writer, v reflect.Value) {
			f := v.Float()
			if forKey && f == 0 {
				f = 0 // negative zero is the same key
			}
			if v.Kind() == reflect.Float32 {
				w.fail(w.enc.EncodeFloat32(float32(f)))
			} else {
				w.fail(w.enc.EncodeFloat64(f))
			}
		},
		read: func(r *reader, v reflect.Value) {
			if f, err := r.dec.DecodeFloat64(); r.require(err == nil) {
				v.SetFloat(f)
			}
		},
	}
}

// orNil keeps nil apart from empty, for a type that can be nil. Every type that
// contains itself does so through one of these, so they also count the depth.
func orNil(c *coder) *coder {
	return &coder{
		write: func(w *writer, v reflect.Value) {
			if v.IsNil() {
				w.null()
			} else if w.descend() {
				c.write(w, v)
				w.ascend()
			}
		},
		read: func(r *reader, v reflect.Value) {
			if !r.null() && r.descend() {
				c.read(r, v)
				r.ascend()
			}
		},
	}
}

func nilable(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map
}

func bytesCoder(t reflect.Type) *coder {
	write := func(w *writer, v reflect.Value) { w.bytes(v.Bytes()) }
	if t.Kind() == reflect.Slice {
		return orNil(&coder{write, func(r *reader, v reflect.Value) { v.SetBytes(slices.Clip(bytes.Clone(r.bytes()))) }})
	}
	return &coder{write, func(r *reader, v reflect.Value) {
		if b := r.bytes(); r.require(len(b) == v.Len()) {
			copy(v.Bytes(), b)
		}
	}}
}

// listCoder is for slices and arrays.
func listCoder(t reflect.Type, elem *coder) *coder {
	isSlice := t.Kind() == reflect.Slice
	c := &coder{
		write: func(w *writer, v reflect.Value) {
			w.array(v.Len())
			for i := 0; i < v.Len() && w.err == nil; i++ {
				elem.write(w, v.Index(i))
			}
		},
		read: func(r *reader, v reflect.Value) {
			n := r.array()
			if isSlice {
				setLength(v, n)
			}
			r.require(n == v.Len())
			for i := 0; i < n && r.err == nil; i++ {
				elem.read(r, v.Index(i))
			}
		},
	}
	if isSlice {
		return orNil(c)
	}
	return c
}

// setLength makes a nil slice n long, with no spare capacity: callers share the
// value, and their appends must not meet in it.
func setLength(v reflect.Value, n int) {
	if n == 0 {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		return
	}
	v.Grow(n) // one allocation fewer than MakeSlice
	v.SetLen(n)
	v.SetCap(n)
}

// mapCoder writes pairs in any order: a key holds no map, and nothing compares
// the bytes of values.
func mapCoder(t reflect.Type, key, elem *coder) *coder {
	pairs := &sync.Pool{New: func() any {
		return &pair{key: reflect.New(t.Key()).Elem(), elem: reflect.New(t.Elem()).Elem()}
	}}
	return orNil(&coder{
		write: func(w *writer, v reflect.Value) {
			w.fail(w.enc.EncodeMapLen(v.Len()))
			p := pairs.Get().(*pair)
			for p.iter.Reset(v); w.err == nil && p.iter.Next(); {
				p.key.SetIterKey(&p.iter)
				p.elem.SetIterValue(&p.iter)
				outer := w.inKey
				w.inKey = true
				key.write(w, p.key)
				w.inKey = outer
				elem.write(w, p.elem)
			}
			p.iter.Reset(reflect.Value{})
			p.clear()
			pairs.Put(p)
		},
		read: func(r *reader, v reflect.Value) {
			n := r.pairs()
			v.Set(reflect.MakeMapWithSize(t, n))
			p := pairs.Get().(*pair)
			for i := 0; i < n && r.err == nil; i++ {
				key.read(r, p.key)
				elem.read(r, p.elem)
				v.SetMapIndex(p.key, p.elem)
				p.clear()
			}
			pairs.Put(p)
		},
	})
}

// pair is room for one element of a map, whose own elements have no address.
type pair struct {
	key, elem reflect.Value
	iter      reflect.MapIter
}

func (p *pair) clear() {
	p.key.SetZero()
	p.elem.SetZero()
}

func pointerCoder(t reflect.Type, elem *coder) *coder {
	boxed := nilable(t.Elem()) // a pointer to nil is not a nil pointer
	return orNil(&coder{
		write: func(w *writer, v reflect.Value) {
			if boxed {
				w.array(1)
			}
			elem.write(w, v.Elem())
		},
		read: func(r *reader, v reflect.Value) {
			if !boxed || r.require(r.boxed()) {
				v.Set(reflect.New(t.Elem()))
				elem.read(r, v.Elem())
			}
		},
	})
}

type fieldCoder struct {
	index int
	*coder
}

// structCoder writes an array of all fields. The fingerprint stands for their
// names, so names cannot clash, and tags such as omitempty have no say.
func structCoder(fields []fieldCoder) *coder {
	return &coder{
		write: func(w *writer, v reflect.Value) {
			w.array(len(fields))
			for _, f := range fields {
				f.write(w, v.Field(f.index))
			}
		},
		read: func(r *reader, v reflect.Value) {
			if r.require(r.array() == len(fields)) {
				for _, f := range fields {
					f.read(r, v.Field(f.index))
				}
			}
		},
	}
}
