package codec

import (
	"bytes"
	"cmp"
	"reflect"
)

// comparison finds where a value differs in meaning from its decoded copy.
//
// reflect.DeepEqual would refuse most real values: a time with a monotonic reading,
// a decimal, any protobuf message. An Equal method alone would accept too much,
// since many compare only an ID. So exported fields are compared, and a type's own
// method speaks only for what it hides. Nothing else reads that, since a lock may guard it.
type comparison struct {
	progress
	// ofKey adds == on unexported fields. A key never changes, and one that lost a field
	// would be given another key's value.
	ofKey   bool
	path    string // to the difference; it names fields, and holds no data
	visited map[visit]bool
}

type visit struct {
	original, decoded uintptr
	t                 reflect.Type
}

// same compares two addressable values of one type. Nil and empty count as the
// same, because JSON's omitempty, gob and protobuf all merge them.
func (c *comparison) same(a, b reflect.Value) bool {
	if kind := a.Kind(); (kind <= reflect.Complex128 || kind == reflect.String) && a.Equal(b) {
		return true // most fields end here, without a look at their type
	}
	m := meaningOf(a.Type())
	switch {
	case m.decides != nil:
		return m.decides(c, a, b)
	case a.Kind() == reflect.Struct:
		return c.sameStruct(m, a, b)
	}
	return c.sameContent(a, b) || m.equal != nil && m.equal(a, b)
}

func (c *comparison) sameContent(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Float32, reflect.Float64:
		return cmp.Compare(a.Float(), b.Float()) == 0 // unlike ==, this holds for NaN
	case reflect.Func:
		return a.Pointer() == b.Pointer()
	case reflect.Array, reflect.Slice, reflect.Map, reflect.Pointer, reflect.Interface:
		if !c.descend() {
			return false
		}
		defer c.ascend()
		return c.sameElements(a, b)
	}
	return a.Equal(b)
}

func (c *comparison) sameElements(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Pointer:
		if a.Pointer() == b.Pointer() || a.IsNil() || b.IsNil() {
			return a.Pointer() == b.Pointer()
		}
		return !c.firstVisit(a, b) || c.same(a.Elem(), b.Elem())
	case reflect.Interface:
		if a.IsNil() || b.IsNil() {
			return a.IsNil() == b.IsNil()
		}
		return a.Elem().Type() == b.Elem().Type() && c.same(addressable(a.Elem()), addressable(b.Elem()))
	case reflect.Map:
		for key, elem := range a.Seq2() {
			if other := b.MapIndex(key); !other.IsValid() || !c.same(addressable(elem), addressable(other)) {
				return c.differsAt("[]")
			}
		}
		return a.Len() == b.Len()
	}
	if a.Type().Elem().Kind() == reflect.Uint8 {
		return bytes.Equal(a.Bytes(), b.Bytes())
	}
	for i := range min(a.Len(), b.Len()) {
		if !c.same(a.Index(i), b.Index(i)) {
			return c.differsAt("[]")
		}
	}
	return a.Len() == b.Len()
}

func (c *comparison) sameStruct(m *meaning, a, b reflect.Value) bool {
	if m.equal != nil && !m.equal(a, b) {
		return false
	}
	if c.ofKey && m.equal == nil {
		for _, i := range m.hidden {
			if !a.Field(i).Equal(b.Field(i)) {
				return c.differsAt("." + a.Type().Field(i).Name)
			}
		}
	}
	for _, i := range m.mutexes {
		unlock := tryLock(a.Field(i))
		if unlock == nil {
			return c.differsAt("." + a.Type().Field(i).Name)
		}
		defer unlock()
	}
	for _, i := range m.exported {
		if !c.same(a.Field(i), b.Field(i)) {
			return c.differsAt("." + a.Type().Field(i).Name)
		}
	}
	return true
}

// firstVisit notes a pair of pointers. It ends the cycles of a codec that restores links to parents.
func (c *comparison) firstVisit(a, b reflect.Value) bool {
	if c.visited == nil {
		c.visited = map[visit]bool{}
	}
	before := len(c.visited)
	c.visited[visit{a.Pointer(), b.Pointer(), a.Type()}] = true
	return len(c.visited) > before
}

// differsAt builds the path on the way out, and returns false.
func (c *comparison) differsAt(step string) bool {
	if c.err == nil {
		c.path = step + c.path
	}
	return false
}

func addressable(v reflect.Value) reflect.Value {
	held := reflect.New(v.Type()).Elem()
	held.Set(v)
	return held
}
