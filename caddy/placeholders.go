package xfetchcaddy

import (
	"regexp"
	"slices"
	"strings"
)

const (
	userPlaceholder   = "http.auth.user.id"
	proxyPlaceholders = "http.reverse_proxy."
)

var placeholderPattern = regexp.MustCompile(`\{([^{}]+)\}`)

// placeholdersIn returns the names of those in texts.
func placeholdersIn(texts ...string) (names []string) {
	for _, text := range texts {
		for _, match := range placeholderPattern.FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
	}
	return names
}

// placeholders are those that one reverse_proxy reads.
type placeholders struct {
	keyed   []string // their values are in the key
	unkeyed []string // they go only into unkeyedFields
	// readCopy is set if some are worked out from the cache's copy of the request, whose
	// URI is in the key, and whose method may have changed from HEAD to GET.
	readCopy      bool
	unkeyedFields []string
}

// collect adds those in a part of the proxy's JSON, which stands at path.
func (p *placeholders) collect(part any, path []string, directive *Handler) {
	switch part := part.(type) {
	case map[string]any:
		for name, inner := range part {
			if slices.Equal(path, []string{"handle_response"}) && name == "routes" {
				continue // they run for each client
			}
			p.add(placeholdersIn(name), true)
			p.collect(inner, append(path, name), directive)
		}
	case []any:
		for _, inner := range part {
			p.collect(inner, path, directive)
		}
	case string:
		names, keyed := placeholdersIn(part), true
		const ops, env = 4, 3 // the lengths of headers/request/set/FIELD and of transport/env/NAME
		if len(names) > 0 && (path[0] == "headers" && len(path) == ops || len(path) == env && path[1] == "env") {
			field := path[len(path)-1]
			if keyed = !directive.leavesOut(field) && (path[1] != "request" || !tellsNothingNew(field, names)); !keyed {
				p.unkeyedFields = append(p.unkeyedFields, field)
			}
		}
		p.add(names, keyed)
	}
}

func (p *placeholders) add(names []string, keyed bool) {
	for _, name := range names {
		switch {
		case hasAnyPrefix(name, "http.request.uri", "http.request.orig_uri", "http.request.method"):
			p.readCopy = true
		case hasAnyPrefix(name, proxyPlaceholders+"upstream.", proxyPlaceholders+"duration", proxyPlaceholders+"retries"):
			// The proxy sets these itself.
		case keyed:
			p.keyed = append(p.keyed, name)
		default:
			p.unkeyed = append(p.unkeyed, name)
		}
	}
}

func (h *Handler) leavesOut(field string) bool {
	return slices.ContainsFunc(h.Unkeyed, func(name string) bool { return strings.EqualFold(name, field) })
}

// tellsNothingNew reports whether a request field, made of these placeholders, is one that
// no cache has in its key: the request's ID, or the client's address, which Caddy sends anyway.
func tellsNothingNew(field string, names []string) bool {
	var allowed []string
	switch strings.ToLower(field) {
	case "x-forwarded-for", "x-real-ip":
		allowed = []string{"http.request.remote", "http.request.remote.host", "http.vars.client_ip"}
	case "x-request-id":
		allowed = []string{"http.request.uuid"}
	}
	return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(allowed, name) })
}

// isNewEachTime reports whether a placeholder differs for each request or connection.
func isNewEachTime(name string) bool {
	return name == "http.request.remote" || name != "time.now.year" && hasAnyPrefix(name,
		"http.request.uuid", "http.request.duration", "http.request.remote.port", "time.now", "http.vars.trace_id", "http.vars.span_id")
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
