package codec

import (
	"fmt"
	"reflect"
	"strings"
)

// shapeOf describes t by the names and kinds of its types and exported fields.
// Stored data carries a hash of this text, so it must never change.
//
// Package paths are left out, so that moving a type keeps its data. So are
// unexported fields: they are stored only by code that chose its own layout, and in
// a library's types they change with its version.
func shapeOf(t reflect.Type, d dialect) string {
	s := shape{dialect: d, seen: map[reflect.Type]int{}}
	s.describe(t)
	return s.String()
}

type shape struct {
	strings.Builder
	dialect
	seen map[reflect.Type]int // named types, numbered as they appear
}

func (s *shape) describe(t reflect.Type) {
	if t.PkgPath() != "" {
		if n, seen := s.seen[t]; seen {
			fmt.Fprintf(s, "#%d", n)
			return
		}
		s.seen[t] = len(s.seen)
		s.WriteString(s.name(t) + "=")
	}
	if t == timeType {
		return
	}
	if m := marshalingOf(t); m != nil {
		s.WriteString(m.name + ":")
	}
	s.WriteString(t.Kind().String())
	switch t.Kind() {
	case reflect.Struct:
		for f := range s.fields(t) {
			if !holdsNothing(f) && (f.IsExported() || promotesFields(f)) {
				s.part(f.Name+" ", f.Type)
			}
		}
	case reflect.Map:
		s.part("", t.Key())
		s.part("", t.Elem())
	case reflect.Array:
		s.part(fmt.Sprint(t.Len(), " "), t.Elem())
	case reflect.Slice, reflect.Pointer:
		s.part("", t.Elem())
	}
}

func (s *shape) part(label string, t reflect.Type) {
	s.WriteString("(" + label)
	s.describe(t)
	s.WriteString(")")
}

// nameOf leaves out type arguments, which are spelled with their package paths.
func nameOf(t reflect.Type) string {
	if t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	name, _, _ := strings.Cut(t.Name(), "[")
	return name
}
