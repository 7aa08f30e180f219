package accesslog

import (
	"slices"
	"strings"
)

const (
	separators = ",;\t|"
	// headerSearchLines leaves room for an export's title and details.
	headerSearchLines = 100
	// maxColumns keeps a very long line from being searched for names.
	maxColumns = 1000

	flawCells flaw = "the row does not have the header's number of fields"
)

// table reads CSV and TSV. It goes line by line, unlike encoding/csv, in which
// one row torn inside a quote would swallow the rows after it.
type table struct {
	separator byte
	header    line
	names     []string
	mapping   *mapping
	cells     []string // reused for every row
}

// findHeader looks for a line that names a time and a path.
func findHeader(sample []line, opts *Options) (*table, bool) {
	given := opts.fields()
	names := func(cells []string, r role) bool {
		return slices.ContainsFunc(cells, func(cell string) bool {
			place, _ := rank(cell, r)
			return isName(cell) && place >= 0 || given[r] != "" && plainName(cell) == plainName(given[r])
		})
	}
	for _, l := range sample[:min(len(sample), headerSearchLines)] {
		for _, separator := range []byte(separators) {
			cells, closed := splitRow(nil, l.text, separator)
			// A stray quote marks another format, as in "GET /?fields=id,time,url,size".
			if !closed || len(cells) < 2 || len(cells) > maxColumns || slices.ContainsFunc(cells, hasQuote) {
				continue
			}
			if names(cells, roleTime) && names(cells, rolePath) {
				return &table{separator: separator, header: l, names: cells}, true
			}
		}
	}
	return nil, false
}

func hasQuote(cell string) bool { return strings.Contains(cell, `"`) }

func isName(cell string) bool {
	return cell == "" || !isDigit(cell[0]) && !strings.ContainsAny(cell, "/?=")
}

// likelyHeader returns the cells of the widest early line that has only names,
// and a row below it to match.
func likelyHeader(sample []line) (widest []string) {
	for i := range min(len(sample)-1, headerSearchLines) {
		for _, separator := range []byte(separators) {
			cells, _ := splitRow(nil, sample[i].text, separator)
			below, _ := splitRow(nil, sample[i+1].text, separator)
			if len(cells) > max(1, len(widest)) && len(cells) == len(below) && !slices.ContainsFunc(cells, func(c string) bool { return !isName(c) }) {
				widest = cells
			}
		}
	}
	return widest
}

func newTable(sample []line, t *table, opts *Options) (*format, error) {
	for t.names[len(t.names)-1] == "" && len(t.names) > 1 {
		t.names = t.names[:len(t.names)-1]
	}
	columns := make([]column, len(t.names))
	for i, name := range t.names {
		columns[i].name = name
	}
	for _, l := range sample {
		if l.number > t.header.number && t.split(l.text) == sound {
			for i := range columns {
				columns[i].values = append(columns[i].values, t.cells[i])
			}
		}
	}
	var err error
	if t.mapping, err = mapColumns(columns, opts); err != nil {
		return nil, err
	}
	f := t.mapping.format("csv", t.parse, opts)
	if t.separator == '\t' {
		f.name = "tsv"
	}
	f.headerLine = t.header.number
	if i := t.mapping.index[roleDuration]; i >= 0 {
		f.numbers = styleOf(columns[i].values, t.separator == ';')
	}
	return f, nil
}

func (t *table) parse(text string, rec *record) flaw {
	if f := t.split(text); f != sound {
		return f
	}
	for r, i := range t.mapping.index {
		if i >= 0 {
			rec.field[r] = t.cells[i]
		}
	}
	rec.unit = t.mapping.unit
	return sound
}

// split fills t.cells with at least one cell for each name.
func (t *table) split(text string) flaw {
	// Files that were joined repeat the header, and its byte-order mark.
	if strings.TrimPrefix(text, "\ufeff") == t.header.text {
		return flawIgnore
	}
	var closed bool
	if t.cells, closed = splitRow(t.cells[:0], text, t.separator); !closed {
		return flawOpenQuote
	}
	used := len(t.cells)
	for used > 0 && t.cells[used-1] == "" {
		used--
	}
	switch {
	case used == 0:
		return flawIgnore
	case len(t.cells) < len(t.names) || used > len(t.names):
		return flawCells
	}
	return sound
}

// splitRow appends the cells of text, trimmed and unquoted. It reports false if
// the text ends inside a quote.
func splitRow(cells []string, text string, separator byte) ([]string, bool) {
	for {
		for text != "" && text[0] == ' ' {
			text = text[1:]
		}
		end := 0
		if text != "" && text[0] == '"' {
			if end = closingCellQuote(text); end < 0 {
				return cells, false
			}
		}
		cell, more := text, false
		if i := strings.IndexByte(text[end:], separator); i >= 0 {
			cell, text, more = text[:end+i], text[end+i+1:], true
		}
		if cell = strings.TrimSpace(cell); end > 0 && end == len(cell)-1 {
			cell = strings.TrimSpace(strings.ReplaceAll(cell[1:end], `""`, `"`))
		}
		if cells = append(cells, cell); !more {
			return cells, true
		}
	}
}

// closingCellQuote finds the end of the quoted cell that s opens, or returns -1.
func closingCellQuote(s string) int {
	for from := 1; ; from += 2 {
		i := strings.IndexByte(s[from:], '"')
		if i < 0 {
			return -1
		}
		if from += i; from+1 == len(s) || s[from+1] != '"' {
			return from
		}
	}
}
