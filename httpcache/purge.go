package httpcache

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// ErrPurgeTarget is wrapped by the error for a URL or tag that can name nothing.
var ErrPurgeTarget = errors.New("httpcache: nothing can be purged by that name")

// Purge removes every response for a URL: all variants, for all users, under
// either scheme. A target that is only a path and query is purged on every host.
// Once Purge returns, no response that the origin began earlier is served to a
// later request. An error that wraps xfetch.ErrRemote means that the purge holds
// on this node, and will be sent to the others until it arrives.
func (c *Cache) Purge(ctx context.Context, target string) error {
	u, err := url.Parse(target)
	if err != nil || u.Host == "" && (u.Scheme != "" || !strings.HasPrefix(u.Path, "/")) {
		return errors.Join(ErrPurgeTarget, errors.New("give a URL such as https://example.com/a, or a path such as /a"))
	}
	return c.engine.DeleteTag(ctx, urlTag(u.Host, u))
}

// PurgeTag removes every response that lists tag in Cache-Tag or
// Surrogate-Key, with the promise that [Cache.Purge] makes.
func (c *Cache) PurgeTag(ctx context.Context, tag string) error {
	if tag = trimSpace(tag); tag == "" {
		return errors.Join(ErrPurgeTarget, errors.New("the tag is empty"))
	}
	return c.engine.DeleteTag(ctx, contentTag(tag))
}

// PurgeAll removes every response.
func (c *Cache) PurgeAll(ctx context.Context) error { return c.engine.Clear(ctx) }

// urlTag is the tag of all the entries of one URL. It is a hash because a
// query may hold a token.
func urlTag(host string, u *url.URL) string {
	path := u.Path
	if path == "" {
		path = "/"
	}
	sum := sha256.Sum256(appendPart(appendPart(appendPart(nil, foldHost(host)), path), u.RawQuery))
	return "u" + base64.RawURLEncoding.EncodeToString(sum[:15])
}

func contentTag(tag string) string { return "t" + tag }

func foldHost(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":80"), ":443")
}

// publicHost is the host that the client asked for, before any proxy rewrote it.
func publicHost(r *http.Request) string {
	for host := range members(r.Header["X-Forwarded-Host"]) {
		return host
	}
	return hostOf(r)
}

// tagsOf returns the tags of a response to r with header h.
func tagsOf(r *http.Request, h http.Header) []string {
	tags := []string{urlTag("", r.URL), urlTag(publicHost(r), r.URL), urlTag(hostOf(r), r.URL)}
	for tag := range members(h["Cache-Tag"]) {
		tags = append(tags, contentTag(tag))
	}
	for _, line := range h["Surrogate-Key"] {
		for tag := range strings.FieldsSeq(line) {
			tags = append(tags, contentTag(tag))
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// write is a request with an unsafe method, as it was before the origin could
// change it.
type write struct {
	url   url.URL
	hosts [3]string // the names of its origin, the public one first
}

// writeOf returns nil if r's method is safe.
func writeOf(r *http.Request) *write {
	if isRead(r) || r.Method == http.MethodOptions || r.Method == http.MethodTrace {
		return nil
	}
	return &write{url: *r.URL, hosts: [3]string{foldHost(publicHost(r)), foldHost(hostOf(r)), foldHost(r.URL.Host)}}
}

// outdated returns the tags that a response to w invalidates (RFC 9111 §4.4).
func (w *write) outdated(status int, h http.Header) []string {
	if w == nil || status >= http.StatusBadRequest {
		return nil
	}
	tags := []string{urlTag(w.hosts[0], &w.url)}
	for _, name := range []string{"Location", "Content-Location"} {
		if reference := h.Get(name); reference != "" {
			if u, err := w.url.Parse(reference); err == nil && slices.Contains(w.hosts[:], foldHost(u.Host)) {
				tags = append(tags, urlTag(w.hosts[0], u))
			}
		}
	}
	return slices.Compact(tags)
}

// invalidate goes on when the client has left, since the write has happened.
func (c *Cache) invalidate(ctx context.Context, tags []string) {
	for _, tag := range tags {
		// It always holds on this node. The shared tier logs its own faults, and tries again.
		_ = c.engine.DeleteTag(context.WithoutCancel(ctx), tag)
	}
}
