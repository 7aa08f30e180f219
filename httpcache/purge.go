package httpcache

import (
	"context"
	"errors"
	"slices"
)

// ErrPurgeTarget is wrapped by the error for a URL or tag that can name nothing.
var ErrPurgeTarget = errors.New("httpcache: nothing can be purged by that name")

// Purge removes every response for a URL: all variants, for all users, under
// either scheme. A target that is only a path and query is purged on every host.
// One whose path ends in "/*" purges every URL that begins with that path.
//
// Once Purge returns, no response that the origin began earlier is served to a
// later request. An error that wraps xfetch.ErrRemote means that the purge holds
// on this node, and will be sent to the others until it arrives.
func (c *Cache) Purge(ctx context.Context, target string) error {
	return c.purge(ctx, Selection{URLs: []string{target}}, false)
}

// SoftPurge is [Cache.Purge], but this node keeps the responses as expired. The next
// request for each goes to the origin, and stale-if-error can still serve it.
func (c *Cache) SoftPurge(ctx context.Context, target string) error {
	return c.purge(ctx, Selection{URLs: []string{target}}, true)
}

// PurgeTag removes every response that lists tag in Cache-Tag or
// Surrogate-Key, with the promise that [Cache.Purge] makes.
func (c *Cache) PurgeTag(ctx context.Context, tag string) error {
	return c.purge(ctx, Selection{Tags: []string{tag}}, false)
}

// SoftPurgeTag is to [Cache.PurgeTag] as [Cache.SoftPurge] is to [Cache.Purge].
func (c *Cache) SoftPurgeTag(ctx context.Context, tag string) error {
	return c.purge(ctx, Selection{Tags: []string{tag}}, true)
}

// PurgeAll removes every response.
func (c *Cache) PurgeAll(ctx context.Context) error {
	c.unprefixed.Store(false)
	return c.engine.Clear(ctx)
}

// PurgeSelected removes the responses that s names, with the promise that [Cache.Purge] makes.
// It returns how many of them this node held. If any part of s is invalid, it removes nothing.
func (c *Cache) PurgeSelected(ctx context.Context, s Selection) (dropped int, err error) {
	return c.countAndPurge(ctx, s, false)
}

// SoftPurgeSelected is to [Cache.PurgeSelected] as [Cache.SoftPurge] is to [Cache.Purge].
func (c *Cache) SoftPurgeSelected(ctx context.Context, s Selection) (expired int, err error) {
	return c.countAndPurge(ctx, s, true)
}

func (c *Cache) purge(ctx context.Context, s Selection, soft bool) error {
	tags, err := c.tagsOf(s)
	if err != nil {
		return err
	}
	return c.drop(ctx, tags, soft)
}

func (c *Cache) countAndPurge(ctx context.Context, s Selection, soft bool) (int, error) {
	tags, err := c.tagsOf(s)
	if err != nil {
		return 0, err
	}
	held := len(c.responsesWith(tags))
	return held, c.drop(ctx, tags, soft)
}

func (c *Cache) drop(ctx context.Context, tags []string, soft bool) (err error) {
	switch {
	case slices.Contains(tags, everyResponse) && (!soft || c.unprefixed.Load()):
		return c.PurgeAll(ctx)
	case !soft:
		return c.engine.DeleteTags(ctx, tags...)
	}
	for _, tag := range tags {
		err = errors.Join(err, c.engine.ExpireTag(ctx, tag))
	}
	return err
}
