package accesslog

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxPrefixWords is the most that syslog, a container runtime and kubectl
// together put before a line.
const maxPrefixWords = 12

// layout is a format whose fields are in fixed places. See [layouts].
type layout struct {
	name   string
	words  string
	unit   time.Duration // of its duration, if that is a bare number
	noHost bool
}

// place is one word of a layout.
type place struct {
	pattern  string // without quotes, and with "$" in place of a field's name
	quoted   bool
	optional bool // a bare dash may stand for it
	role     role
}

var colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")

// formats returns the layout's format after each length of prefix.
func (l layout) formats() (all []*format) {
	var fields [roles]string
	var places []place
	for word := range strings.FieldsSeq(l.words) {
		word, optional := strings.CutSuffix(word, "?")
		p := place{pattern: strings.Trim(word, `"`), quoted: word[0] == '"', optional: optional}
		if _, name, ok := strings.Cut(strings.TrimSuffix(p.pattern, "]"), "$"); ok {
			p.pattern, p.role = strings.Replace(p.pattern, name, "", 1), role(slices.Index(roleNames[:], name))
			fields[p.role] = fixedPlace
		}
		places = append(places, p)
	}
	for prefixWords := range maxPrefixWords + 1 {
		all = append(all, &format{name: l.name, noHost: l.noHost, fields: fields, parse: func(text string, rec *record) flaw {
			rec.unit = l.unit
			return readPlaces(text, prefixWords, places, rec)
		}})
	}
	return all
}

func readPlaces(text string, prefixWords int, places []place, rec *record) flaw {
	if strings.Contains(text, "\x1b") {
		text = colourCodes.ReplaceAllLiteralString(text, "")
	}
	w := words{rest: text}
	for range prefixWords {
		w.next()
	}
	for i := range places {
		if !places[i].read(&w, rec) || w.torn {
			return flawTorn
		}
	}
	return flawIf(!isStatus(rec.field[roleStatus]), flawTorn)
}

// read takes the place's word from w, and reports whether it fits.
func (p *place) read(w *words, rec *record) bool {
	if p.pattern == "..." {
		if strings.IndexAny(w.rest, `{["`) == 0 { // it may hold spaces, but no quotes
			w.rest = w.rest[max(0, strings.IndexByte(w.rest, '"')):]
		}
		return true
	}
	if p.pattern == "[$]" { // it may hold a space
		inside, opened := strings.CutPrefix(w.rest, "[")
		inside, rest, closed := strings.Cut(inside, "]")
		w.advance(rest)
		rec.field[p.role] = inside
		return opened && closed
	}
	word := w.next()
	value, fits := word.value, word.quoted == p.quoted || p.optional && word.value == "-"
	switch p.pattern {
	case "_":
		return word.quoted || fits
	case "#":
		return fits && allDigits(value)
	case "$":
	case "*/$":
		slash := strings.LastIndexByte(value, '/')
		value, fits = strings.TrimPrefix(value[slash+1:], "+"), fits && slash > 0
	default:
		return value == p.pattern
	}
	rec.field[p.role] = value
	return fits
}
