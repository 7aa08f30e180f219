package httpcache

import (
	"cmp"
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

// A hashed tag is a byte that says its kind, and 15 bytes of the hash in base64.
const (
	urlKind, prefixKind = 'u', 'p'
	hashedTagLength     = 21
)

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
	var space [maxPrefixes]string
	within, groups := appendPrefixes(space[:0], t.url.Path), groupsIn(h["Cache-Groups"])
	content := contentTagsIn(h)
	hosts := slices.Compact([]string{"", t.host, t.publicHost})
	ofURL := len(hosts) * (1 + len(within))
	tags := make([]string, 0, ofURL+len(hosts)*len(content)+2*len(groups))

	var text strings.Builder // every miss has these, so they share one allocation
	text.Grow(ofURL * hashedTagLength)
	add := func(kind byte, host, path, query string) {
		tag := hashTag(kind, host, path, query)
		text.Write(tag[:])
		tags = append(tags, text.String()[text.Len()-len(tag):])
	}
	for _, host := range hosts {
		add(urlKind, host, cmp.Or(t.url.Path, "/"), t.url.RawQuery)
		for _, prefix := range within {
			add(prefixKind, host, prefix, "")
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

func contentTagsIn(h http.Header) (tags []string) {
	for tag := range rfc.Members(h["Cache-Tag"]) {
		tags = append(tags, tag)
	}
	for _, line := range h["Surrogate-Key"] {
		tags = append(tags, strings.Fields(line)...)
	}
	return tags
}

// appendPrefixes appends the directories of a path to found, which must be empty:
// "/", "/a/" and "/a/b/" for "/a/b/c".
func appendPrefixes(found []string, path string) []string {
	found = append(found, "/")
	for i := 1; i < len(path) && len(found) < maxPrefixes; i++ {
		if path[i] == '/' {
			found = append(found, path[:i+1])
		}
	}
	return found
}

// urlTag is the tag of all the entries of one URL.
func urlTag(host string, u *url.URL) string {
	return hashedTag(urlKind, host, cmp.Or(u.Path, "/"), u.RawQuery)
}

func prefixTag(host, prefix string) string { return hashedTag(prefixKind, host, prefix, "") }

func hashedTag(kind byte, host, path, query string) string {
	tag := hashTag(kind, host, path, query)
	return string(tag[:])
}

// hashTag hides a URL, which may hold a token.
func hashTag(kind byte, host, path, query string) (tag [hashedTagLength]byte) {
	var space [256]byte
	sum := sha256.Sum256(appendPart(appendPart(appendPart(space[:0], foldHost(host)), path), query))
	tag[0] = kind
	base64.RawURLEncoding.Encode(tag[1:], sum[:15])
	return tag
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
