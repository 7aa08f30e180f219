package codec

import (
	"fmt"
	"reflect"
	"strings"
)

// namingOf describes how the keys of a type become bytes, and so how a tier names them.
// Unlike a shape, it is the same for a string and a UserID, or an int32 and an int64.
// Running nodes compare a hash of this text, so it must never change.
func namingOf(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == timeType || marshalingOf(t) != nil:
		return shapeOf(t, go126) + layoutOf(go126, t)
	case zero.CanInt() || zero.CanUint():
		return "integer"
	case t.Kind() == reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), namingOf(t.Elem()))
	case t.Kind() == reflect.Struct:
		var fields strings.Builder
		for f := range t.Fields() {
			if !holdsNothing(f) {
				fmt.Fprintf(&fields, "(%s %s)", f.Name, namingOf(f.Type))
			}
		}
		return fields.String()
	}
	return t.Kind().String()
}
