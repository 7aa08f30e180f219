package accesslog

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// role is what a field means for the replay.
type role int

const (
	roleTime role = iota
	roleDate      // where a column of its own holds it
	roleMethod
	rolePath // a path, a URL or a whole request line
	roleQuery
	roleHost
	roleDuration
	roleLogger // Caddy's name for the source of a line
	roles
)

var roleNames = [roles]string{"time", "date", "method", "path", "query", "host", "duration", "logger"}

func (r role) flag() string { return "--" + roleNames[r] + "-field" }

// record is the text of one line's fields.
type record struct {
	field [roles]string
	unit  time.Duration // of a bare duration, by the format's convention; 0 if it has none
	spare bool          // the line has numbers of which one might be a duration
}

// flaw says why a line is skipped. It never quotes the line, whose URL may
// hold a token.
type flaw string

const (
	sound         flaw = ""
	flawIgnore    flaw = "not a record" // such as a repeated header; not counted
	flawTorn      flaw = "the line is cut short or damaged"
	flawOpenQuote flaw = "a quoted field is not closed"
	flawNoRequest flaw = "the line holds no HTTP request"
	flawMethod    flaw = "the method is missing or damaged"
	flawTime      flaw = "the time cannot be read"
	flawWildTime  flaw = "the time is far from the rest of the log"
)

// format is how to read the lines of one log.
type format struct {
	name       string
	parse      func(text string, rec *record) flaw
	headerLine int  // lines up to this one hold no requests
	allGET     bool // no method is logged
	numbers    numberStyle
	notes      []string
}

// detect picks the format that reads the sample. It goes by all of the sample's
// lines, since any one of them may be torn or a message from the server.
func detect(sample []line, opts *Options) (*format, error) {
	if len(sample) == 0 {
		return nil, errors.New("the log is empty")
	}
	if header, ok := findHeader(sample, opts); ok {
		return newTable(sample, header, opts)
	}
	common := newCommon(opts)
	envoy, alb := &format{name: "envoy", parse: parseEnvoy}, &format{name: "alb", parse: parseALB}
	objects := &format{parse: new(jsonObject).parse}

	// A later format is looser, and takes some lines of an earlier one too.
	var best *format
	most := 0
	for _, f := range []*format{envoy, alb, common, objects} {
		if n := countParsed(sample, f); n > 2*most {
			best, most = f, n
		}
	}
	switch best {
	case nil:
		return nil, unrecognised(sample)
	case objects:
		return newJSON(sample, opts)
	}
	for r, name := range opts.fields() {
		optional := role(r) == roleHost || role(r) == roleDuration
		if name == "" || optional && name == none {
			continue
		}
		if !optional || best != common {
			return nil, fmt.Errorf("%s does not apply to the %s log format, whose fields are fixed", role(r).flag(), best.name)
		}
		if !anyHas(sample, best, role(r)) {
			return nil, fmt.Errorf("%s: no line has a field %q after its size; give a label, or a position counted from there", role(r).flag(), name)
		}
	}
	if best == common && strings.Count(sample[len(sample)/2].text, `"`) >= 6 {
		best.name = "combined"
	}
	return best, nil
}

func countParsed(sample []line, f *format) (n int) {
	for _, l := range sample {
		if f.parse(l.text, new(record)) == sound {
			n++
		}
	}
	return n
}

func anyHas(sample []line, f *format, r role) bool {
	for _, l := range sample {
		var rec record
		if f.parse(l.text, &rec) == sound && rec.field[r] != "" {
			return true
		}
	}
	return false
}

// unrecognised explains a sample that no format reads.
func unrecognised(sample []line) error {
	for _, l := range sample {
		if strings.ContainsAny(l.text, "\x00\x01\x02\x03") {
			return errors.New("no usable line: the file is not text; unpack it (only gzip is read as it is), or save a spreadsheet as CSV")
		}
	}
	if first := sample[0].text; first == "[" || first == "{" || strings.HasPrefix(first, "[{") {
		return errors.New("no usable line: JSON must have one object on each line; jq -c writes it so")
	}
	if names := likelyHeader(sample); names != nil {
		return fmt.Errorf("no usable line: name the time and path columns with --time-field and --path-field; the header has %s", listNames(names))
	}
	return fmt.Errorf("no usable line in the first %d: expected the common or combined format, an Envoy or AWS ALB log, "+
		"JSON lines, or CSV with a header that names a time and a path", sample[len(sample)-1].number)
}

// show quotes a field's value for an error, unless it may be part of a URL.
func show(value string) string {
	const most = 48
	if strings.HasPrefix(value, "/") || strings.Contains(value, " /") || strings.Contains(value, "://") || strings.ContainsAny(value, "?=") {
		return "(part of a URL)"
	}
	if len(value) > most {
		value = value[:most] + "..."
	}
	return strconv.Quote(value)
}

func listNames(names []string) string {
	const most = 40
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, show(name))
	}
	if len(names) > most {
		shown = append(shown, "...")
	}
	return strings.Join(shown, ", ")
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func allDigits(s string) bool {
	for i := range len(s) {
		if !isDigit(s[i]) {
			return false
		}
	}
	return s != ""
}

// absent reports whether a field holds what servers write for no value.
func absent(s string) bool { return s == "" || s == "-" }
