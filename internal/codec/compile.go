package codec

import (
	"fmt"
	"reflect"
	"strings"
)

// coder writes and reads the addressable values of one type. It reads into a zero value.
type coder struct {
	write func(*writer, reflect.Value)
	read  func(*reader, reflect.Value)
}

// compiler builds coders. Building one is also the check of its type: what has no
// coder is refused.
type compiler struct {
	forKey  bool
	known   map[reflect.Type]*coder // filled in late for a type that contains itself
	opaque  []reflect.Type          // those that marshal themselves
	hasTime bool
}

// compile returns the coder of t, which errors call path.
func (c *compiler) compile(t reflect.Type, path string) (*coder, error) {
	if known := c.known[t]; known != nil {
		return known, nil
	}
	result := new(coder)
	c.known[t] = result
	built, err := c.build(t, path)
	if err != nil {
		return nil, err
	}
	*result = *built
	return result, nil
}

func (c *compiler) build(t reflect.Type, path string) (*coder, error) {
	if t == timeType {
		c.hasTime = true
		return timeCoder(), nil
	}
	if m := marshalingOf(t); m != nil {
		c.opaque = append(c.opaque, t)
		return m.coder(t), nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return &boolCoder, nil
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return &intCoder, nil
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return &uintCoder, nil
	case reflect.Float32, reflect.Float64:
		return floatCoder(c.forKey), nil
	case reflect.String:
		return &stringCoder, nil
	case reflect.Struct:
		return c.buildStruct(t, path)
	case reflect.Slice, reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 {
			return bytesCoder(t), nil
		}
		elem, err := c.compile(t.Elem(), path+"[]")
		return listCoder(t, elem), err
	case reflect.Map:
		key, err := c.compile(t.Key(), path+"[key]")
		if err != nil {
			return nil, err
		}
		elem, err := c.compile(t.Elem(), path+"[]")
		return mapCoder(t, key, elem), err
	case reflect.Pointer:
		if c.forKey {
			return nil, fmt.Errorf("%s is a pointer, so it would not be equal to its copy", path)
		}
		elem, err := c.compile(t.Elem(), path)
		return pointerCoder(t, elem), err
	case reflect.Interface:
		return nil, fmt.Errorf("%s is an interface, so it would come back as another type", path)
	}
	return nil, fmt.Errorf("%s is a %v, which has no encoding", path, t.Kind())
}

func (c *compiler) buildStruct(t reflect.Type, path string) (*coder, error) {
	var fields []fieldCoder
	for i := range t.NumField() {
		f := t.Field(i)
		if holdsNothing(f) {
			continue
		}
		compiled, err := c.buildField(f, path+"."+f.Name)
		if err != nil {
			return nil, err
		}
		fields = append(fields, fieldCoder{i, compiled})
	}
	return structCoder(fields), nil
}

func (c *compiler) buildField(f reflect.StructField, path string) (*coder, error) {
	switch name, _, _ := strings.Cut(f.Tag.Get("msgpack"), ","); {
	case name == "-":
		return nil, fmt.Errorf(`%s is tagged msgpack:"-", so it would be dropped`, path)
	case f.IsExported():
		return c.compile(f.Type, path)
	case promotesFields(f):
		return c.buildStruct(f.Type, path) // reflection may reach its fields, but not its methods
	}
	return nil, fmt.Errorf("%s is unexported, so it would be dropped", path)
}

// holdsNothing is true of padding, and of markers such as _msgpack struct{}.
func holdsNothing(f reflect.StructField) bool {
	return f.Name == "_" || !f.IsExported() && f.Type.Size() == 0
}

func promotesFields(f reflect.StructField) bool {
	return f.Anonymous && f.Type.Kind() == reflect.Struct
}
