package accesslog

import (
	"fmt"
	"strings"
	"time"

	"github.com/xfetch/xfetch/internal/chunked"
)

// If most responses take longer than this, the unit is more likely wrong.
const implausibleMicros = 10_000_000

// tally counts the lines of one kind, and keeps the first for a message.
type tally struct {
	count int
	line  int
	value string
}

func (t *tally) add(line int, value string) {
	if t.count++; t.count == 1 {
		t.line, t.value = line, strings.Clone(value)
	}
}

// evidence gathers what no single line can settle: whether the log is being
// read in the right way, or only a few of its lines are damaged.
type evidence struct {
	requests, hosts int // those that are kept, and those of them whose key has a host

	times        int
	badTimes     tally
	minutes      int // times without seconds
	wholeSeconds int

	dayFirst, monthFirst, eitherOrder tally
	shifts                            []dateShift

	durations   [durationUnclearMark + 1]tally
	implausible tally
}

// dateShift is what reading the month first adds to the requests from an index on.
type dateShift struct {
	from int
	by   time.Duration
}

func (e *evidence) addStamp(s stamp, index, line int, value string) {
	e.times++
	if s.minutes {
		e.minutes++
	}
	if s.at%int64(time.Second) == 0 {
		e.wholeSeconds++
	}
	switch {
	case s.proves == dayFirst:
		e.dayFirst.add(line, value)
	case s.proves == monthFirst:
		e.monthFirst.add(line, value)
	case s.shift != 0:
		e.eitherOrder.add(line, value)
	}
	if by := time.Duration(s.shift); len(e.shifts) == 0 || by != e.shifts[len(e.shifts)-1].by {
		e.shifts = append(e.shifts, dateShift{index, by})
	}
}

// step returns the resolution of times that are coarse, or else 0.
func (e *evidence) step() time.Duration {
	switch {
	case e.times > 0 && e.minutes == e.times:
		return time.Minute
	case 3*e.wholeSeconds > 2*e.times: // a log joined from two may have many fine times too
		return time.Second
	}
	return 0
}

func (e *evidence) checkDurations() error {
	const orNone = "or --duration-field none to leave response times out"
	if t := e.durations[durationUnclearMark]; t.count > 0 {
		return fmt.Errorf("line %d: the response time %s is ambiguous, since its mark may be for decimals or for thousands: "+
			"save the file without thousands separators, %s", t.line, show(t.value), orNone)
	}
	if t := e.durations[durationNoUnit]; 2*t.count > e.requests {
		return fmt.Errorf("line %d: the response time %s has no unit: give --duration-unit s, ms, us or ns "+
			"(Apache's %%D is us), %s", t.line, show(t.value), orNone)
	}
	if t := e.durations[durationUnreadable]; 2*t.count > e.requests {
		return fmt.Errorf("line %d: %s is not a response time: name the right field with --duration-field, %s", t.line, show(t.value), orNone)
	}
	if t := e.implausible; 2*t.count > e.requests {
		return fmt.Errorf("line %d: the response time %s would be over %d s, as would most others: "+
			"confirm the unit with --duration-unit s, ms, us or ns", t.line, show(t.value), implausibleMicros/1_000_000)
	}
	return nil
}

func (e *evidence) checkTimes() error {
	if t := e.badTimes; t.count > e.times {
		return fmt.Errorf("line %d: cannot read the time %s: %s", t.line, show(t.value), timeAdvice(t.value))
	}
	if d, m := e.dayFirst, e.monthFirst; d.count > 0 && m.count > 0 {
		return fmt.Errorf("the dates are ambiguous: %s on line %d has the day first, and %s on line %d the month: give --date-order dmy or mdy",
			show(d.value), d.line, show(m.value), m.line)
	}
	if t := e.eitherOrder; t.count > 0 && e.dayFirst.count+e.monthFirst.count == 0 {
		return fmt.Errorf("line %d: the date %s is ambiguous: give --date-order dmy if the day comes first, or mdy if the month does", t.line, show(t.value))
	}
	return nil
}

func timeAdvice(value string) string {
	if _, number := readNumber(value, pointLikely); number && strings.Contains(value, "E+") {
		return "a spreadsheet has rounded it; export the log again, with the column as text"
	} else if number {
		return "it is no Unix time; give its unit with --time-layout s, ms, us, ns or days, or another field with --time-field"
	}
	for _, order := range []string{dayFirst, monthFirst} {
		if newTimeReader(&Options{DateOrder: order}).reads(value) {
			return "the date is ambiguous or in another order; check --date-order (dmy or mdy) and --time-layout"
		}
	}
	return `give its form with --time-layout, written as Go writes "2006-01-02 15:04:05", or another field with --time-field`
}

// settleDates moves the requests whose dates turned out to have the month first.
func (e *evidence) settleDates(requests *chunked.List[Request]) {
	if e.monthFirst.count == 0 {
		return
	}
	end := requests.Len()
	for s := len(e.shifts) - 1; s >= 0; s-- {
		for ; end > e.shifts[s].from; end-- {
			requests.At(end - 1).At += e.shifts[s].by
		}
	}
}

// notes tells of what was left out without being an error.
func (e *evidence) notes() (notes []string) {
	if e.step() == time.Minute {
		notes = append(notes, "The times have no seconds, so requests were spread within their minute.")
	}
	for _, t := range []tally{e.durations[durationNoUnit], e.durations[durationUnreadable]} {
		if t.count > 0 {
			notes = append(notes, fmt.Sprintf("Response times that are unreadable or have no unit were left out: %d, the first on line %d.", t.count, t.line))
		}
	}
	return notes
}
