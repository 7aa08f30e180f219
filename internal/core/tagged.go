package core

import (
	"slices"

	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/shard"
)

// Tagged returns the entries that have the tag, apart from those that are due to be released.
func (c *Core[K, V]) Tagged(tag string) (entries []*entry.Entry[K, V]) {
	c.table.Each(func(s *shard.Shard[K, V]) { entries = append(entries, s.Tagged(tag)...) })
	return slices.DeleteFunc(entries, c.Spent)
}
