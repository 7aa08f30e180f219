package rfc

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// Directives are the cache directives of a request or a response.
type Directives struct {
	MaxAge, sMaxAge, MinFresh          Delta
	staleWhileRevalidate, staleIfError Delta

	public, private, NoCache, NoStore bool
	mustRevalidate, mustUnderstand    bool
	OnlyIfCached                      bool

	// withheld are the fields named by private="…" or no-cache="…".
	withheld []string
}

// Delta is a directive whose argument is in seconds.
type Delta struct {
	Value   time.Duration
	Present bool
}

// set keeps the first occurrence, and counts an invalid argument as zero,
// which makes a response stale (RFC 9111 §4.2.1).
func (d *Delta) set(argument string) {
	if !d.Present {
		d.Value, _ = parseDelta(argument)
		d.Present = true
	}
}

func (d Delta) or(absent time.Duration) time.Duration {
	if d.Present {
		return d.Value
	}
	return absent
}

// DirectivesOf reads Cache-Control, or without it the no-cache of Pragma.
func DirectivesOf(h http.Header) Directives {
	if lines := h["Cache-Control"]; len(lines) > 0 {
		return parseCacheControl(lines)
	}
	return Directives{NoCache: parseCacheControl(h["Pragma"]).NoCache}
}

func parseCacheControl(lines []string) Directives {
	var d Directives
	for member := range Members(lines) {
		name, argument, _ := strings.Cut(member, "=")
		if trimmed := trimSpace(name); trimmed != name {
			name, argument = trimmed, "" // no space may stand before "="
		}
		d.apply(strings.ToLower(name), argument)
		if !IsToken(name) {
			d.applyRestrictions(member)
		}
	}
	return d
}

func (d *Directives) apply(name, argument string) {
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
		d.NoCache = !d.withhold(argument) || d.NoCache
	case "no-store":
		d.NoStore = true
	case "must-revalidate", "proxy-revalidate":
		d.mustRevalidate = true
	case "must-understand":
		d.mustUnderstand = true
	case "only-if-cached":
		d.OnlyIfCached = true
	}
}

func (d *Directives) deltaNamed(name string) *Delta {
	switch name {
	case "max-age":
		return &d.MaxAge
	case "s-maxage":
		return &d.sMaxAge
	case "min-fresh":
		return &d.MinFresh
	case "stale-while-revalidate":
		return &d.staleWhileRevalidate
	case "stale-if-error":
		return &d.staleIfError
	}
	return nil
}

// applyRestrictions reads a malformed member such as "private; max-age=60"
// for what it forbids, and never for what it allows.
func (d *Directives) applyRestrictions(member string) {
	member = strings.ToLower(member)
	d.private = d.private || strings.Contains(member, "private")
	d.NoStore = d.NoStore || strings.Contains(member, "no-store")
	d.NoCache = d.NoCache || strings.Contains(member, "no-cache")
}

// withhold records a list of field names, and reports whether argument was one.
func (d *Directives) withhold(argument string) (ok bool) {
	for name := range Members([]string{unquote(argument)}) {
		if !IsToken(name) {
			return false
		}
		d.withheld = append(d.withheld, http.CanonicalHeaderKey(name))
		ok = true
	}
	return ok
}

// parseTargeted reads CDN-Cache-Control. It is not ok if the field is empty or
// malformed, and Cache-Control then applies (RFC 9213 §2.1).
func parseTargeted(lines []string) (d Directives, ok bool) {
	if len(lines) == 0 {
		return d, false
	}
	dictionary, err := httpsfv.UnmarshalDictionary(lines)
	if err != nil || len(dictionary.Names()) == 0 {
		return d, false
	}
	for _, name := range dictionary.Names() {
		member, _ := dictionary.Get(name)
		item, _ := member.(httpsfv.Item)
		switch value := item.Value.(type) {
		case int64:
			d.apply(name, strconv.FormatInt(value, 10))
		case bool:
			if value {
				d.apply(name, "")
			}
		case string:
			if d.deltaNamed(name) != nil {
				value = "" // only an integer will do
			}
			d.apply(name, value)
		default:
			d.apply(name, "?") // valid for no directive: it can forbid, and cannot allow
		}
	}
	return d, true
}
