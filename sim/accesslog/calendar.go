package accesslog

import "strings"

// cursor is the unread part of a timestamp. One grammar covers the many
// spellings of a date, where time.Parse would need a try for each layout.
type cursor string

type date struct {
	year, month, day int
	eitherOrder      bool // month and day may be the other way round
}

type clock struct {
	seconds, nanos int // since midnight; in UTC if zoned
	zoned          bool
	minutes        bool // no seconds were given
}

func (c *cursor) take(b byte) bool {
	if *c == "" || (*c)[0] != b {
		return false
	}
	*c = (*c)[1:]
	return true
}

// takeWord is take for a lower-case word, in either case.
func (c *cursor) takeWord(word string) bool {
	if len(*c) < len(word) || !strings.EqualFold(string((*c)[:len(word)]), word) {
		return false
	}
	*c = (*c)[len(word):]
	return true
}

func (c *cursor) skipAny(set string) {
	for *c != "" && !isDigit((*c)[0]) && strings.IndexByte(set, (*c)[0]) >= 0 {
		*c = (*c)[1:]
	}
}

func (c *cursor) number() (n int64, digits int) {
	s := *c
	for digits < len(s) && isDigit(s[digits]) {
		n = n*10 + int64(s[digits]-'0')
		digits++
	}
	*c = s[digits:]
	return n, digits
}

// upTo reads a number of at most the given digits, or returns -1.
func (c *cursor) upTo(most int) int {
	n, digits := c.number()
	if digits == 0 || digits > most {
		return -1
	}
	return int(n)
}

// fraction reads the digits after a decimal mark as billionths.
func (c *cursor) fraction() (billionths int64) {
	s, i := *c, 0
	for scale := int64(1e8); i < len(s) && isDigit(s[i]); scale /= 10 {
		billionths += int64(s[i]-'0') * scale
		i++
	}
	*c = s[i:]
	return billionths
}

// name reads a word, and returns the place from 1 of its first three letters
// in names. If they are not there it reads nothing and returns 0.
func (c *cursor) name(names string) int {
	s, length := *c, 0
	for length < len(s) && isLetter(s[length]) {
		length++
	}
	for i := 0; length >= 3 && i < len(names); i += 3 {
		if s[0]|0x20 == names[i] && s[1]|0x20 == names[i+1] && s[2]|0x20 == names[i+2] {
			*c = s[length:]
			return i/3 + 1
		}
	}
	return 0
}

const (
	monthNames     = "janfebmaraprmayjunjulaugsepoctnovdec"
	weekdayNames   = "montuewedthufrisatsun"
	dateSeparators = "-/., "
)

// date reads 2024-03-05, 05/Mar/2024, Mar 5, 2024, 05.03.2024 and their like.
func (c *cursor) date(order string) (d date, ok bool) {
	c.take('[')
	if c.name(weekdayNames) > 0 {
		c.skipAny(", ")
	}
	var parts, digits [3]int
	named, dotted := -1, false
	for i := range parts {
		if i > 0 {
			dotted = strings.HasPrefix(string(*c), ".")
			c.skipAny(dateSeparators)
		}
		n, length := c.number()
		if parts[i], digits[i] = int(n), length; length == 0 && named < 0 && i < 2 {
			parts[i], named = c.name(monthNames), i
		} else if length == 0 || length == 3 || length > 4 {
			return d, false
		}
	}
	if digits[0] == 4 {
		return date{year: parts[0], month: parts[1], day: parts[2]}, true
	}
	d = date{year: parts[2], month: parts[1], day: parts[0]}
	if digits[2] < 4 {
		// 24/03/05 could start with its year too.
		if digits[2] != 2 || named < 0 && order == "" {
			return d, false
		}
		d.year += 2000
	}
	if named == 0 || named < 0 && order == monthFirst {
		d.month, d.day = d.day, d.month
	}
	// Countries that write dates with dots put the day first.
	d.eitherOrder = named < 0 && order == "" && !dotted
	return d, true
}

// clock reads a time of day and its zone, which must end the text.
func (c *cursor) clock() (t clock, ok bool) {
	hour, minute, second := c.upTo(2), -1, 0
	if c.take(':') {
		minute = c.upTo(2)
	}
	if t.minutes = !c.take(':'); !t.minutes {
		if second = c.upTo(2); c.take('.') || c.take(',') {
			t.nanos = int(c.fraction())
		}
	}
	if hour < 0 || hour > 23 || minute < 0 || minute > 59 || second < 0 || second > 60 {
		return t, false
	}
	if c.skipAny(" \u202f"); len(*c) > 1 && isLetter((*c)[0]) {
		if c.takeWord("am") {
			hour %= 12
		} else if c.takeWord("pm") {
			hour = hour%12 + 12
		}
		c.skipAny(" ")
		t.zoned = c.takeWord("utc") || c.takeWord("gmt")
	}
	t.seconds = hour*3600 + minute*60 + second
	if east := c.take('+'); east || c.take('-') {
		offset, ok := c.offset()
		if !ok {
			return t, false
		}
		if east {
			offset = -offset
		}
		t.seconds, t.zoned = t.seconds+offset, true
		if c.take(' ') { // Go and JavaScript add the zone's name
			return t, true
		}
	} else if c.take('Z') || c.take('z') {
		t.zoned = true
	}
	c.take(']')
	return t, *c == ""
}

// offset reads 05, 0530 or 05:30 as seconds.
func (c *cursor) offset() (int, bool) {
	n, digits := c.number()
	hours, minutes := int(n), 0
	if digits == 4 {
		hours, minutes = hours/100, hours%100
	} else if c.take(':') {
		minutes = c.upTo(2)
	}
	return hours*3600 + minutes*60, (digits == 1 || digits == 2 || digits == 4) && hours <= 14 && minutes >= 0 && minutes < 60
}
