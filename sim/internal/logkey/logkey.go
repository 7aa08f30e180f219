// Package logkey takes apart the keys of an access log, such as "shop.example/a/17?b=c"
// or a cache's own "user:17", for reports that are safe to share.
//
// It keeps what is known to name an endpoint and drops the rest, since a token, a
// signature or an address can stand anywhere else, and has no certain shape.
package logkey

import (
	"strings"

	"github.com/xfetch/xfetch/internal/route"
)

// Route returns the route of a key's path, spelt as in a rule. For a key that has no
// path, it is the word before the first colon, as in "user:*", or else "*".
func Route(key string) string {
	host, path, _ := split(key)
	if path != "" {
		return route.Encode(route.Of(route.Decode(path)))
	}
	if kind, _, ok := strings.Cut(host, ":"); ok && route.IsName(kind) {
		return kind + ":*"
	}
	return "*"
}

// Mask returns a key's host, its route, and the names in its query: "shop.example/a/*?b=*".
func Mask(key string) string {
	host, path, query := split(key)
	if path == "" {
		return Route(key)
	}
	return maskHost(host) + Route(key) + maskQuery(query)
}

func split(key string) (host, path, query string) {
	key, query, _ = strings.Cut(key, "?")
	host, _, _ = strings.Cut(key, "/")
	return host, key[len(host):], query
}

// maskHost keeps the last labels, as far as they are names.
func maskHost(host string) string {
	if name, _, hasPort := strings.Cut(host, ":"); hasPort {
		return maskHost(name) + ":*"
	}
	labels := strings.Split(host, ".")
	for i := len(labels) - 1; i >= 0 && host != ""; i-- {
		if !route.IsName(labels[i]) {
			labels[i] = "*"
			return strings.Join(labels[i:], ".")
		}
	}
	return host
}

func maskQuery(query string) string {
	const mostShown = 4
	if query == "" {
		return ""
	}
	pairs := strings.SplitN(query, "&", mostShown+1)
	for i, pair := range pairs {
		// Base64 ends in equals signs, so a name needs a value after it.
		if name, value, _ := strings.Cut(pair, "="); i < mostShown && route.IsName(name) && strings.Trim(value, "=") != "" {
			pairs[i] = name + "=*"
		} else {
			pairs[i] = "*"
		}
	}
	return "?" + strings.Join(pairs, "&")
}
