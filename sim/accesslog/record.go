package accesslog

import (
	"strconv"
	"strings"
	"time"
)

// role is what a field means for the replay.
type role int

const (
	roleTime role = iota
	roleDate      // where a field of its own holds it
	roleMethod
	rolePath // a path, a URL or a whole request line
	roleQuery
	roleHost
	roleStatus
	roleDuration
	roleKind // what a dialect judges a line by
	roles
)

var roleNames = [roles]string{"time", "date", "method", "path", "query", "host", "status", "duration", "kind"}

func (r role) flag() string { return "--" + roleNames[r] + "-field" }

// record is the text of one line's fields.
type record struct {
	field [roles]string
	unit  time.Duration // of a bare duration, by the format's convention; 0 if it has none

	// Of a line in the common format:
	duration selector // where the duration stood
}

// flaw says why a line is skipped. It never quotes the line, whose URL may
// hold a token.
type flaw string

const (
	sound         flaw = ""
	flawIgnore    flaw = "not a record"    // such as a repeated header; not counted
	flawLeftOut   flaw = "not for a cache" // counted apart
	flawTorn      flaw = "the line is cut short or damaged"
	flawOpenQuote flaw = "a quoted field is not closed"
	flawJSON      flaw = "the line is not a whole JSON object"
	flawCells     flaw = "the row does not have the header's number of fields"
	flawNoRequest flaw = "the line holds no HTTP request"
	flawMethod    flaw = "the method is missing or damaged"
	flawTime      flaw = "the time cannot be read"
	flawWildTime  flaw = "the time is far from the rest of the log"
)

func flawIf(flawed bool, f flaw) flaw {
	if flawed {
		return f
	}
	return sound
}

// parser fills a record from one line.
type parser func(text string, rec *record) flaw

// fixedPlace is the name of a field that is known by its place alone.
const fixedPlace = "-"

// format is how to read the lines of one log.
type format struct {
	name       string
	envelope   string // the field of a collector's record that holds the line
	parse      parser
	fields     [roles]string // the names of those in use
	headerLine int           // lines up to this one hold no requests
	allGET     bool          // no method is logged
	noHost     bool          // hosts stay out of the keys
	numbers    numberStyle
	notes      []string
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

func isStatus(s string) bool { return s == "-" || s == "-1" || len(s) <= 3 && allDigits(s) }
