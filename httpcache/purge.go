package httpcache

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/internal/route"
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
	if target == "/*" {
		return c.PurgeAll(ctx)
	}
	return c.purge(ctx, target, c.engine.DeleteTag)
}

// SoftPurge is [Cache.Purge], but this node keeps the responses as expired. The next
// request for each goes to the origin, and stale-if-error can still serve it.
func (c *Cache) SoftPurge(ctx context.Context, target string) error {
	return c.purge(ctx, target, c.engine.ExpireTag)
}

// PurgeTag removes every response that lists tag in Cache-Tag or
// Surrogate-Key, with the promise that [Cache.Purge] makes.
func (c *Cache) PurgeTag(ctx context.Context, tag string) error {
	return purgeTag(ctx, tag, c.engine.DeleteTag)
}

// SoftPurgeTag is to [Cache.PurgeTag] as [Cache.SoftPurge] is to [Cache.Purge].
func (c *Cache) SoftPurgeTag(ctx context.Context, tag string) error {
	return purgeTag(ctx, tag, c.engine.ExpireTag)
}

// PurgeAll removes every response.
func (c *Cache) PurgeAll(ctx context.Context) error {
	c.unprefixed.Store(false)
	return c.engine.Clear(ctx)
}

type dropTag func(ctx context.Context, tag string) error

func purgeTag(ctx context.Context, tag string, drop dropTag) error {
	if tag = strings.TrimSpace(tag); tag == "" {
		return fmt.Errorf("%w: the tag is empty", ErrPurgeTarget)
	}
	return drop(ctx, contentTag(tag))
}

func (c *Cache) purge(ctx context.Context, target string, drop dropTag) error {
	u, err := url.Parse(target)
	if err != nil || u.Host == "" && (u.Scheme != "" || !strings.HasPrefix(u.Path, "/")) {
		return fmt.Errorf("%w: give a URL such as https://example.com/a, or a path such as /a", ErrPurgeTarget)
	}
	written, _, _ := strings.Cut(target, "?")
	switch stars := strings.Count(written, "*"); {
	case stars == 0 && u.RawQuery != "*":
		var errs []error
		for _, tag := range c.urlTags(u) {
			errs = append(errs, drop(ctx, tag))
		}
		return errors.Join(errs...)
	case stars > 1 || !strings.HasSuffix(target, "/*") || u.RawQuery != "":
		return fmt.Errorf("%w: a * can only follow the last slash of a path, as in /products/*; write a literal one as %%2A", ErrPurgeTarget)
	case c.unprefixed.Load():
		return c.PurgeAll(ctx) // entries of the first release have no tags for prefixes
	}
	within := prefixes(u.Path)
	return drop(ctx, prefixTag(u.Host, within[len(within)-1]))
}

// urlTags returns the tags under which u may be stored, as it is or as a rule rewrites it.
func (c *Cache) urlTags(u *url.URL) []string {
	tags, rules := []string{urlTag(u.Host, u)}, c.rules.Load()
	for i := range rules.rules {
		if ru := &rules.rules[i]; u.Host == "" && (ru.Path == "" || route.Matches(ru.Path, u.Path)) || ru == rules.match(u.Host, u.Path) {
			tags = append(tags, urlTag(u.Host, ru.rewriteURL(u)))
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}
