package accesslog

import (
	"cmp"
	"slices"
	"strings"
)

const (
	separators = ",;\t|"
	w3cHeader  = "#Fields:"
	// headerSearchLines leaves room for an export's title and details.
	headerSearchLines = 100
	// maxColumns keeps a very long line from being searched for names.
	maxColumns = 1000
)

// table reads CSV, TSV and W3C logs. It goes line by line, unlike encoding/csv, in which
// one row torn inside a quote would swallow the rows after it.
type table struct {
	separator byte
	header    line
	names     []string
	w3c       bool     // the header is a #Fields line
	fewest    int      // the cells that a whole row has
	cells     []string // reused for every row
}

// findHeader looks for a line that names a time and a path.
func findHeader(sample []line, opts *Options) (*table, bool) {
	given := opts.fields()
	names := func(cells []string, r role) bool {
		return slices.ContainsFunc(cells, func(cell string) bool {
			place, _ := rank(cell, r)
			return place >= 0 || given[r] != "" && plainName(cell) == plainName(given[r])
		})
	}
	for i, l := range sample[:min(len(sample), headerSearchLines)] {
		if list, ok := strings.CutPrefix(l.text, w3cHeader); ok {
			t := &table{separator: ' ', header: l, names: strings.Fields(list), w3c: true}
			if slices.ContainsFunc(sample[i:], func(l line) bool { return l.text[0] != '#' && strings.Contains(strings.TrimSpace(l.text), "\t") }) {
				t.separator = '\t'
			}
			return t, len(t.names) > 0 && len(t.names) <= maxColumns
		}
		for _, separator := range []byte(separators) {
			cells, closed := splitRow(nil, l.text, separator)
			// A stray quote marks another format, as in "GET /?fields=id,time,url,size".
			isRow := closed && len(cells) > 1 && len(cells) <= maxColumns && !slices.ContainsFunc(cells, hasQuote)
			if isRow && names(cells, roleTime) && names(cells, rolePath) {
				return &table{separator: separator, header: l, names: cells}, true
			}
		}
	}
	// A collector's export has a whole line of the log in each row.
	t := likelyHeader(sample)
	return t, slices.ContainsFunc(t.names, isMessageName)
}

func hasQuote(cell string) bool { return strings.Contains(cell, `"`) }

func isName(cell string) bool {
	return cell == "" || !isDigit(cell[0]) && !strings.ContainsAny(cell, "/?=")
}

// likelyHeader finds the widest early line that has only names,
// and a row below it to match.
func likelyHeader(sample []line) *table {
	widest := new(table)
	for i := range min(len(sample)-1, headerSearchLines) {
		for _, separator := range []byte(separators) {
			cells, _ := splitRow(nil, sample[i].text, separator)
			below, _ := splitRow(nil, sample[i+1].text, separator)
			better := len(cells) > len(widest.names) || slices.ContainsFunc(cells, isMessageName)
			if better && len(cells) > 1 && len(cells) == len(below) && count(cells, isName) == len(cells) {
				widest = &table{separator: separator, header: sample[i], names: cells}
			}
		}
	}
	return widest
}

// fields finds the table's columns, with their values in the sample.
func (t *table) fields(sample []line) *namedFields {
	n := &namedFields{name: "csv", parser: t.parser, headerLine: t.header.number, table: t}
	if t.w3c {
		n.name = "w3c"
	} else if t.separator == '\t' {
		n.name = "tsv"
	}
	for _, name := range t.names {
		n.columns = append(n.columns, column{name: name})
	}
	widths := []int{len(t.names)}
	for _, l := range sample {
		if l.number > t.header.number && t.w3c && strings.HasPrefix(l.text, w3cHeader) && l.text != t.header.text {
			break
		}
		if l.number > t.header.number && t.split(l.text) == sound {
			widths = append(widths, len(t.cells))
			for i, cell := range t.cells[:min(len(t.cells), len(t.names))] {
				n.columns[i].values = append(n.columns[i].values, cell)
			}
		}
	}
	// Some writers leave out empty last cells. A row that is shorter than three
	// quarters of the rows is more likely torn.
	slices.Sort(widths)
	t.fewest = min(widths[len(widths)/4], len(t.names))
	return n
}

func (t *table) parser(picks []pick) parser {
	places, names := slices.Clone(picks), t.names
	return func(text string, rec *record) flaw {
		// A server writes a new #Fields line when its settings change.
		if list, ok := strings.CutPrefix(text, w3cHeader); ok && t.w3c {
			t.names = strings.Fields(strings.Clone(list))
			t.fewest = len(t.names)
			for i, p := range picks {
				places[i].column = slices.Index(t.names, names[p.column])
			}
		}
		if f := t.split(text); f != sound {
			return f
		}
		for _, p := range places {
			if len(t.cells) < t.fewest && p.column >= len(t.cells)-1 {
				return flawCells
			} else if p.column >= 0 && p.column < len(t.cells) {
				rec.field[p.role] = t.cells[p.column]
			}
		}
		return sound
	}
}

// split fills t.cells, which may be fewer than the names.
func (t *table) split(text string) flaw {
	// Files that were joined repeat the header, and its byte-order mark.
	if strings.TrimPrefix(text, "\ufeff") == t.header.text || t.w3c && text[0] == '#' {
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
	return cmp.Or(flawIf(used == 0, flawIgnore), flawIf(used > len(t.names), flawCells))
}

// splitRow appends the cells of text, trimmed and unquoted. It reports false if
// the text ends inside a quote.
func splitRow(cells []string, text string, separator byte) ([]string, bool) {
	for {
		text = strings.TrimLeft(text, " ")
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
