package xfetch

import (
	"context"
	"errors"
	"slices"

	"github.com/xfetch/xfetch/internal/core"
)

// Set stores a value for the TTL, and supersedes any load of the key in flight. A value
// larger than [Options.MaxBytes] gets an error, and leaves the key deleted.
//
// Like the other invalidations, Set takes effect even if ctx has ended. With
// [Options.Remote] they also reach the other nodes, or else return [ErrRemote].
func (c *Cache[K, V]) Set(ctx context.Context, key K, value V) error {
	return c.set(ctx, key, &core.Outcome[V]{Value: c.copyOf(value)})
}

// SetResult is Set, with a lifetime, tags and stale windows of the value's own. A result
// that would not be stored from a loader, being NoStore or expired, deletes the key. A
// Private one is an error, and changes nothing.
func (c *Cache[K, V]) SetResult(ctx context.Context, key K, r Result[V]) error {
	switch {
	case r.Private:
		return errSetPrivate
	case r.NoStore:
		return c.Delete(ctx, key)
	}
	r.Value = c.copyOf(r.Value)
	return c.set(ctx, key, new(c.outcomeOfResult(&r, nil)))
}

var errSetPrivate = errors.New("xfetch: SetResult was given a Private result, which is for one caller and cannot be stored")

func (c *Cache[K, V]) set(ctx context.Context, key K, out *core.Outcome[V]) error {
	c.applyOptions(key, out)
	if c.opts.OnRemove != nil && c.callbacks.Behind() {
		// This comes last, and its error is none of Set's: an invalidation always applies.
		defer c.engine.Pace(context.WithoutCancel(ctx), c.opts.LoadTimeout) //nolint:errcheck // see above
	}
	if c.shared() {
		return c.fleet.Set(c.valuesOf(ctx), key, *out)
	}
	return c.core.Set(key, out, c.watch.Now())
}

// Delete removes the key, with its stale copy and its back-off. A load in flight
// still answers the callers that it has, but is not stored, and nobody joins it.
func (c *Cache[K, V]) Delete(ctx context.Context, key K) error {
	if c.shared() {
		return c.fleet.Delete(c.valuesOf(ctx), key)
	}
	c.core.Delete(key)
	return c.errIfClosed()
}

// DeleteTag deletes every key whose value has the tag, from its [Result] or from
// [Options.Tags], including a load in flight that turns out to have it. It also forgets
// the not-founds whose tags are not known, since their keys may have such a value by now.
func (c *Cache[K, V]) DeleteTag(ctx context.Context, tag string) error {
	return c.DeleteTags(ctx, tag)
}

// DeleteTags is DeleteTag for several tags. With [Options.Remote], they cost about as much as one.
func (c *Cache[K, V]) DeleteTags(ctx context.Context, tags ...string) error {
	if len(tags) == 0 {
		return c.errIfClosed()
	}
	tags = slices.Concat(tags, unknownTags)
	local := func() {
		for _, tag := range tags {
			c.core.DeleteTag(tag)
		}
	}
	if c.shared() {
		return c.fleet.DeleteTags(c.valuesOf(ctx), tags, local)
	}
	local()
	return c.errIfClosed()
}

// ExpireTag is [Cache.DeleteTag], except that this node keeps the values as expired
// ones. The next read of each waits for a load, whose loader is shown the old value,
// and StaleIfError runs from now. Other nodes delete theirs.
func (c *Cache[K, V]) ExpireTag(ctx context.Context, tag string) error {
	local := func() {
		c.core.ExpireTag(tag, c.watch.Now())
		c.core.DeleteTag(anyTag)
	}
	if c.shared() {
		return c.fleet.DeleteTags(c.valuesOf(ctx), []string{tag, anyTag}, local)
	}
	local()
	return c.errIfClosed()
}

// Clear deletes every key.
func (c *Cache[K, V]) Clear(ctx context.Context) error {
	if c.shared() {
		return c.fleet.Clear(c.valuesOf(ctx))
	}
	c.core.Clear()
	return c.errIfClosed()
}

func (c *Cache[K, V]) errIfClosed() error {
	if c.core.Closed() {
		return ErrClosed
	}
	return nil
}
