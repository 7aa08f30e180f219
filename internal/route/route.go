// Package route has the one rule for a path's route, which is the path without its IDs.
// The HTTP cache shares an overloaded origin fairly between routes, and the simulator
// reports on them. The package also matches paths against the patterns of rules.
//
// The rule has no memory, so it goes by spelling and position. It can err in two ways.
// If it merges a cheap endpoint with a dear one, they share their turns at the origin.
// If it takes an ID for a name, one endpoint gets the turns of many, and the ID appears
// in logs and reports. The second is worse, so a segment in doubt is an ID.
package route

import (
	"strings"
	"unicode"
	"unique"
	"unsafe"
)

const (
	// namedDirectories is how many directories are taken for names without other evidence.
	namedDirectories = 2
	// maxSegments bounds the time that a path takes, and the length of its route.
	maxSegments = 6
	// A segment with more words or letters than these is a title or a token.
	maxWords, maxLetters = 2, 24
	// More consonants in a row than this, as in few words, make a token.
	maxConsonants = 4
)

// Of returns the route of a decoded path, such as [net/url.URL.Path]. It is a pattern
// that matches the path, in which "*" stands for any text:
//
//	/search                  /search
//	/products/red-shoes      /products/*
//	/products/search         /products/search
//	/api/v2/users/17/orders  /api/v2/users/*/orders
//	/2024/03/a-long-title/   /*
//
// The result is short, has no quotes or control characters, and does not keep the path
// alive. Of allocates only for a route that it has not seen lately.
func Of(path string) string {
	var room [128]byte
	route := appendRoute(room[:0], path)
	return unique.Make(unsafe.String(&route[0], len(route))).Value() // Make copies what it keeps
}

// kind is what a segment of a path looks like.
type kind uint8

const (
	id     kind = iota
	leadIn      // only leads to an endpoint, as do "api", "v2" and "en"
	word        // "orders"
	phrase      // "sign-in", "getUser", "robots.txt"
)

func appendRoute(route []byte, path string) []byte {
	rest, previous, names := strings.TrimPrefix(path, "/"), leadIn, 0
	for range maxSegments {
		segment, after, more := strings.Cut(rest, "/")
		if segment == "" && !more { // the path ends in a slash
			if previous != id {
				route = append(route, '/')
			}
			return route
		}
		current := kindOf(segment)
		switch {
		case current == id:
			if previous != id {
				route = append(route, "/*"...)
			}
		case current == leadIn, previous == leadIn && names == 0 && isLanguage(segment):
			route, current = append(append(route, '/'), segment...), leadIn
		case previous == leadIn, isWellKnown(segment),
			previous == id && current == word && names > 0, // a part of an item, as in /users/17/orders
			previous != id && after != "" && names < namedDirectories:
			route = append(append(route, '/'), segment...)
			names++
		default: // an item's own name, or a tree of files
			return withAnyEnd(route)
		}
		if !more {
			return route
		}
		rest, previous = after, current
	}
	return withAnyEnd(route)
}

func withAnyEnd(route []byte) []byte {
	if route[len(route)-1] == '*' {
		return route
	}
	return append(route, "/*"...)
}

func kindOf(segment string) kind {
	if segment == "api" || isVersion(segment) {
		return leadIn
	}
	words, letters, consonants, inWord := 0, 0, 0, false
	for _, r := range segment {
		switch {
		case r == '-' || r == '_' || r == '.' || r == ' ':
			inWord = false
		case 'a' <= r && r <= 'z', unicode.IsLetter(r), unicode.IsMark(r):
			if !inWord || unicode.IsUpper(r) {
				words++
			}
			inWord = true
		default:
			return id
		}
		if consonants++; !isConsonant(r) {
			consonants = 0
		}
		if letters++; letters > maxLetters || consonants > maxConsonants && !isScript(segment) {
			return id
		}
	}
	switch {
	case words == 1:
		return word
	case words == maxWords, words == maxWords+1 && isScript(segment):
		return phrase
	}
	return id
}

func isConsonant(r rune) bool {
	return 'a' < r && r <= 'z' && r != 'e' && r != 'i' && r != 'o' && r != 'u' && r != 'y'
}

// IsName reports whether text is spelt like a name, and not like an ID, a token or an address.
func IsName(text string) bool { return kindOf(text) != id }

func isVersion(segment string) bool {
	return len(segment) > 1 && len(segment) <= len("v1.10") && segment[0] == 'v' && strings.Trim(segment[1:], "0123456789.") == ""
}

// isLanguage recognises "en" and "pt-br".
func isLanguage(segment string) bool {
	return len(segment) == 2 || len(segment) == 5 && segment[2] == '-'
}

func isScript(segment string) bool {
	return strings.HasSuffix(segment, ".php") || strings.HasSuffix(segment, ".aspx")
}

// isWellKnown recognises the endpoints that are usually much dearer, slower or cheaper
// than their neighbours, where position alone would take them for an item's name.
func isWellKnown(segment string) bool {
	switch segment {
	case "search", "query", "graphql", "export", "report", "download", "upload", "image", "login",
		"poll", "events", "stream", "watch", "health", "healthz", "ready", "ping", "metrics":
		return true
	}
	return isScript(segment)
}
