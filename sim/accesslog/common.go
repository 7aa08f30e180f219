package accesslog

import (
	"strconv"
	"strings"
	"time"
)

// common reads the common log format and whatever a site has added to its end.
// Each line is judged alone, since sites change the format in mid-file.
type common struct {
	host, duration selector
}

// selector is the user's choice among the fields after the size.
type selector struct {
	label    string
	position int
}

func newSelector(name string) selector {
	position, _ := strconv.Atoi(name)
	return selector{name, position}
}

func (s selector) picks(w word, position int) bool {
	return position == s.position || w.label == s.label
}

func newCommon(opts *Options) *format {
	c := &common{newSelector(opts.HostField), newSelector(opts.DurationField)}
	return &format{name: "common", parse: c.parse}
}

// The signs that a field is the response time, weakest first.
const (
	noSign        = iota
	wholeNumber   // Apache's %D or %T, or a count of bytes
	fraction      // a number with decimals, but not nginx's three
	threeDecimals // nginx's $request_time
	upstreamLabel
	withUnit // Traefik's 12ms
	totalLabel
	chosen
)

func (c *common) parse(text string, rec *record) flaw {
	prefix, w := cutRequest(text, rec)
	if size := w.next().value; w.torn || size != "-" && !allDigits(size) {
		return flawTorn
	}
	if c.host.label == "" {
		rec.field[roleHost] = virtualHost(prefix)
	}
	best, wholeNumbers := noSign, 0
	for position := 1; w.rest != ""; position++ {
		field := w.next()
		if endsTimestamp(field.value) { // a second line has run into this one
			return flawTorn
		}
		if c.host.label != "" && c.host.picks(field, position) || c.host.label == "" && isHostLabel(field.label) {
			rec.field[roleHost] = field.value
		}
		sign, unit := durationSign(field)
		if c.duration.label != "" {
			if sign = chosen; !c.duration.picks(field, position) {
				continue
			}
		}
		if sign == wholeNumber {
			wholeNumbers++
		}
		if sign > best {
			best, rec.field[roleDuration], rec.unit = sign, field.value, unit
		}
	}
	if w.torn {
		return flawTorn
	}
	// Apache's combinedio, for one, ends in two counts of bytes.
	if best == wholeNumber && wholeNumbers > 1 {
		rec.field[roleDuration], rec.spare = "", true
	}
	return sound
}

func endsTimestamp(s string) bool {
	return len(s) == len("+0000]") && (s[0] == '+' || s[0] == '-') && s[5] == ']'
}

func isHostLabel(label string) bool {
	return label == "host" || label == "http_host" || label == "vhost"
}

func durationSign(w word) (sign int, unit time.Duration) {
	switch w.label {
	case "":
	case "rt", "request_time":
		return totalLabel, time.Second
	case "urt", "upstream_response_time":
		return upstreamLabel, time.Second
	case "duration", "response_time", "latency", "D":
		return totalLabel, 0
	case "duration_ms", "response_time_ms", "latency_ms":
		return totalLabel, time.Millisecond
	default:
		return noSign, 0
	}
	if w.value == "" || !isDigit(w.value[0]) {
		return noSign, 0
	}
	number, suffix := cutUnit(w.value)
	whole, decimals, pointed := strings.Cut(number, ".")
	switch {
	case !allDigits(whole) || pointed && !allDigits(decimals) || len(whole) > 9: // longer ones are timestamps or IDs
		return noSign, 0
	case suffix != 0:
		return withUnit, 0
	case len(decimals) == 3:
		return threeDecimals, time.Second
	case w.quoted: // a header's value, or nginx's "$gzip_ratio"
		return noSign, 0
	case pointed:
		return fraction, 0
	}
	return wholeNumber, 0
}

// virtualHost finds the server's name in "name[:port] client ident user ".
// Other things stand before the client too: a proxy's address, a syslog header.
func virtualHost(prefix string) string {
	host, rest, _ := strings.Cut(prefix, " ")
	client, rest, _ := strings.Cut(rest, " ")
	if !strings.HasPrefix(rest, "- ") || strings.Count(rest, " ") < 2 || !strings.ContainsAny(client, ".:") {
		return ""
	}
	name, port, hasPort := strings.Cut(host, ":")
	if name == "" || hasPort && !allDigits(port) || name[len(name)-1] == ',' {
		return ""
	}
	if hasPort || strings.Trim(name, "0123456789.") != "" {
		return host
	}
	return ""
}
