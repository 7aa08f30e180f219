package httpcache

import (
	"fmt"
	"slices"

	"github.com/xfetch/xfetch/httpcache/internal/rfc"
)

// A record may come from another release, or from a node with other options. A rule's
// settings are in the key, but these are not, so that a change of them costs only the
// responses that it bears on. Each record is judged again as it is read instead.

// basis is what a response's header does not say about why it was stored. Its names
// are a stored format.
type basis struct {
	OneUser bool `msgpack:"one_user,omitempty"` // its key is one user's
	Ruled   bool `msgpack:"ruled,omitempty"`    // its rule has a ttl or default_ttl

	// How the node that stored it knew users.
	CredentialHeaders []string `msgpack:"credential_headers,omitempty"`
	UserKey           bool     `msgpack:"user_key,omitempty"`
}

// upgrade fills in what an earlier release left out of r.
func (c *Cache) upgrade(r *record) {
	if !r.Prefixed {
		c.unprefixed.Store(true) // the first release had no tags for prefixes: see Purge
	}
	if r.Basis != nil {
		return
	}
	// Nothing tells which CredentialHeaders it had, and the safe guess is none.
	r.Basis = &basis{
		OneUser: r.Credentialed && !r.Public || new(rfc.Policy).Judge(r.Status, r.Header, rfc.Anonymous, false).Refusal == rfc.RefusedPrivate,
		Ruled: slices.ContainsFunc(c.rules.Load().rules, func(ru rule) bool {
			return max(ru.TTL, ru.DefaultTTL) == r.Lifetime
		}),
		UserKey: c.options.UserKey != nil,
	}
}

// review returns an error if this cache would not have stored r, or not for so long.
// Otherwise it takes out of r what this cache would not have shared.
func (c *Cache) review(r *record) error {
	options := &c.options
	policy := rfc.Policy{
		DefaultTTL: options.DefaultTTL, Heuristic: options.Heuristic,
		StaleWhileRevalidate: r.StaleWhileRevalidate, StaleIfError: r.StaleIfError,
	}
	if r.Basis.Ruled {
		policy.TTL = r.Lifetime
	}
	v := policy.Judge(r.Status, r.Header, r.audience(options), false)
	switch {
	case v.Refusal != "":
	case v.Lifetime < r.Lifetime, v.StaleWhileRevalidate < r.StaleWhileRevalidate, v.StaleIfError < r.StaleIfError:
		v.Refusal = "shorter lifetime"
	case int64(len(r.Body)) > options.MaxBodyBytes:
		v.Refusal = reasonTooLarge.String()
	default:
		r.Public = v.Public
		r.Header, _ = rfc.Split(r.Header, nil)
		return nil
	}
	return fmt.Errorf("httpcache: the current settings would not have stored this response (%s)", v.Refusal)
}

// audience returns whom r may have been made for. Its request may have had credentials
// of a kind that only these options know.
func (r *record) audience(options *Options) rfc.Audience {
	unwatched := func(name string) bool {
		return rfc.KindOf(name) != rfc.Credential && !slices.Contains(r.Basis.CredentialHeaders, name)
	}
	switch {
	case r.Basis.OneUser:
		return rfc.OneUser
	case r.Credentialed, options.UserKey != nil && !r.Basis.UserKey, slices.ContainsFunc(options.CredentialHeaders, unwatched):
		return rfc.Credentialed
	}
	return rfc.Anonymous
}
