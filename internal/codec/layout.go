package codec

import (
	"fmt"
	"reflect"
	"strings"
)

// layoutOf describes what a user's code may read of some types, beyond their shape:
// struct tags, and the exported fields that lie behind unexported ones. If a json
// tag is renamed, old bytes still parse, and the field reads as zero.
//
// Stored data carries a hash of this text, so it must never change. It is apart from
// the fingerprint because the first release had none, and its data must still open.
func layoutOf(d dialect, types ...reflect.Type) string {
	l := layout{dialect: d, seen: map[reflect.Type]bool{}}
	for _, t := range types {
		l.WriteString("|")
		l.describe(t)
	}
	return l.String()
}

type layout struct {
	strings.Builder
	dialect
	seen map[reflect.Type]bool
}

func (l *layout) describe(t reflect.Type) {
	if l.seen[t] {
		return
	}
	l.seen[t] = true
	switch t.Kind() {
	case reflect.Struct:
		for f := range l.fields(t) {
			if isProtobufCache(t, f) {
				continue
			}
			if f.IsExported() || f.Tag != "" {
				fmt.Fprintf(l, "(%s %v %t %q)", f.Name, f.Type.Kind(), f.Anonymous, f.Tag)
			}
			l.describe(f.Type)
		}
	case reflect.Map:
		l.describe(t.Key())
		l.describe(t.Elem())
	case reflect.Array, reflect.Slice, reflect.Pointer:
		l.describe(t.Elem())
	}
}
