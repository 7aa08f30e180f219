package accesslog

import (
	"cmp"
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

func (s selector) picks(w word, at int) bool { return at == s.position || w.label == s.label }

func newCommon(opts *Options) *format {
	host, _ := strconv.Atoi(opts.HostField)
	duration, _ := strconv.Atoi(opts.DurationField)
	c := &common{selector{opts.HostField, host}, selector{opts.DurationField, duration}}
	return &format{name: "common", parse: c.parse}
}

// describeCommon names the fields that the sample's lines have.
func describeCommon(f *format, records []record) {
	f.fields = [roles]string{roleTime: fixedPlace, rolePath: fixedPlace, roleStatus: fixedPlace}
	for _, rec := range records {
		if rec.field[roleHost] != "" {
			f.fields[roleHost] = fixedPlace
		}
		if rec.field[roleDuration] != "" {
			f.fields[roleDuration] = cmp.Or(rec.duration.label, "field "+strconv.Itoa(rec.duration.position)+" after the size")
		}
	}
}

// The signs that a field is the response time, weakest first.
const (
	noSign        = iota
	bareNumber    // Apache's %D or %T, or a count of bytes
	threeDecimals // nginx's $request_time
	upstreamLabel
	withUnit // Traefik's 12ms
	totalLabel
	chosen
)

func (c *common) parse(text string, rec *record) flaw {
	end := strings.Index(text, `] "`)
	start := strings.LastIndexByte(text[:max(end, 0)], '[')
	if start < 0 {
		return flawTorn
	}
	w := words{rest: text[end+2:]}
	rec.field[roleTime], rec.field[rolePath], rec.field[roleStatus] = text[start+1:end], w.next().value, w.next().value
	if size := w.next().value; w.torn || !isStatus(rec.field[roleStatus]) || size != "-" && !allDigits(size) {
		return flawTorn
	}
	if c.host.label == "" {
		rec.field[roleHost] = virtualHost(text[:start])
	}
	best, bareNumbers := noSign, 0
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
		if sign == bareNumber {
			bareNumbers++
		}
		// nginx's other times, such as that to connect, are parts of $request_time.
		if sign > best || sign == threeDecimals && best == sign && isLarger(field.value, rec.field[roleDuration]) {
			best, rec.field[roleDuration], rec.unit, rec.duration = sign, field.value, unit, selector{field.label, position}
		}
	}
	// Apache's combinedio, for one, ends in two counts of bytes.
	if best == bareNumber && bareNumbers > 1 {
		rec.field[roleDuration] = ""
	}
	return flawIf(w.torn, flawTorn)
}

// isLarger compares numbers that have equally many decimals.
func isLarger(a, b string) bool { return len(a) > len(b) || len(a) == len(b) && a > b }

func endsTimestamp(s string) bool {
	return len(s) == len("+0000]") && (s[0] == '+' || s[0] == '-') && s[5] == ']'
}

func isHostLabel(s string) bool { return s == "host" || s == "http_host" || s == "vhost" }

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
	}
	return bareNumber, 0
}

// virtualHost finds the server's name in "name[:port] [proxy, ]client - user ".
// It reads from the right, since a collector may have put anything on the left.
func virtualHost(prefix string) string {
	end := strings.LastIndex(strings.TrimSuffix(prefix, "- "), " - ")
	before, _ := cutLastWord(prefix[:max(end, 0)])
	before, host := cutLastWord(before)
	for strings.HasSuffix(host, ",") {
		before, host = cutLastWord(before)
	}
	name, port, hasPort := strings.Cut(host, ":")
	if name == "" || hasPort && !allDigits(port) || strings.ContainsAny(name, "[]/|<>") {
		return ""
	}
	// An address is a proxy's, and a bare word after others ends a collector's prefix.
	if !hasPort && (isAddress(name) || before != "" && !strings.Contains(name, ".")) {
		return ""
	}
	return host
}

func cutLastWord(s string) (before, word string) {
	i := strings.LastIndexByte(s, ' ')
	return s[:max(i, 0)], s[i+1:]
}

func isAddress(s string) bool {
	return strings.Trim(s, "0123456789.") == "" || strings.Count(s, ":") > 1
}
