package httpcache

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
	"github.com/xfetch/xfetch/internal/route"
)

// RuleSet is a list of rules that have been checked. It is immutable.
type RuleSet struct{ rules []rule }

// rule is a Rule that is ready for use.
type rule struct {
	Rule
	// digest is a hash of the settings, and part of every key under the rule. That is
	// how an entry goes out of reach when its rule changes, in memory, snapshots and
	// Redis alike. It is empty for a rule with no settings.
	digest string
	name   string // for metrics
}

// NewRuleSet checks and copies rules, for [Route.Rules]. Its error counts them from 1.
func NewRuleSet(rules []Rule) (*RuleSet, error) {
	set := &RuleSet{rules: make([]rule, len(rules))}
	for i, r := range rules {
		if err := r.Validate(); err != nil {
			return nil, fmt.Errorf("httpcache: rule %d of Rules: %w", i+1, err)
		}
		r.Host, r.Path = strings.ToLower(r.Host), route.Decode(r.Path)
		for _, s := range r.settings() {
			if s.list != nil {
				*s.list = slices.Sorted(slices.Values(*s.list))
			}
		}
		for j, name := range r.KeyHeaders {
			r.KeyHeaders[j] = http.CanonicalHeaderKey(name)
		}
		set.rules[i] = rule{Rule: r, name: cmp.Or(strings.ToValidUTF8(r.Host+r.Path, "?"), "*")}
		if effects := r.effects(); len(effects) > 0 {
			text, _ := json.Marshal(effects) // strings, flags and lists cannot fail
			sum := sha256.Sum256(text)
			set.rules[i].digest = string(sum[:8])
		}
	}
	return set, nil
}

func (s *RuleSet) namesHosts() bool {
	return slices.ContainsFunc(s.rules, func(r rule) bool { return r.Host != "" })
}

// match returns the first rule for a request, or nil.
//
// Origins differ on what a path such as /static/../account means. It is bypassed if
// either reading is, and no other rule applies to it, so that a lifetime meant for
// /static/* never reaches /account.
func (s *RuleSet) match(host, urlPath string) *rule {
	if len(s.rules) == 0 {
		return nil
	}
	host = strings.TrimSuffix(strings.ToLower(withoutPort(host)), ".")
	path := route.ReadPath(urlPath)
	for i := range s.rules {
		r := &s.rules[i]
		switch {
		case r.Host != "" && !route.Matches(r.Host, host):
		case r.Path == "", r.Bypass && path.MayBe(r.Path), !r.Bypass && path.Is(r.Path):
			return r
		}
	}
	return nil
}

func withoutPort(host string) string {
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		return host[:i]
	}
	return host
}

func matchesAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return route.Matches(pattern, text) })
}

// rewrite returns r without what the rule ignores. It copies only what it changes.
func (ru *rule) rewrite(r *http.Request) *http.Request {
	if u := ru.rewriteURL(r.URL); u != r.URL {
		r = r.WithContext(r.Context())
		r.URL, r.Form = u, nil
		if target, _, ok := strings.Cut(r.RequestURI, "?"); ok {
			r.RequestURI = strings.TrimSuffix(target+"?"+u.RawQuery, "?")
		}
	}
	if len(ru.IgnoreCookies) == 0 {
		return r
	}
	lines := r.Header["Cookie"]
	kept := rfc.WithoutCookies(lines, func(name string) bool { return matchesAny(ru.IgnoreCookies, name) })
	if !slices.Equal(kept, lines) {
		r = r.WithContext(r.Context())
		r.Header = maps.Clone(r.Header)
		setCookies(r.Header, kept)
	}
	return r
}

func setCookies(h http.Header, lines []string) {
	delete(h, "Cookie")
	if lines != nil {
		h["Cookie"] = lines
	}
}

// rewriteURL returns u itself if the rule leaves its query alone. Parameters keep
// their escapes, and those of one name keep their order.
func (ru *rule) rewriteURL(u *url.URL) *url.URL {
	if u.RawQuery == "" || len(ru.IgnoreQuery) == 0 && !ru.SortQuery {
		return u
	}
	var space [16]string
	kept := space[:0]
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		if !matchesAny(ru.IgnoreQuery, parameterName(pair)) {
			kept = append(kept, pair)
		}
	}
	if ru.SortQuery {
		slices.SortStableFunc(kept, func(a, b string) int { return strings.Compare(parameterName(a), parameterName(b)) })
	}
	query := strings.Join(kept, "&")
	if query == u.RawQuery {
		return u
	}
	rewritten := *u
	rewritten.RawQuery = query
	return &rewritten
}

func parameterName(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	if unescaped, err := url.QueryUnescape(name); err == nil {
		return unescaped
	}
	return name
}
