package codec

import (
	"bytes"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// meaning is what a comparison knows of one type.
type meaning struct {
	decides func(c *comparison, a, b reflect.Value) bool // if set, nothing else counts
	equal   func(a, b reflect.Value) bool                // the type's Equal or Cmp method, or nil

	// A struct's fields, by index.
	exported []int // to be compared
	mutexes  []int // to be held meanwhile
	hidden   []int
}

var rawMessageType = reflect.TypeFor[json.RawMessage]()

var meanings sync.Map // reflect.Type to *meaning

func meaningOf(t reflect.Type) *meaning {
	if known, ok := meanings.Load(t); ok {
		return known.(*meaning)
	}
	m := &meaning{decides: wellKnown(t), equal: equalMethod(t)}
	if t.Kind() == reflect.Struct {
		m.chooseFields(t)
	}
	meanings.Store(t, m)
	return m
}

// chooseFields leaves a struct's fields unread if it may have a lock that tryLock cannot take.
func (m *meaning) chooseFields(t reflect.Type) {
	lockOutOfReach := false
	for f := range t.Fields() {
		switch i := f.Index[0]; {
		case holdsNothing(f) || isProtobufCache(t, f):
		case isProtobuf(t) && f.Name == "unknownFields": // a message's data, like its exported fields
			m.exported = append(m.exported, i)
		case isMutex(f.Type):
			m.mutexes = append(m.mutexes, i)
		case f.IsExported() && !f.Anonymous && !isLock(f.Type):
			m.exported = append(m.exported, i) // a lock within it guards only its own fields
		default:
			if f.IsExported() || promotesFields(f) {
				m.exported = append(m.exported, i)
			} else {
				m.hidden = append(m.hidden, i)
			}
			lockOutOfReach = lockOutOfReach || leadsToLock(f.Type, map[reflect.Type]bool{})
		}
	}
	if !slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return !f.IsExported() }) {
		m.equal = nil
	}
	if lockOutOfReach || len(m.exported) == 0 {
		m.exported, m.mutexes = nil, nil
	}
}

// isProtobufCache is true of the fields in which a generated message keeps its
// descriptor and size. Marshaling changes them.
func isProtobufCache(t reflect.Type, f reflect.StructField) bool {
	return (f.Name == "state" || f.Name == "sizeCache" || f.Name == "XXX_sizecache") && isProtobuf(t)
}

func isProtobuf(t reflect.Type) bool {
	_, isMessage := reflect.PointerTo(t).MethodByName("ProtoMessage")
	return isMessage
}

// wellKnown returns the rule for a common type that has several forms of one value,
// and no method that tells them apart as we need.
func wellKnown(t reflect.Type) func(c *comparison, a, b reflect.Value) bool {
	ptr := reflect.PointerTo(t)
	load, canLoad := ptr.MethodByName("Load")
	switch {
	case t.Kind() == reflect.Struct && t.ConvertibleTo(timeType):
		return sameTime
	case t == rawMessageType:
		return sameJSON
	case t.Name() == "Regexp" && t.PkgPath() == "regexp":
		return sameRegexp
	case t.Name() == "Numeric" && strings.HasSuffix(t.PkgPath(), "/pgtype") && ptr.Implements(reflect.TypeFor[driver.Valuer]()):
		return sameNumeric
	case t.PkgPath() == "sync/atomic" && canLoad:
		return func(c *comparison, a, b reflect.Value) bool {
			held := func(v reflect.Value) reflect.Value { return addressable(load.Func.Call([]reflect.Value{v.Addr()})[0]) }
			return c.same(held(a), held(b))
		}
	}
	return nil
}

// sameTime also compares offsets: midnight UTC must not come back as the evening before.
func sameTime(_ *comparison, a, b reflect.Value) bool {
	x, _ := reflect.TypeAssert[time.Time](a.Convert(timeType))
	y, _ := reflect.TypeAssert[time.Time](b.Convert(timeType))
	_, xOffset := x.Zone()
	_, yOffset := y.Zone()
	return x.Equal(y) && xOffset == yOffset
}

// sameJSON ignores the spaces and escapes that package json changes.
func sameJSON(_ *comparison, a, b reflect.Value) bool {
	if bytes.Equal(a.Bytes(), b.Bytes()) {
		return true
	}
	x, xErr := json.Marshal(a.Interface())
	y, yErr := json.Marshal(b.Interface())
	return xErr == nil && yErr == nil && bytes.Equal(x, y)
}

// sameRegexp refuses one that prefers the longest match, which its text does not say and no
// method shows. A compiled expression does not change.
func sameRegexp(_ *comparison, a, b reflect.Value) bool {
	longest := func(v reflect.Value) bool { return v.FieldByName("longest").Bool() }
	return longest(a) == longest(b) && fmt.Sprint(a.Addr()) == fmt.Sprint(b.Addr())
}

// sameNumeric is for pgx, in which 100 is either 100e0 or 1e2.
func sameNumeric(_ *comparison, a, b reflect.Value) bool {
	x, xErr := a.Addr().Interface().(driver.Valuer).Value()
	y, yErr := b.Addr().Interface().(driver.Valuer).Value()
	return xErr == nil && yErr == nil && reflect.DeepEqual(x, y)
}

// equalMethod finds Equal(T) bool or Cmp(T) int, where T is t or a pointer to it.
// A method that is promoted from an embedded type takes another T, and so is not found.
func equalMethod(t reflect.Type) func(a, b reflect.Value) bool {
	ptr := reflect.PointerTo(t)
	for _, want := range [...]struct {
		name    string
		ifEqual reflect.Value
	}{{"Equal", reflect.ValueOf(true)}, {"Cmp", reflect.ValueOf(0)}} {
		m, ok := ptr.MethodByName(want.name)
		if !ok || m.Type.NumIn() != 2 || m.Type.NumOut() != 1 || m.Type.Out(0) != want.ifEqual.Type() {
			continue
		}
		if other := m.Type.In(1); other == t || other == ptr {
			return func(a, b reflect.Value) bool {
				if other == ptr {
					b = b.Addr()
				}
				return m.Func.Call([]reflect.Value{a.Addr(), b})[0].Equal(want.ifEqual)
			}
		}
	}
	return nil
}
