package codec

import (
	"errors"
	"reflect"
	"sync"
	"time"
)

var timeType = reflect.TypeFor[time.Time]()

var errTimeInKey = errors.New("a time.Time in a key has a monotonic reading or a zone of its own, so it would not be equal to its copy: call UTC on it")

// The lengths of a time's two forms.
const (
	utcTime   = 2 // seconds, nanoseconds
	zonedTime = 5 // then location, abbreviation, offset
)

const localName = "Local"

// timeCoder keeps the zone, which msgpack's timestamp has no room for: midnight UTC
// must not come back as the evening before.
func timeCoder() *coder {
	return &coder{
		write: func(w *writer, v reflect.Value) {
			t := *v.Addr().Interface().(*time.Time)
			if w.verify && w.inKey && t != t.UTC() && t != t.Round(0).Local() { // as keys are compared
				w.fail(errTimeInKey)
			}
			writeTime(w, t)
		},
		read: func(r *reader, v reflect.Value) { *v.Addr().Interface().(*time.Time) = readTime(r) },
	}
}

func writeTime(w *writer, t time.Time) {
	form := zonedTime
	if t.Location() == time.UTC {
		form = utcTime
	}
	w.array(form)
	w.int(t.Unix())
	w.int(int64(t.Nanosecond()))
	if form == utcTime {
		return
	}
	if t.Location() == time.Local {
		w.string(localName)
	} else {
		w.string(t.Location().String())
	}
	abbreviation, offset := t.Zone()
	w.string(abbreviation)
	w.int(int64(offset))
}

func readTime(r *reader) time.Time {
	form := r.array()
	t := time.Unix(r.int(), r.int())
	if form == utcTime || !r.require(form == zonedTime) {
		return t.UTC()
	}
	name, abbreviation, offset := r.string(), r.string(), int(r.int())
	if location := locationNamed(name, abbreviation); location != nil {
		if _, here := t.In(location).Zone(); here == offset {
			return t.In(location)
		}
	}
	return t.In(time.FixedZone(abbreviation, offset))
}

// locations saves reading the zone database for each time. It holds only names
// that the database has.
var locations sync.Map

func locationNamed(name, abbreviation string) *time.Location {
	if name == localName {
		return time.Local
	}
	if name == abbreviation {
		return nil // a fixed zone
	}
	if known, ok := locations.Load(name); ok {
		return known.(*time.Location)
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil
	}
	locations.Store(name, location)
	return location
}
