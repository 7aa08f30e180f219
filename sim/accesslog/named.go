package accesslog

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"
)

// namedFields is a log whose fields have names: JSON, logfmt or a table.
type namedFields struct {
	name       string
	columns    []column
	parser     func([]pick) parser // reads the picked columns
	headerLine int
	table      *table // nil for the others

	index [roles]int // the column of each role, or -1
	notes []string
}

// pick gives a column its role.
type pick struct {
	column int
	role   role
}

func (n *namedFields) has(name string) bool       { return n.exact(name) >= 0 }
func (n *namedFields) hasAny(names []string) bool { return slices.ContainsFunc(names, n.has) }

func (n *namedFields) exact(name string) int {
	return slices.IndexFunc(n.columns, func(c column) bool { return c.name == name })
}

// format reads the fields themselves, unless they are a collector's envelope
// around a line that says as much.
func (n *namedFields) format(opts *Options) (*format, error) {
	f, err := n.ownFormat(opts)
	if err == nil && f.fields[roleDuration] != "" {
		return f, nil
	}
	for i, c := range n.columns {
		if !isMessageName(c.name) || !c.filled() {
			continue
		}
		lines := make([]line, len(c.values))
		for j, v := range c.values {
			lines[j] = line{text: cmp.Or(v, "-"), number: j + 1}
		}
		inner, innerErr := detectLines(lines, opts)
		if innerErr == nil {
			return n.unwrap(i, inner), nil
		}
		if _, plainText := errors.AsType[unknownFormat](innerErr); err != nil && !plainText {
			err = innerErr // it is the line inside that needs an option
		}
	}
	return f, err
}

// isMessageName reports whether collectors put a line under this name.
func isMessageName(name string) bool {
	return slices.Contains(messageNames, plainName(name[strings.LastIndexByte(name, '.')+1:]))
}

// unwrap reads the lines that one column holds.
func (n *namedFields) unwrap(column int, inner *format) *format {
	outer, parse := n.parser([]pick{{column, rolePath}}), inner.parse
	inner.envelope, inner.headerLine = n.columns[column].name, n.headerLine
	inner.parse = func(text string, rec *record) flaw {
		f := outer(text, rec)
		text, rec.field[rolePath] = rec.field[rolePath], ""
		if f != sound || text == "" {
			return cmp.Or(f, flawNoRequest)
		}
		return parse(text, rec)
	}
	return inner
}

func (n *namedFields) ownFormat(opts *Options) (*format, error) {
	d := dialect{name: n.name}
	if i := slices.IndexFunc(dialects, func(d dialect) bool { return count(d.signature, n.has) == len(d.signature) }); i >= 0 {
		d = dialects[i]
	}
	if err := n.mapColumns(d, opts); err != nil {
		return nil, err
	}
	f := &format{name: d.name, headerLine: n.headerLine, notes: n.notes}
	var picks []pick
	if i := n.exact(d.fallback); d.fallback != "" && i >= 0 && opts.DurationField == "" {
		picks = append(picks, pick{i, roleDuration})
	}
	for r, i := range n.index {
		if i >= 0 {
			picks, f.fields[r] = append(picks, pick{i, role(r)}), n.columns[i].name
		}
	}
	f.allGET = n.index[roleMethod] < 0 && !n.columns[n.index[rolePath]].mostly(isRequestLine)
	if f.allGET && opts.MethodField != none {
		f.notes = append(f.notes, "No method field was found, so every line counts as a GET; --method-field names one.")
	}
	var unit time.Duration
	if i := n.index[roleDuration]; i >= 0 {
		unit = n.unitOf(n.columns[i], d)
		if n.table != nil {
			f.numbers = styleOf(n.columns[i].values, n.table.separator == ';')
		}
	} else if opts.DurationField != none {
		f.notes = append(f.notes, "No response time field was found; --duration-field names one.")
	}
	parse := n.parser(picks)
	f.parse = func(text string, rec *record) flaw {
		rec.unit = unit
		result := parse(text, rec)
		if rec.field[roleDuration] == d.hit {
			rec.field[roleDuration] = ""
		}
		if result != sound || n.index[roleKind] < 0 {
			return result
		}
		return d.judge(rec.field[roleKind])
	}
	return f, nil
}

// unitOf returns the unit of a column's bare numbers, or 0 if that is unclear.
func (n *namedFields) unitOf(c column, d dialect) time.Duration {
	_, usual := rank(c.name, roleDuration)
	whole := !slices.ContainsFunc(c.values, func(v string) bool { return strings.ContainsAny(v, ".,") })
	switch {
	case unitInName(c.name) != 0:
		return unitInName(c.name)
	case c.name == d.fields[roleDuration]:
		return d.unit
	case c.name == "time-taken" && n.name == "w3c" && whole: // IIS; the W3C's draft and CloudFront have seconds with decimals
		return time.Millisecond
	case c.name == "time-taken" && n.name == "w3c":
		return time.Second
	case usual == time.Second && whole && conventionalUnits[plainName(c.name)] != 0:
		return 0 // nginx writes decimals, and others use its names for milliseconds
	}
	return usual
}
