package accesslog

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// unitNamed returns the unit that name spells, or 0.
func unitNamed(name string) time.Duration {
	switch strings.ToLower(name) {
	case "s", "sec", "secs", "seconds":
		return time.Second
	case "ms", "msec", "msecs", "millis", "milliseconds":
		return time.Millisecond
	case "us", "µs", "μs", "usec", "micros", "microseconds":
		return time.Microsecond
	case "ns", "nsec", "nanos", "nanoseconds":
		return time.Nanosecond
	}
	return 0
}

// cutUnit splits "12.5 ms". Without a unit it returns value and 0.
func cutUnit(value string) (string, time.Duration) {
	end := len(value)
	for end > 0 && !isDigit(value[end-1]) {
		end--
	}
	if unit := unitNamed(strings.TrimSpace(value[end:])); unit != 0 {
		return value[:end], unit
	}
	return value, 0
}

// numberStyle is the decimal mark of a column, which decides what 1,234 means.
type numberStyle int

const (
	pointLikely numberStyle = iota // 1.234 has decimals; 1,234 is unclear
	markUnknown                    // both are unclear
	decimalPoint
	decimalComma
)

// styleOf finds the decimal mark from the values that can be read in only one way.
func styleOf(values []string, semicolons bool) numberStyle {
	var mark byte
	bare := false
	for _, v := range values {
		v, _ = cutUnit(v)
		last := strings.LastIndexAny(v, ".,")
		if last < 0 || !allDigits(v[last+1:]) {
			bare = bare || allDigits(v)
			continue
		}
		if strings.Count(v, v[last:last+1]) > 1 {
			continue
		}
		if mark = v[last]; !couldBeThousands(v) {
			bare = false
			break
		}
	}
	// If every value has a mark, it is not there for the thousands alone.
	switch {
	case !bare && mark == ',':
		return decimalComma
	case !bare && mark == '.':
		return decimalPoint
	case semicolons:
		return markUnknown
	}
	return pointLikely
}

// couldBeThousands reports whether v has the shape of 1,234 or 1.234.
func couldBeThousands(v string) bool {
	mark := len(v) - 4
	return mark >= 1 && mark <= 3 && (v[mark] == '.' || v[mark] == ',') && v[0] != '0' && allDigits(v[:mark]) && allDigits(v[mark+1:])
}

// durationResult is what became of a logged response time.
type durationResult int

const (
	durationRead durationResult = iota
	durationAbsent
	durationUnreadable
	durationNoUnit
	durationUnclearMark
)

// readDuration returns value in microseconds. A unit in the value overrides unit.
func readDuration(value string, unit time.Duration, style numberStyle) (uint32, durationResult) {
	// AWS writes -1 when no target answered.
	if absent(value) || value == "-1" {
		return 0, durationAbsent
	}
	total := 0.0
	for rest := value; rest != ""; {
		// nginx lists the time of each upstream that it tried.
		part := rest
		if rest = ""; strings.IndexByte(part, ' ') >= 0 {
			part, rest, _ = strings.Cut(strings.ReplaceAll(part, " : ", ", "), ", ")
		}
		if part == "-" {
			continue
		}
		part, own := cutUnit(part)
		if own != 0 {
			unit = own
		}
		unclear := style < decimalPoint && couldBeThousands(part) && (part[len(part)-4] == ',' || style == markUnknown)
		if unclear && unit != 0 {
			return 0, durationUnclearMark
		}
		number, ok := readNumber(part, style)
		if !ok {
			d, err := time.ParseDuration(value)
			if err != nil || d < 0 {
				return 0, durationUnreadable
			}
			total, unit = float64(d), time.Nanosecond
			break
		}
		total += number
	}
	switch {
	case unit == 0:
		return 0, durationNoUnit
	case total == 0 && unit >= time.Millisecond:
		return 500, durationRead // logged to the millisecond, and less than one
	}
	return uint32(min(max(math.Round(total*float64(unit)/1e3), 1), math.MaxUint32)), durationRead
}

var groupedNumber = regexp.MustCompile(`^(\d{1,3}(?:(?:\.\d{3})+|(?:,\d{3})+|(?:[ '’\x{a0}\x{202f}]\d{3})+))(?:[.,](\d+))?$`)

// readNumber reads a number that is not negative, with any marks for thousands.
func readNumber(s string, style numberStyle) (float64, bool) {
	if s == "" || !isDigit(s[0]) && s[0] != '.' {
		return 0, false
	}
	thousands := couldBeThousands(s) && (style == decimalComma && s[len(s)-4] == '.' || style == decimalPoint && s[len(s)-4] == ',')
	if whole, billionths, ok := readDecimal(s); ok && !thousands {
		return float64(whole) + float64(billionths)/1e9, true
	} else if n, err := strconv.ParseFloat(strings.Replace(s, ",", ".", 1), 64); err == nil && !thousands {
		return n, true
	}
	parts := groupedNumber.FindStringSubmatch(s)
	if parts == nil {
		return 0, false
	}
	n, err := strconv.ParseFloat(strings.Join(digits.FindAllString(parts[1], -1), "")+"."+parts[2], 64)
	return n, err == nil
}
