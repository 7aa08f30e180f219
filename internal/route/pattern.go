package route

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Path is a request's path, ready to be matched against the patterns of rules. The cache
// and tune's filter both match through it, so that a pattern means the same to both.
//
// Origins differ on what a path such as /static/../account means, so it has two readings.
type Path struct{ sent, resolved string }

// ReadPath takes a decoded path.
func ReadPath(decoded string) Path {
	if decoded == "" {
		return Path{"/", "/"}
	}
	return Path{decoded, resolve(decoded)}
}

// Is reports whether the path has one reading, and that fits a decoded pattern.
func (p Path) Is(pattern string) bool { return p.sent == p.resolved && Matches(pattern, p.sent) }

// MayBe reports whether either reading of the path fits a decoded pattern.
func (p Path) MayBe(pattern string) bool {
	return Matches(pattern, p.sent) || p.resolved != p.sent && Matches(pattern, p.resolved)
}

// resolve reads a path as the most lenient origins do: a backslash is a slash, a
// segment ends at a semicolon, and dot segments and repeated slashes are resolved.
func resolve(p string) string {
	if strings.ContainsAny(p, `;\`) {
		segments := strings.Split(strings.ReplaceAll(p, `\`, "/"), "/")
		for i := range segments {
			segments[i], _, _ = strings.Cut(segments[i], ";")
		}
		p = strings.Join(segments, "/")
	}
	if !strings.HasPrefix(p, "/") {
		p = "/" + p
	}
	clean := path.Clean(p)
	switch {
	case clean == "/" || !strings.HasSuffix(p, "/"):
		return clean
	case clean == p[:len(p)-1]:
		return p
	}
	return clean + "/"
}

// Matches reports whether text fits a pattern in which "*" is any run of characters.
func Matches(pattern, text string) bool {
	first, pattern, wild := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, first)
	if !wild {
		return ok && text == ""
	}
	for ok {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		pattern = rest
		_, text, ok = strings.Cut(text, part)
	}
	return false
}

// Decode undoes the percent-escapes of a pattern or a logged path, so that "/my%20account"
// and "/my account" are the same. A percent sign that begins no escape stays.
func Decode(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return escape.ReplaceAllStringFunc(text, Decode)
}

var escape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

// Pattern decodes a pattern that a user has typed, and gives it the first slash that it may lack.
func Pattern(typed string) string {
	if !strings.HasPrefix(typed, "/") && !strings.HasPrefix(typed, "*") {
		typed = "/" + typed
	}
	return Decode(typed)
}

// Encode spells a decoded pattern as one word that needs no quotes in a rules file or a Caddyfile.
func Encode(pattern string) string {
	var word strings.Builder
	for pattern != "" {
		r, size := utf8.DecodeRuneInString(pattern)
		if unicode.IsPrint(r) && r != utf8.RuneError && !strings.ContainsRune(" {}\"'`\\%?#", r) {
			word.WriteRune(r)
		} else {
			for _, b := range []byte(pattern[:size]) {
				fmt.Fprintf(&word, "%%%02X", b)
			}
		}
		pattern = pattern[size:]
	}
	return word.String()
}
