package httpcache

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// Purges work through the engine's tags, so they reach loads in flight, snapshots and
// other nodes. Tags are a stored format: nodes of every release must agree on them.

// maxPrefixes bounds an entry's tags. A purge of a deeper prefix takes in its ancestor.
const maxPrefixes = 6

// target is the URL by which a request's response is purged. It shares no memory with the request.
type target struct {
	url  url.URL
	host string
	// publicHost is what the client asked for, before any proxy rewrote it.
	publicHost string
}

func newTarget(r *http.Request, u *url.URL) target {
	t := target{url: *detachURL(u), host: strings.Clone(foldHost(hostOf(r)))}
	t.publicHost = t.host
	for host := range rfc.Members(r.Header["X-Forwarded-Host"]) {
		t.publicHost = strings.Clone(foldHost(host))
		break
	}
	return t
}

// tags returns those of a response with header h.
func (t *target) tags(h http.Header) []string {
	var tags []string
	within, groups := prefixes(t.url.Path), groupsIn(h["Cache-Groups"])
	content := slices.Collect(rfc.Members(h["Cache-Tag"]))
	for _, line := range h["Surrogate-Key"] {
		content = append(content, strings.Fields(line)...)
	}
	for _, host := range slices.Compact([]string{"", t.host, t.publicHost}) {
		tags = append(tags, urlTag(host, &t.url))
		for _, prefix := range within {
			tags = append(tags, prefixTag(host, prefix))
		}
		for _, tag := range content {
			tags = append(tags, siteTag(host, tag))
		}
	}
	for _, group := range groups {
		tags = append(tags, groupTag(t.host, group), groupTag(t.publicHost, group))
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// prefixes returns the directories of a path: "/", "/a/" and "/a/b/" for "/a/b/c".
func prefixes(path string) []string {
	found := []string{"/"}
	for i := 1; i < len(path) && len(found) < maxPrefixes; i++ {
		if path[i] == '/' {
			found = append(found, path[:i+1])
		}
	}
	return found
}

// urlTag is the tag of all the entries of one URL.
func urlTag(host string, u *url.URL) string {
	if u.Path == "" {
		return hashedTag('u', host, "/", u.RawQuery)
	}
	return hashedTag('u', host, u.Path, u.RawQuery)
}

func prefixTag(host, prefix string) string { return hashedTag('p', host, prefix, "") }

// hashedTag hides a URL, which may hold a token.
func hashedTag(kind byte, host, path, query string) string {
	var space [256]byte
	sum := sha256.Sum256(appendPart(appendPart(appendPart(space[:0], foldHost(host)), path), query))
	return string(base64.RawURLEncoding.AppendEncode(append(space[:0], kind), sum[:15]))
}

func contentTag(tag string) string { return "t" + tag }

// siteTag is a content tag on one host, or on all if that is empty.
func siteTag(host, tag string) string {
	if host == "" {
		return contentTag(tag)
	}
	return hashedTag('s', host, tag, "")
}

func foldHost(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":80"), ":443")
}
