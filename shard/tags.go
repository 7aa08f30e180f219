package shard

import (
	"maps"
	"slices"

	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/slim"
)

// tagIndex lists a shard's entries by tag. It holds nothing for entries that
// have left, so the table's bounds are its bounds too.
type tagIndex[K comparable, V any] map[string]carriers[K, V]

// carriers are the entries with one tag. Many tags have only one, such as a
// user's ID, and a set for each would cost more than the entry.
type carriers[K comparable, V any] struct {
	only *entry.Entry[K, V]
	many map[*entry.Entry[K, V]]struct{}
	peak int // of many
}

func (x *tagIndex[K, V]) add(e *entry.Entry[K, V]) {
	for _, tag := range e.Tags() {
		if *x == nil {
			*x = tagIndex[K, V]{}
		}
		switch c := (*x)[tag]; {
		case c.many != nil:
			c.many[e] = struct{}{}
		case c.only == nil:
			(*x)[tag] = carriers[K, V]{only: e}
		default:
			(*x)[tag] = carriers[K, V]{many: map[*entry.Entry[K, V]]struct{}{c.only: {}, e: {}}}
		}
	}
}

func (x *tagIndex[K, V]) remove(e *entry.Entry[K, V]) {
	for _, tag := range e.Tags() {
		c := (*x)[tag]
		if c.many = slim.Delete(c.many, e, &c.peak); len(c.many) == 0 {
			delete(*x, tag)
		} else {
			(*x)[tag] = c
		}
	}
}

// Tagged returns the shard's entries that carry tag.
func (s *Shard[K, V]) Tagged(tag string) []*entry.Entry[K, V] {
	c := s.tagged[tag]
	if c.only != nil {
		return []*entry.Entry[K, V]{c.only}
	}
	return slices.Collect(maps.Keys(c.many))
}
