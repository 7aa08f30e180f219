package sched

import (
	"strings"
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// tableSize is how many origins are remembered, and how many classes in each.
	tableSize = 256
	// maxName is the part of a name that counts. Clients choose names, and their length.
	maxName = 256
)

// table holds origins or classes by name. Once it is full, a new one takes the place
// of one that is idle and has been used little, which a clock hand finds.
type table[T interface{ idle() bool }] struct {
	byName map[string]*slot[T]
	slots  []*slot[T]
	last   *slot[T] // spares a cache with one origin and one class the map
	hand   int
}

type slot[T any] struct {
	name      string
	keepUntil clock.Instant // each use but the first adds a second, up to a minute from now
	value     T
}

func (tb *table[T]) full() bool { return len(tb.slots) >= tableSize }

func (tb *table[T]) find(name string, now clock.Instant) (_ T, ok bool) {
	s := tb.last
	if s == nil || s.name != name {
		if s = tb.byName[name]; s == nil {
			return *new(T), false
		}
		tb.last = s
	}
	s.keepUntil = min(max(s.keepUntil, now).Add(time.Second), now.Add(time.Minute))
	return s.value, true
}

// evict makes room for one more, and reports whether it could.
func (tb *table[T]) evict(now clock.Instant) bool {
	for range tableSize / 4 {
		tb.hand = (tb.hand + 1) % len(tb.slots)
		s := tb.slots[tb.hand]
		if s.value.idle() && (s.keepUntil <= now || len(tb.slots) > 2*tableSize) {
			end := len(tb.slots) - 1
			tb.slots[tb.hand], tb.slots[end] = tb.slots[end], nil
			tb.slots, tb.last = tb.slots[:end], nil
			delete(tb.byName, s.name)
			return true
		}
	}
	return false
}

// add gives create a copy of the name, which may be part of a much longer string.
func (tb *table[T]) add(name string, create func(name string) T) T {
	s := &slot[T]{name: strings.Clone(name)}
	s.value = create(s.name)
	if tb.byName == nil {
		tb.byName = map[string]*slot[T]{}
	}
	tb.byName[s.name], tb.slots = s, append(tb.slots, s)
	return s.value
}
