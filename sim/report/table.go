package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// columns is the width of the terminal that text is laid out for.
const columns = 80

// table is a grid of text. Its first column names the rows.
type table struct {
	Head []string // a line break splits a heading in two
	Rows []row
}

type row struct {
	Cells  []string
	Marked bool // the row that the finding is about
}

// column says how to fill one column from the things that are listed.
type column[T any] struct {
	head string
	cell func(T) string
}

func tabulate[T any](items []T, marked func(T) bool, columns ...column[T]) table {
	var t table
	for _, c := range columns {
		t.Head = append(t.Head, c.head)
	}
	for _, item := range items {
		r := row{Marked: marked != nil && marked(item)}
		for _, c := range columns {
			r.Cells = append(r.Cells, c.cell(item))
		}
		t.Rows = append(t.Rows, r)
	}
	return t
}

// comparison is tabulate for things that are compared. It returns nil if their figures do not differ.
func comparison[T any](items []T, marked func(T) bool, columns ...column[T]) *table {
	t := tabulate(items, marked, columns...)
	if !slices.ContainsFunc(t.Rows, func(r row) bool { return !slices.Equal(r.Cells[1:], t.Rows[0].Cells[1:]) }) {
		return nil
	}
	return &t
}

// pointed returns the table with a pointer before its marked row, for plain text.
func (t table) pointed() table {
	if !slices.ContainsFunc(t.Rows, func(r row) bool { return r.Marked }) {
		return t
	}
	t.Rows = slices.Clone(t.Rows)
	for i, r := range t.Rows {
		pointer := "  "
		if r.Marked {
			pointer = "> "
		}
		t.Rows[i].Cells = slices.Concat([]string{pointer + r.Cells[0]}, r.Cells[1:])
	}
	return t
}

const columnGap = 2

// widths returns the characters that each column needs.
func (t table) widths() []int {
	widths := make([]int, len(t.Head))
	for i, head := range t.Head {
		for line := range strings.SplitSeq(head, "\n") {
			widths[i] = max(widths[i], utf8.RuneCountInString(line))
		}
		for _, r := range t.Rows {
			widths[i] = max(widths[i], utf8.RuneCountInString(r.Cells[i]))
		}
	}
	return widths
}

// split divides the columns among tables of some width in characters, which all
// repeat the first. That one counts for at most firstWidth, beyond which it wraps.
func (t table) split(width, firstWidth int) (parts []table) {
	widths := t.widths()
	for from, to := 1, 1; from < len(widths); from = to {
		for used := min(widths[0], firstWidth); to < len(widths); {
			next := to + 1
			used += columnGap + widths[to]
			if next < len(widths) && t.Head[next] == plusMinus { // a margin stays beside its figure
				used, next = used+columnGap+widths[next], next+1
			}
			if to > from && used > width {
				break
			}
			to = next
		}
		part := table{Head: slices.Concat(t.Head[:1], t.Head[from:to])}
		for _, r := range t.Rows {
			part.Rows = append(part.Rows, row{slices.Concat(r.Cells[:1], r.Cells[from:to]), r.Marked})
		}
		parts = append(parts, part)
	}
	return parts
}

// ForPhone splits the table for a screen 320 pixels wide.
func (t table) ForPhone() []table { return t.split(42, 13) }

// text lays the table out for a terminal. Columns that do not fit go on in a
// second block, under the first.
func (t table) text() string {
	var blocks []string
	for _, part := range t.withNamesWrapped().split(columns, columns) {
		lines := [][]string{nil, nil}
		for _, head := range part.Head {
			upper, lower, split := strings.Cut(head, "\n")
			if !split {
				upper, lower = "", upper
			}
			lines[0], lines[1] = append(lines[0], upper), append(lines[1], lower)
		}
		for _, r := range part.Rows {
			lines = append(lines, r.Cells)
		}
		var block []string
		widths := part.widths()
		for _, cells := range lines {
			line := fmt.Sprintf("%-*s", widths[0], cells[0])
			for i := 1; i < len(cells); i++ {
				line += fmt.Sprintf("%*s", columnGap+widths[i], cells[i])
			}
			block = append(block, strings.TrimRight(line, " "))
		}
		blocks = append(blocks, strings.Join(slices.DeleteFunc(block, isEmpty), "\n"))
	}
	return paragraphs(blocks...)
}

// withNamesWrapped goes on with a long name in further rows. To cut it could hide where it differs from the next.
func (t table) withNamesWrapped() table {
	const leastWidth = 28
	width := columns
	for _, figures := range t.widths()[1:] {
		width -= columnGap + figures
	}
	wrapped := table{Head: t.Head}
	for _, r := range t.Rows {
		name, cells, indent := []rune(r.Cells[0]), slices.Clone(r.Cells), []rune("  ")
		for n := max(width, leastWidth); len(name) > n; name, cells = slices.Concat(indent, name[n:]), make([]string, len(cells)) {
			cells[0] = string(name[:n])
			wrapped.Rows = append(wrapped.Rows, row{Cells: cells})
		}
		cells[0] = string(name)
		wrapped.Rows = append(wrapped.Rows, row{Cells: cells})
	}
	return wrapped
}

// wrapEach starts each sentence on a line of its own.
func wrapEach(sentences []string) string {
	var lines []string
	for _, sentence := range sentences {
		lines = append(lines, wrap(sentence))
	}
	return strings.Join(lines, "\n")
}

// wrap breaks sentences into lines that fit the terminal.
func wrap(sentences ...string) string {
	fits := func(line string) bool { return utf8.RuneCountInString(line) <= columns }
	return strings.Join(breakLines(strings.Join(sentences, " "), fits), "\n")
}

const timeUnits = `µs|ms|s|min|h`

// unbreakable matches a word, or a number with its unit or symbol.
var unbreakable = regexp.MustCompile(`\S*\d (` + timeUnits + `)\b\S*|\(?σ \S+|\S+`)

func breakLines(text string, fits func(line string) bool) []string {
	var lines []string
	for _, word := range unbreakable.FindAllString(text, -1) {
		if last := len(lines) - 1; last >= 0 && fits(lines[last]+" "+word) {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// paragraphs puts a blank line between the parts that are not empty.
func paragraphs(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, isEmpty), "\n\n")
}

func isEmpty(s string) bool { return s == "" }

func isOneBlock(text string) bool { return !strings.Contains(text, "\n\n") }
