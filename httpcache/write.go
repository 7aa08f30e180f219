package httpcache

import (
	"context"
	"net/http"
	"net/url"
	"slices"
)

// write is a request with an unsafe method, as it was before the origin could
// change it.
type write struct {
	target
	urlHost  string
	ruleHost string // the host that rules are matched against
	rules    *RuleSet
	rule     *rule
	// keepsURL is set for a GraphQL mutation. Its URL is that of every query.
	keepsURL bool
	shared   bool // the cache has a Remote
}

// write returns nil if the request is a read, by its method or by its rule.
func (q *lookup) write() *write {
	r := q.forward
	mutation := q.rule.GraphQL && r.Method == http.MethodPost
	if isRead(r) || r.Method == http.MethodOptions || r.Method == http.MethodTrace || q.byContent && !mutation {
		return nil
	}
	return &write{
		target: newTarget(r, q.url), urlHost: foldHost(r.URL.Host), ruleHost: hostOf(r),
		rules: q.rules(), rule: q.rule, keepsURL: mutation, shared: q.cache.options.Remote != nil,
	}
}

// outdated returns the tags that a response to w invalidates (RFC 9111 §4.4, RFC 9875 §3).
func (w *write) outdated(status int, h http.Header) (tags []string) {
	if w == nil {
		return nil
	}
	// The origin's word holds under any status, since a write that failed may have done part of its work.
	for _, group := range groupsIn(h["Cache-Group-Invalidation"]) {
		tags = append(tags, groupTag(w.publicHost, group))
	}
	if status >= http.StatusBadRequest {
		return tags
	}
	if !w.keepsURL && w.mayBeStored(&w.url) {
		tags = append(tags, urlTag(w.publicHost, &w.url))
	}
	for _, name := range []string{"Location", "Content-Location"} {
		reference := h.Get(name)
		if reference == "" {
			continue
		}
		u, err := w.url.Parse(reference)
		if err == nil && slices.Contains([]string{w.publicHost, w.host, w.urlHost}, foldHost(u.Host)) && w.mayBeStored(u) {
			tags = append(tags, urlTag(w.publicHost, u), urlTag(w.publicHost, w.rule.rewriteURL(u)))
		}
	}
	return slices.Compact(tags)
}

// mayBeStored is false only for a URL that its rule bypasses. That this node holds no
// entry says nothing of other nodes, or of a load in flight. A request with another Host
// may have the same public one, and so a rule that names a host decides only for that.
//
// With no Redis to spare, a purge is free, and reaches what was stored before the bypass.
func (w *write) mayBeStored(u *url.URL) bool {
	ru := w.rules.match(w.ruleHost, u.Path)
	return !w.shared || ru == nil || !ru.Bypass || w.publicHost != w.host && w.rules.namesHosts()
}

// invalidateFirst is for the header of an answer, whose end brings another call of invalidate.
// A fleet's tier is sent both at once, if the answer is quick.
func (c *Cache) invalidateFirst(ctx context.Context, tags []string) {
	if fleet := c.loads.Fleet; fleet != nil && len(tags) > 0 && !c.loads.Core.Closed() {
		fleet.DeleteTagsSoon(tags)
	} else {
		c.invalidate(ctx, tags)
	}
}

// invalidate goes on when the client has left, since the write has happened.
func (c *Cache) invalidate(ctx context.Context, tags []string) {
	if len(tags) > 0 {
		// It always holds on this node. The shared tier logs its own faults, and tries again.
		_ = c.engine.DeleteTags(context.WithoutCancel(ctx), tags...)
	}
}
