package httpcache

import (
	"net/http"
	"strings"
	"time"
)

// validators are the fields of a response that conditions are tested against.
type validators struct{ etag, lastModified, date string }

func validatorsOf(h http.Header) validators {
	return validators{etag: h.Get("Etag"), lastModified: h.Get("Last-Modified"), date: h.Get("Date")}
}

// notModified reports whether a request with header h already has the
// response (RFC 9111 §4.3.2).
func (v validators) notModified(h http.Header) bool {
	if tags := h["If-None-Match"]; len(tags) > 0 {
		for tag := range members(tags) {
			if tag == "*" || weakMatch(tag, v.etag) {
				return true
			}
		}
		return false
	}
	lines := h["If-Modified-Since"]
	if len(lines) != 1 {
		return false
	}
	modified := v.lastModified
	if modified == "" {
		modified = v.date
	}
	if modified != "" && lines[0] == modified {
		return true // the usual case, at a fifth of the cost
	}
	since, sinceOK := parseDate(lines[0])
	changed, changedOK := parseDate(modified)
	return sinceOK && changedOK && !changed.After(since)
}

func weakMatch(a, b string) bool {
	return b != "" && strings.TrimPrefix(a, "W/") == strings.TrimPrefix(b, "W/")
}

// allowRange evaluates If-Range, which takes strong validators only (RFC 9110 §13.1.5).
func (v validators) allowRange(h http.Header) bool {
	condition := h.Get("If-Range")
	if condition == "" || strings.HasPrefix(condition, `"`) {
		return condition == "" || condition == v.etag
	}
	modified, modifiedOK := parseDate(v.lastModified)
	date, dateOK := parseDate(v.date)
	return condition == v.lastModified && modifiedOK && dateOK && date.Sub(modified) >= time.Second
}

// byteRange is the bytes from start up to, not including, end.
type byteRange struct{ start, end int64 }

// parseRange reads a request for one range of a body of size bytes. It is not
// ok for anything else, which gets the whole body (RFC 9110 §14.2). A range
// that cannot be satisfied is empty.
func parseRange(lines []string, size int64) (_ byteRange, ok bool) {
	const limit = 1 << 59 // ten times this fits in an int64
	if len(lines) != 1 || size == 0 {
		return byteRange{}, false
	}
	unit, spec, _ := strings.Cut(lines[0], "=")
	from, to, dashed := strings.Cut(trimSpace(spec), "-")
	first, hasFirst := parseDigits(from, limit)
	last, hasLast := parseDigits(to, limit)
	switch {
	case !dashed || !strings.EqualFold(unit, "bytes"):
	case from == "" && hasLast:
		return byteRange{max(size-last, 0), size}, true
	case hasFirst && to == "":
		return byteRange{min(first, size), size}, true
	case hasFirst && hasLast && first <= last:
		return byteRange{min(first, size), min(last+1, size)}, true
	}
	return byteRange{}, false
}

// describesBody reports whether a 304 leaves the field out (RFC 9110 §15.4.5).
func describesBody(name string) bool {
	switch name {
	case "Content-Length", "Content-Type", "Content-Encoding", "Content-Language", "Content-Range":
		return true
	}
	return false
}
