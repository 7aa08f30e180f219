package codec

import (
	"reflect"
	"sync"
)

// Callers go on using a value while it is compared with its copy. Its own methods take its
// locks, and so must the comparison: to read a map that is being written ends the process.

var lockerType = reflect.TypeFor[sync.Locker]()

// isMutex is true of the fields that tryLock can take.
func isMutex(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t == reflect.TypeFor[sync.Mutex]() || t == reflect.TypeFor[sync.RWMutex]()
}

// isLock counts channels, which can serve as locks.
func isLock(t reflect.Type) bool {
	return t.Kind() == reflect.Chan || t.Implements(lockerType) || reflect.PointerTo(t).Implements(lockerType)
}

// leadsToLock reports whether a value of type t may be, hold or point to a lock.
// What a sync.Once guards no longer changes once it has been marshaled.
func leadsToLock(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] || t == reflect.TypeFor[sync.Once]() {
		return false
	}
	seen[t] = true
	if isLock(t) {
		return true
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Array, reflect.Slice:
		return leadsToLock(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if !holdsNothing(f) && !isProtobufCache(t, f) && leadsToLock(f.Type, seen) {
				return true
			}
		}
	}
	return false
}

// tryLock takes the mutex in a field, and returns nil if it is busy. To wait could
// deadlock with a caller who holds it during Set.
func tryLock(field reflect.Value) (unlock func()) {
	if field.Kind() == reflect.Pointer {
		if field.IsNil() {
			return func() {}
		}
		field = field.Elem()
	}
	switch mu := reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Interface().(type) {
	case *sync.Mutex:
		if mu.TryLock() {
			return mu.Unlock
		}
	case *sync.RWMutex:
		if mu.TryRLock() {
			return mu.RUnlock
		}
	}
	return nil
}
