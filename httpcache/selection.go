package httpcache

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/internal/route"
)

// Selection names the responses that match any of its URLs, Tags and Groups.
type Selection struct {
	URLs   []string // as for [Cache.Purge]
	Tags   []string // from Cache-Tag or Surrogate-Key
	Groups []string // from Cache-Groups. They belong to a site, and so need Host
	All    bool

	// Host confines all of the above to one site. It is written as clients send it,
	// with any port but 80 and 443.
	Host string
}

// everyResponse is the tag that they all have.
var everyResponse = prefixTag("", "/")

// tagsOf returns the engine's tags for s, or what is wrong with it.
func (c *Cache) tagsOf(s Selection) (tags []string, err error) {
	if u, err := url.Parse("//" + s.Host); err != nil || u.Host != s.Host || strings.ContainsAny(s.Host, "*,") {
		return nil, badTarget("give one host, such as shop.example or shop.example:8080")
	}
	if s.All {
		s.URLs = append(slices.Clip(s.URLs), "/*")
	}
	for _, target := range s.URLs {
		named, err := c.tagsOfURL(target, s.Host)
		if err != nil {
			return nil, err
		}
		tags = append(tags, named...)
	}
	for _, tag := range s.Tags {
		switch tag = strings.TrimSpace(tag); {
		case tag == "":
			return nil, badTarget("the tag is empty")
		case s.Host == "" || c.holdsUnsited(s.Host, tag):
			tags = append(tags, contentTag(tag))
		default:
			tags = append(tags, siteTag(s.Host, tag))
		}
	}
	for _, group := range s.Groups {
		if s.Host == "" || group == "" {
			return nil, badTarget("a group needs a name and a host")
		}
		tags = append(tags, groupTag(s.Host, group))
	}
	if len(tags) == 0 {
		return nil, badTarget("give a URL, a tag or a group, or ask for all")
	}
	slices.Sort(tags)
	return slices.Compact(tags), nil
}

func badTarget(why string) error { return fmt.Errorf("%w: %s", ErrPurgeTarget, why) }

// tagsOfURL takes a target of [Cache.Purge], and the host that it is confined to, if any.
func (c *Cache) tagsOfURL(target, host string) ([]string, error) {
	u, err := url.Parse(target)
	switch {
	case err != nil || u.Host == "" && (u.Scheme != "" || !strings.HasPrefix(u.Path, "/")):
		return nil, badTarget("give a URL such as https://example.com/a, or a path such as /a")
	case u.Host != "" && host != "" && foldHost(u.Host) != foldHost(host):
		return nil, badTarget("the URL is on another host than the one that was given")
	}
	u.Host = cmp.Or(u.Host, host)
	written, _, _ := strings.Cut(target, "?")
	switch stars := strings.Count(written, "*"); {
	case stars == 0 && u.RawQuery != "*":
		return c.urlTags(u), nil
	case stars > 1 || !strings.HasSuffix(target, "/*") || u.RawQuery != "":
		return nil, badTarget("a * can only follow the last slash of a path, as in /products/*; write a literal one as %2A")
	case c.unprefixed.Load():
		return []string{everyResponse}, nil // entries of the first release have no tags for prefixes
	}
	within := appendPrefixes(nil, u.Path)
	return []string{prefixTag(u.Host, within[len(within)-1])}, nil
}

// urlTags returns the tags under which u may be stored, as it is or as a rule rewrites it.
func (c *Cache) urlTags(u *url.URL) []string {
	tags, rules := []string{urlTag(u.Host, u)}, c.rules.Load()
	for i := range rules.rules {
		if ru := &rules.rules[i]; u.Host == "" && (ru.Path == "" || route.Matches(ru.Path, u.Path)) || ru == rules.match(u.Host, u.Path) {
			tags = append(tags, urlTag(u.Host, ru.rewriteURL(u)))
		}
	}
	return tags
}

// holdsUnsited reports whether a response with this tag may be the host's, and yet lacks
// its [siteTag], as those do that earlier releases stored. Only the plain tag reaches it.
func (c *Cache) holdsUnsited(host, tag string) bool {
	onHost, sited := prefixTag(host, "/"), siteTag(host, tag)
	for _, e := range c.loads.Core.Tagged(contentTag(tag)) {
		if (e.Value.unprefixed || slices.Contains(e.Tags(), onHost)) && !slices.Contains(e.Tags(), sited) {
			return true
		}
	}
	return false
}

// responsesWith returns this node's responses that have any of tags, by key.
func (c *Cache) responsesWith(tags []string) map[string]*response {
	found := map[string]*response{}
	for _, tag := range tags {
		for _, e := range c.loads.Core.Tagged(tag) {
			if e.Value.index == nil {
				found[e.Key] = e.Value
			}
		}
	}
	return found
}
