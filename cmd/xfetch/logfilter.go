package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/xfetch/xfetch/internal/route"
)

// storedStatuses are cacheable by default (RFC 9110 §15.1), and 304, with which a
// cache answers from what it has stored.
var storedStatuses = strings.Fields("200 203 204 206 300 301 304 308 404 405 410 414 501")

var statusForm = regexp.MustCompile(`^[1-5](\d\d|xx)$`)

// requestFilter leaves out of a log what a cache would not store, and counts it.
type requestFilter struct {
	stored           [600]bool // by status
	include, exclude []pathPattern

	byStatus map[int]int
	byPath   int
}

func newRequestFilter(statuses, include, exclude []string) (*requestFilter, error) {
	f := &requestFilter{byStatus: map[int]int{}}
	if len(statuses) == 0 {
		statuses = storedStatuses
	}
	for _, s := range statuses {
		if s != "all" && !statusForm.MatchString(s) {
			return nil, fmt.Errorf("--status has %q: give statuses such as 200,302, classes such as 2xx, or all", s)
		}
		for status := range f.stored {
			f.stored[status] = f.stored[status] || s == "all" || strings.HasPrefix(strconv.Itoa(status), strings.TrimSuffix(s, "xx"))
		}
	}
	f.stored[0] = true // none was logged
	var includeErr, excludeErr error
	f.include, includeErr = pathPatterns("--include", include)
	f.exclude, excludeErr = pathPatterns("--exclude", exclude)
	return f, cmp.Or(includeErr, excludeErr)
}

// pathPattern is the value of --include or --exclude. It matches what it would as the path of a rule.
type pathPattern struct {
	flag, typed, decoded string
	matched              bool // by any request so far
}

func pathPatterns(flag string, values []string) (patterns []pathPattern, err error) {
	for _, typed := range values {
		if typed == "" || strings.Contains(typed, "?") || strings.Contains(typed, "://") {
			return nil, fmt.Errorf("%s has %q: give a path without a query or a host, such as /api/* or *.css", flag, typed)
		}
		patterns = append(patterns, pathPattern{flag: flag, typed: typed, decoded: route.Pattern(typed)})
	}
	return patterns, nil
}

func matchAny(patterns []pathPattern, matches func(pattern string) bool) (found bool) {
	for i := range patterns {
		if matches(patterns[i].decoded) {
			patterns[i].matched, found = true, true
		}
	}
	return found
}

func (f *requestFilter) keepsPath(logged string) bool {
	if f.include == nil && f.exclude == nil {
		return true
	}
	if !strings.HasPrefix(logged, "/") { // a cache's own key, such as user:17
		logged = "/" + logged
	}
	// Apache and nginx write \xHH for a byte that a client did not escape.
	path := route.ReadPath(route.Decode(strings.ReplaceAll(logged, `\x`, "%")))
	included, excluded := matchAny(f.include, path.Is), matchAny(f.exclude, path.MayBe)
	return (included || f.include == nil) && !excluded
}

func (f *requestFilter) keep(status int, path string) bool {
	switch {
	case !f.keepsPath(path):
		f.byPath++
	case status < len(f.stored) && !f.stored[status]:
		f.byStatus[status]++
	default:
		return true
	}
	return false
}

// notes accounts for the requests that were left out of a log.
func (f *requestFilter) notes(leftOut int) (notes []string) {
	const mostListed = 4
	english := message.NewPrinter(language.English) // it groups thousands, as the report does
	for _, p := range slices.Concat(f.include, f.exclude) {
		if !p.matched {
			notes = append(notes, fmt.Sprintf("No request matches %s %s.", p.flag, p.typed))
		}
	}
	if f.byPath > 0 {
		notes = append(notes, english.Sprintf("Left out by path: %d.", f.byPath))
	}
	statuses := slices.SortedFunc(maps.Keys(f.byStatus), func(a, b int) int { return cmp.Or(f.byStatus[b]-f.byStatus[a], a-b) })
	var listed []string
	total := 0
	for i, status := range statuses {
		if total += f.byStatus[status]; i < mostListed {
			listed = append(listed, english.Sprintf("%d of status %d", f.byStatus[status], status))
		} else if i == mostListed {
			listed = append(listed, "and others")
		}
	}
	if total > 0 {
		notes = append(notes, english.Sprintf("Left out as not stored: %s; --status changes that.", strings.Join(listed, ", ")))
	}
	if bypassed := leftOut - f.byPath - total; bypassed > 0 {
		notes = append(notes, english.Sprintf("Left out as the proxy did not look for them in its cache: %d.", bypassed))
	}
	return notes
}
