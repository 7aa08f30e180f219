package httpcache

import (
	"net/http"
	"regexp"
	"strings"
	"time"
)

// directives are the cache directives of a request or a response.
type directives struct {
	maxAge, sMaxAge, minFresh          delta
	staleWhileRevalidate, staleIfError delta

	public, private, noCache, noStore bool
	mustRevalidate, mustUnderstand    bool
	onlyIfCached                      bool

	// withheld are the fields named by private="…" or no-cache="…".
	withheld []string
}

// delta is a directive whose argument is in seconds.
type delta struct {
	value   time.Duration
	present bool
}

// set keeps the first occurrence, and counts an invalid argument as zero,
// which makes a response stale (RFC 9111 §4.2.1).
func (d *delta) set(argument string) {
	if !d.present {
		d.value, _ = parseDelta(argument)
		d.present = true
	}
}

func parseCacheControl(lines []string) directives {
	var d directives
	for member := range members(lines) {
		name, argument, _ := strings.Cut(member, "=")
		if trimmed := trimSpace(name); trimmed != name {
			name, argument = trimmed, "" // no space may stand before "="
		}
		d.apply(strings.ToLower(name), argument)
		if !isToken(name) {
			d.applyRestrictions(member)
		}
	}
	return d
}

func (d *directives) apply(name, argument string) {
	if seconds := d.deltaNamed(name); seconds != nil {
		seconds.set(unquote(argument))
		return
	}
	switch name {
	case "public":
		d.public = argument == ""
	case "private":
		d.private = !d.withhold(argument) || d.private
	case "no-cache":
		d.noCache = !d.withhold(argument) || d.noCache
	case "no-store":
		d.noStore = true
	case "must-revalidate", "proxy-revalidate":
		d.mustRevalidate = true
	case "must-understand":
		d.mustUnderstand = true
	case "only-if-cached":
		d.onlyIfCached = true
	}
}

func (d *directives) deltaNamed(name string) *delta {
	switch name {
	case "max-age":
		return &d.maxAge
	case "s-maxage":
		return &d.sMaxAge
	case "min-fresh":
		return &d.minFresh
	case "stale-while-revalidate":
		return &d.staleWhileRevalidate
	case "stale-if-error":
		return &d.staleIfError
	}
	return nil
}

// applyRestrictions reads a malformed member such as "private; max-age=60"
// for what it forbids, and never for what it allows.
func (d *directives) applyRestrictions(member string) {
	member = strings.ToLower(member)
	d.private = d.private || strings.Contains(member, "private")
	d.noStore = d.noStore || strings.Contains(member, "no-store")
	d.noCache = d.noCache || strings.Contains(member, "no-cache")
}

// withhold records a list of field names, and reports whether argument was one.
func (d *directives) withhold(argument string) (ok bool) {
	for name := range members([]string{unquote(argument)}) {
		if !isToken(name) {
			return false
		}
		d.withheld = append(d.withheld, http.CanonicalHeaderKey(name))
		ok = true
	}
	return ok
}

// The grammar of a Structured Fields dictionary (RFC 8941 §3.2).
const (
	sfKey  = `[a-z*][a-z0-9_.*-]*`
	sfBare = `(?:-?\d{1,12}\.\d{1,3}|-?\d{1,15}|"(?:[ !#-\[\]-~]|\\["\\])*"|` +
		`[A-Za-z*][\w!#$%&'*+.^\x60|~:/-]*|:[A-Za-z0-9+/=]*:|\?[01])`
	sfParameters = `(?:; *` + sfKey + `(?:=` + sfBare + `)?)*`
	sfItem       = sfBare + sfParameters
	sfInnerList  = `\( *(?:` + sfItem + `(?: +` + sfItem + `)* *)?\)`
)

var sfMember = regexp.MustCompile(`^(` + sfKey + `)(?:=(` + sfBare + `|` + sfInnerList + `))?` +
	sfParameters + `(?:$|[ \t]*(,)[ \t]*)`)

// parseTargeted reads CDN-Cache-Control. It is not ok if the field is empty or
// malformed, and Cache-Control then applies (RFC 9213 §2.1).
func parseTargeted(lines []string) (d directives, ok bool) {
	rest := trimSpace(strings.Join(lines, ","))
	if rest == "" {
		return d, false
	}
	arguments := map[string]string{} // in a dictionary the last occurrence wins
	for more := true; more; {
		match := sfMember.FindStringSubmatch(rest)
		if match == nil {
			return d, false
		}
		arguments[match[1]] = match[2]
		rest, more = rest[len(match[0]):], match[3] != ""
	}
	for name, argument := range arguments {
		if seconds := d.deltaNamed(name); seconds != nil {
			seconds.set(argument) // still quoted: only an integer will do
		} else if argument != "?0" {
			d.apply(name, strings.TrimPrefix(argument, "?1"))
		}
	}
	return d, true
}
