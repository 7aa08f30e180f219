package httpcache

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// Rule changes how the requests for some host and path are cached. No rule can share
// a response that is private or no-store, one made for a request with credentials
// that is not public, or a Set-Cookie.
//
// In a pattern, "*" stands for any run of characters, slashes and dots included.
// In JSON a Rule is an object with the names of [Rule.Set], and durations such as "5m".
type Rule struct {
	// Host is a pattern for the request's host, without its port. Empty matches all.
	Host string
	// Path is a pattern for the whole path, such as "/static/*" or "*.css". Empty
	// matches all. Percent-escapes are decoded.
	Path string

	// Bypass sends the requests straight to the origin.
	Bypass bool
	// Unlimited keeps the requests out of every ceiling and limit on the origin, as
	// long polls and health checks should be.
	Unlimited bool

	// ReadOnly says that a POST is a read, as for a search or a report. It is cached by
	// its body, as QUERY is, and purges nothing.
	ReadOnly bool
	// GraphQL caches what is certainly a GraphQL query, by POST or GET, unless its response
	// has errors. Anything else goes straight to the origin, and a mutation purges nothing.
	GraphQL bool
	// PerUser gives each set of credentials entries of its own, as [Options.UserKey] does.
	// They may hold responses that are private or not marked public.
	PerUser bool

	// TTL replaces the origin's lifetime and its no-cache, for the statuses that
	// [Options.DefaultTTL] applies to.
	TTL time.Duration
	// DefaultTTL replaces [Options.DefaultTTL].
	DefaultTTL time.Duration
	// StaleWhileRevalidate and StaleIfError are the stale windows of a response that
	// states none, and is not marked must-revalidate or no-cache.
	StaleWhileRevalidate, StaleIfError time.Duration

	// IgnoreQuery are patterns for query parameters to remove, such as "utm_*". The
	// origin does not see them either, so they cannot shape a page that others get.
	IgnoreQuery []string
	// SortQuery puts the query's parameters in order of name.
	SortQuery bool
	// IgnoreCookies are patterns for cookies to remove, likewise.
	IgnoreCookies []string

	// KeyHeaders and KeyCookies name request fields and cookies whose values become
	// part of the key. They then no longer count as credentials.
	KeyHeaders, KeyCookies []string
}

// setting is one field of a Rule, by its name in configuration. Exactly one
// pointer is set.
type setting struct {
	name     string
	text     *string
	flag     *bool
	duration *time.Duration
	list     *[]string
}

func (r *Rule) settings() []setting {
	return []setting{
		{name: "host", text: &r.Host}, {name: "path", text: &r.Path}, {name: "bypass", flag: &r.Bypass},
		{name: "unlimited", flag: &r.Unlimited},
		{name: "read_only", flag: &r.ReadOnly}, {name: "graphql", flag: &r.GraphQL}, {name: "per_user", flag: &r.PerUser},
		{name: "ttl", duration: &r.TTL}, {name: "default_ttl", duration: &r.DefaultTTL},
		{name: "stale_while_revalidate", duration: &r.StaleWhileRevalidate}, {name: "stale_if_error", duration: &r.StaleIfError},
		{name: "ignore_query", list: &r.IgnoreQuery}, {name: "sort_query", flag: &r.SortQuery},
		{name: "ignore_cookies", list: &r.IgnoreCookies},
		{name: "key_headers", list: &r.KeyHeaders}, {name: "key_cookies", list: &r.KeyCookies},
	}
}

func (r *Rule) setting(name string) (setting, error) {
	var names []string
	for _, s := range r.settings() {
		if s.name == name {
			return s, nil
		}
		names = append(names, s.name)
	}
	return setting{}, fmt.Errorf("a rule has no setting %q: it has %s", name, strings.Join(names, ", "))
}

// Set applies one line of a configuration file, and checks the rule so far. The names
// are those of the fields in snake case, such as default_ttl. A flag with no value is
// true, and a list is added to.
func (r *Rule) Set(name string, values ...string) error {
	s, err := r.setting(name)
	switch {
	case err != nil:
		return err
	case s.flag != nil && len(values) == 0:
		*s.flag = true
	case len(values) == 0:
		return fmt.Errorf("%s needs a value", name)
	case s.list != nil:
		*s.list = append(*s.list, values...)
	case len(values) > 1:
		return fmt.Errorf("%s takes one value, and has %d", name, len(values))
	case s.text != nil && *s.text != "", s.duration != nil && *s.duration != 0:
		return fmt.Errorf("%s is given twice", name)
	case s.text != nil:
		*s.text = values[0]
	case s.flag != nil:
		if *s.flag, err = strconv.ParseBool(values[0]); err != nil {
			return fmt.Errorf("%s is %q, and must be true or false", name, values[0])
		}
	default:
		if *s.duration, err = time.ParseDuration(values[0]); err != nil {
			return fmt.Errorf("%s is %q, and must be a duration such as 90s, 5m or 24h", name, values[0])
		}
	}
	return r.Validate()
}

// Validate returns an error that names the first bad setting.
func (r Rule) Validate() error {
	for _, s := range r.settings() {
		if s.duration != nil && (*s.duration < 0 || *s.duration > rfc.MaxDelta) {
			return fmt.Errorf("%s is %v, and must be between zero and 68 years", s.name, *s.duration)
		}
		if s.list == nil {
			continue
		}
		for _, name := range *s.list {
			switch {
			case name == "" || s.list != &r.IgnoreQuery && !rfc.IsToken(name):
				return fmt.Errorf("%q in %s is not a name", name, s.name)
			case strings.Contains(name, "*") && (s.list == &r.KeyHeaders || s.list == &r.KeyCookies):
				return fmt.Errorf("%q in %s must be a whole name, with no *", name, s.name)
			}
		}
	}
	switch {
	case strings.ContainsAny(r.Host, "/ ") || withoutPort(r.Host) != r.Host:
		return fmt.Errorf("host is %q, and must be a name such as *.example.com, with no scheme or port", r.Host)
	case r.Path != "" && r.Path[0] != '/' && r.Path[0] != '*' || strings.Contains(r.Path, "?"):
		return fmt.Errorf("path is %q, and must begin with / or *, and have no query", r.Path)
	case r.TTL > 0 && r.DefaultTTL > 0:
		return errors.New("ttl applies to every response, so default_ttl would never be used")
	case r.ReadOnly && r.GraphQL:
		return errors.New("read_only would take a mutation for a read: use graphql alone")
	case r.Bypass && len(r.effects()) > 1:
		return errors.New("a rule with bypass can have no settings but host, path and unlimited")
	}
	for _, name := range r.KeyCookies {
		if matchesAny(r.IgnoreCookies, name) {
			return fmt.Errorf("the cookie %q is in both key_cookies and ignore_cookies", name)
		}
	}
	return nil
}

// encoded returns the settings that are not zero, as JSON has them.
func (r Rule) encoded() map[string]any {
	object := map[string]any{}
	for _, s := range r.settings() {
		switch {
		case s.text != nil && *s.text != "":
			object[s.name] = *s.text
		case s.flag != nil && *s.flag:
			object[s.name] = true
		case s.duration != nil && *s.duration != 0:
			object[s.name] = s.duration.String()
		case s.list != nil && len(*s.list) > 0:
			object[s.name] = *s.list
		}
	}
	return object
}

// effects is encoded without the settings that have no bearing on what is stored.
func (r Rule) effects() map[string]any {
	r.Host, r.Path, r.Unlimited = "", "", false
	return r.encoded()
}

// MarshalJSON implements [json.Marshaler].
func (r Rule) MarshalJSON() ([]byte, error) { return json.Marshal(r.encoded()) }

// UnmarshalJSON implements [json.Unmarshaler]. It refuses unknown names and invalid rules.
func (r *Rule) UnmarshalJSON(data []byte) error {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(data, &object); err != nil {
		return err
	}
	*r = Rule{}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		s, err := r.setting(name)
		if err != nil {
			return err
		}
		var text string
		switch {
		case s.flag != nil:
			err = json.Unmarshal(object[name], s.flag)
		case s.list != nil:
			err = json.Unmarshal(object[name], s.list)
		default:
			err = json.Unmarshal(object[name], &text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if text != "" {
			if err := r.Set(name, text); err != nil {
				return err
			}
		}
	}
	return r.Validate()
}
