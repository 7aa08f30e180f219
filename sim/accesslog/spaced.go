package accesslog

import (
	"strings"
	"time"
)

// words walks a line of fields that are separated by spaces and may be quoted.
type words struct {
	rest string
	torn bool // a field was missing, or its quotes were wrong
}

type word struct {
	label  string // of label=value
	value  string
	quoted bool
}

func (w *words) next() (field word) {
	s := w.rest
	if s == "" {
		w.torn = true
		return field
	}
	if s[0] != '"' {
		end := 0
		for end < len(s) && s[end] != ' ' && s[end] != '\t' && s[end] != '=' {
			end++
		}
		if end == len(s) || s[end] != '=' {
			w.advance(s[end:])
			return word{value: s[:end]}
		}
		field.label, s = s[:end], s[end+1:]
		if !strings.HasPrefix(s, `"`) {
			field.value, s, _ = strings.Cut(s, " ")
			w.advance(s)
			return field
		}
	}
	end := closingQuote(s)
	if end < 0 || end+1 < len(s) && s[end+1] != ' ' && s[end+1] != '\t' {
		w.rest, w.torn = "", true
		return word{}
	}
	w.advance(s[end+1:])
	field.value, field.quoted = s[1:end], true
	return field
}

func (w *words) advance(s string) {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	w.rest = s
}

func (w *words) skip(n int) {
	for range n {
		w.next()
	}
}

// closingQuote finds the end of the string that s opens, in which a backslash
// escapes the next byte. It returns -1 if there is none.
func closingQuote(s string) int {
	for from := 1; ; {
		i := strings.IndexByte(s[from:], '"')
		if i < 0 {
			return -1
		}
		end := from + i
		before := end
		for s[before-1] == '\\' {
			before--
		}
		if (end-before)%2 == 0 {
			return end
		}
		from = end + 1
	}
}

// cutRequest reads `prefix [time] "request" status`, with which lines of the
// common format and Envoy's both begin.
func cutRequest(text string, rec *record) (prefix string, rest words) {
	end := strings.Index(text, `] "`)
	start := strings.LastIndexByte(text[:max(end, 0)], '[')
	if start < 0 {
		return "", words{torn: true}
	}
	rest.rest = text[end+2:]
	rec.field[roleTime], rec.field[rolePath] = text[start+1:end], rest.next().value
	if status := rest.next().value; status != "-" && (len(status) > 3 || !allDigits(status)) {
		rest.torn = true
	}
	return text[:start], rest
}

// parseEnvoy reads Envoy's default format, and Istio's, which has three more
// fields after the response flags.
func parseEnvoy(text string, rec *record) flaw {
	_, w := cutRequest(text, rec)
	w.skip(1)
	if received := w.next(); !allDigits(received.value) {
		w.skip(3)
	}
	sent, duration := w.next(), w.next()
	w.skip(4) // upstream time, forwarded-for, user agent, request ID
	authority, upstream := w.next(), w.next()
	if w.torn || !allDigits(sent.value) || duration.quoted || !authority.quoted || !upstream.quoted {
		return flawTorn
	}
	rec.field[roleHost], rec.field[roleDuration], rec.unit = authority.value, duration.value, time.Millisecond
	return sound
}

// parseALB reads the log of an AWS Application Load Balancer, and that of a
// Classic one, which lacks the first field.
func parseALB(text string, rec *record) flaw {
	w := words{rest: text}
	if isLetter(text[0]) {
		w.skip(1)
	}
	at := w.next().value
	w.skip(4) // balancer, client, target, request processing time
	target := w.next().value
	w.skip(4) // response processing time, two statuses, bytes received
	sent, request, agent := w.next(), w.next(), w.next()
	// What follows is not read, but a cut in it shows that the line is torn.
	if w.torn || !strings.HasSuffix(at, "Z") || !allDigits(sent.value) || !request.quoted || !agent.quoted ||
		strings.Count(w.rest, `"`)%2 != 0 {
		return flawTorn
	}
	rec.field[roleTime], rec.field[rolePath], rec.field[roleDuration], rec.unit = at, request.value, target, time.Second
	return sound
}
