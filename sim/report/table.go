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

// text lays the table out for a terminal. Columns that do not fit go on in a
// second block, under the first.
func (t table) text() string {
	const gap = 2
	lines := [][]string{nil, nil}
	for _, head := range t.Head {
		upper, lower, split := strings.Cut(head, "\n")
		if !split {
			upper, lower = "", upper
		}
		lines[0], lines[1] = append(lines[0], upper), append(lines[1], lower)
	}
	for _, r := range t.Rows {
		lines = append(lines, r.Cells)
	}
	widths := make([]int, len(t.Head))
	for _, cells := range lines {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}

	var blocks []string
	for from, to := 1, 1; from < len(widths); from = to {
		for used := widths[0]; to < len(widths) && (to == from || used+gap+widths[to] <= columns); to++ {
			used += gap + widths[to]
		}
		var block []string
		for _, cells := range lines {
			line := fmt.Sprintf("%-*s", widths[0], cells[0])
			for i := from; i < to; i++ {
				line += fmt.Sprintf("%*s", gap+widths[i], cells[i])
			}
			block = append(block, strings.TrimRight(line, " "))
		}
		blocks = append(blocks, strings.Join(slices.DeleteFunc(block, isEmpty), "\n"))
	}
	return paragraphs(blocks...)
}

// wrap breaks sentences into lines that fit the terminal.
func wrap(sentences ...string) string {
	fits := func(line string) bool { return utf8.RuneCountInString(line) <= columns }
	return strings.Join(breakLines(strings.Join(sentences, " "), fits), "\n")
}

// unbreakable matches a word, or a number with its unit or symbol.
var unbreakable = regexp.MustCompile(`\S*\d (µs|ms|s|min|h)\b\S*|\(?σ \S+|\S+`)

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
