package accesslog

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	dayFirst   = "dmy"
	monthFirst = "mdy"

	// Epoch numbers are taken from 1990 to 2100, a range narrow enough for the
	// size of a number to tell its unit.
	firstEpochSecond = 631_152_000
	lastEpochSecond  = 4_102_444_800

	spreadsheetDayOf1970 = 25569
)

// stamp is a time in Unix nanoseconds. A date such as 01/02/2024 has a second
// reading; which one holds is known only when the whole log has been read.
type stamp struct {
	at      int64  // read day first, if there are two readings
	shift   int64  // what reading the month first adds
	proves  string // dayFirst or monthFirst, if only that order gives a date
	minutes bool   // no seconds were logged
}

// timeReader reads timestamps of the forms that servers and exports write.
type timeReader struct {
	order    string
	layout   string
	unit     time.Duration // of numbers, if the user gave one
	location *time.Location
}

func newTimeReader(opts *Options) *timeReader {
	return &timeReader{opts.DateOrder, opts.TimeLayout, unitNamed(opts.TimeLayout), cmp.Or(opts.Location, time.UTC)}
}

func (r *timeReader) reads(value string) bool {
	_, ok := r.read("", value)
	return ok
}

// read reads value, which is only a time of day if date is given.
func (r *timeReader) read(date, value string) (stamp, bool) {
	switch {
	case r.layout == "days":
		days, ok := readNumber(value, pointLikely)
		millis := math.Round((days - spreadsheetDayOf1970) * 86400e3)
		return stamp{at: int64(millis) * 1e6}, ok && millis >= 0 && millis < lastEpochSecond*1e3
	case r.unit != 0:
		return readEpoch(value, r.unit)
	case r.layout != "":
		t, err := time.ParseInLocation(r.layout, strings.TrimSpace(date+" "+value), r.location)
		if t.Year() == 0 { // the layout has no date, or as in syslog no year
			t = t.AddDate(2000, 0, 0)
		}
		return stamp{at: t.UnixNano()}, err == nil && t.Unix() >= 0 && t.Unix() < lastEpochSecond
	}
	if date == "" {
		if s, ok := readEpoch(value, 0); ok {
			return s, true
		}
	}
	return r.readCalendar(date, value)
}

// readEpoch reads a number of units, or with unit 0 a Unix time in any unit.
// It avoids floating point, which cannot hold nanoseconds since 1970.
func readEpoch(value string, unit time.Duration) (stamp, bool) {
	text := cursor(value)
	whole, digits := text.number()
	var billionths int64
	if text.take('.') || text.take(',') {
		billionths = text.fraction()
	}
	if digits == 0 || digits > 19 || whole < 0 {
		return stamp{}, false
	}
	if text != "" {
		// A spreadsheet rounds a long number to 1.70963E+12, which is hours off.
		rounded := text[0] == 'E' && len(value)-len(text) <= len("1.70963") && unit == 0
		if text[0]|0x20 != 'e' || rounded {
			return stamp{}, false
		}
		n, err := strconv.ParseFloat(strings.Replace(value, ",", ".", 1), 64)
		if err != nil {
			return stamp{}, false
		}
		return readEpoch(strconv.FormatFloat(n, 'f', -1, 64), unit)
	}
	if unit == 0 {
		unit = time.Second
		for scale := int64(1); unit > 1 && whole >= lastEpochSecond*scale; scale *= 1000 {
			unit /= 1000
		}
		if whole/int64(time.Second/unit) < firstEpochSecond {
			return stamp{}, false
		}
	}
	return stamp{at: whole*int64(unit) + billionths*int64(unit)/1e9}, whole/int64(time.Second/unit) < lastEpochSecond
}

func (r *timeReader) readCalendar(date, value string) (stamp, bool) {
	text := cursor(cmp.Or(date, value))
	d, ok := text.date(r.order)
	if date != "" {
		ok, text = ok && text == "", cursor(value)
	} else if !text.take('T') && !text.take(':') {
		text.skipAny(" ,@-_")
	}
	c, clockOK := text.clock()
	if !ok || !clockOK {
		return stamp{}, false
	}
	s := stamp{minutes: c.minutes}
	s.at, ok = r.instant(d.year, d.month, d.day, c)
	if !d.eitherOrder {
		return s, ok
	}
	swapped, swappedOK := r.instant(d.year, d.day, d.month, c)
	switch {
	case ok && swappedOK:
		s.shift = swapped - s.at
	case ok:
		s.proves = dayFirst
	default:
		s.at, s.proves = swapped, monthFirst
	}
	return s, ok || swappedOK
}

func (r *timeReader) instant(year, month, day int, c clock) (int64, bool) {
	if year < 1970 || year >= 2100 || month < 1 || month > 12 || day < 1 ||
		day > 28 && day > time.Date(year, time.Month(month+1), 0, 0, 0, 0, 0, time.UTC).Day() {
		return 0, false
	}
	location := r.location
	if c.zoned {
		location = time.UTC
	}
	return time.Date(year, time.Month(month), day, 0, 0, c.seconds, c.nanos, location).UnixNano(), true
}

func isTimeOfDay(value string) bool {
	text := cursor(value)
	_, ok := text.clock()
	return ok
}
