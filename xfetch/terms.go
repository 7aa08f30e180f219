package xfetch

import (
	"slices"
	"strings"

	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/tier"
)

// anyTag is the tag of a not-found that has no value to take its tags from. Whichever tag is
// deleted may be one that the key's value would have, so each deletion deletes this one too.
// Snapshots and the shared tier store it.
const anyTag = tier.AnyTag

var unknownTags = []string{anyTag}

// withoutAnyTag returns tags itself, unless that has anyTag.
func withoutAnyTag(tags []string) []string {
	if i := slices.Index(tags, anyTag); i >= 0 {
		return slices.Concat(tags[:i], tags[i+1:])
	}
	return tags
}

// applyOptions gives a value that is about to be stored what Options.Tags, Expires and Size say of it.
func (c *Cache[K, V]) applyOptions(key K, out *core.Outcome[V]) {
	if c.opts.Tags != nil && out.Err == nil {
		tags := c.opts.Tags(key, out.Value)
		if old := c.core.Entry(key); len(out.Tags) == 0 && old != nil && slices.Equal(old.Tags(), tags) {
			out.Tags = old.Tags() // which are copies already
		} else {
			out.Tags = withTags(out.Tags, tags)
		}
	} else if c.opts.Tags != nil && out.NotFound() {
		out.Tags = withTags(out.Tags, unknownTags)
	}
	if c.opts.Expires != nil && out.Err == nil {
		if t := c.opts.Expires(key, out.Value); !t.IsZero() {
			c.core.FixExpiry(out, c.watch.Now())
			out.Expiry = min(out.Expiry, c.watch.InstantOf(t))
		}
	}
	c.weigh(key, out)
}

// withTags returns tags, and copies of those of more that it lacks.
func withTags(tags, more []string) []string {
	all := slices.Grow(slices.Clip(tags), len(more))
	for _, tag := range more {
		if !slices.Contains(tags, tag) {
			all = append(all, strings.Clone(tag))
		}
	}
	return all
}

// inheritTags is for a loader that cannot name tags. Unless Options.Tags will, the key
// keeps those that it has: otherwise DeleteTag would miss a value that was reloaded.
func (c *Cache[K, V]) inheritTags(f *core.Flight[K, V]) {
	if c.opts.Tags == nil || f.Outcome.Err != nil {
		f.Outcome.Tags = withoutAnyTag(f.Tags)
	}
}

// notFoundWeight is what a remembered not-found counts for besides its key and message: about
// the memory of its entry. There is no value to ask Size about.
const notFoundWeight = 192

// weigh sets an outcome's share of MaxBytes. Each counts for something, so that
// their number has a bound too.
func (c *Cache[K, V]) weigh(key K, out *core.Outcome[V]) {
	switch {
	case c.opts.Size == nil:
	case out.Err == nil:
		out.Weight = max(1, c.opts.Size(key, out.Value))
	case out.NotFound() && (c.opts.NotFoundTTL > 0 || out.OwnExpiry):
		out.Weight = notFoundWeight + c.core.KeySize(key) + int64(len(out.Err.Error()))
	}
}
