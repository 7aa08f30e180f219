package accesslog

import "time"

// Options describe a log whose layout cannot be told from its content. The
// zero value reads every supported format. Errors name the flag of the xfetch
// command that sets the option: --time-field for TimeField, and so on.
type Options struct {
	// Names of the CSV columns or JSON fields to read, where they are not usual
	// ones. A nested JSON field is written with dots, as in "request.uri".
	TimeField, MethodField, PathField, QueryField, HostField, DurationField string

	// DurationUnit is "s", "ms", "us" or "ns": the unit of response times that
	// are logged as bare numbers.
	DurationUnit string

	// DateOrder is "dmy" or "mdy", for dates such as 01/02/2024.
	DateOrder string

	// TimeLayout is a layout for [time.Parse], for timestamps of an unusual form.
	TimeLayout string

	// Location is the zone of timestamps that name none. The default is UTC.
	Location *time.Location

	// Progress, if set, is called now and then on the caller's goroutine with
	// the bytes taken from the reader so far, before any decompression.
	Progress func(bytesRead int64)
}
