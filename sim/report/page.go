package report

import (
	_ "embed"
	"html/template"
	"io"

	"gonum.org/v1/plot/vg"
)

// page is what the HTML template shows.
type page struct {
	Title    string
	Finding  []string // the first sentence is the headline
	Code     string
	Workload string
	Notes    []string
	Sections []section
	Terms    []term
}

type section struct {
	Title, Text string
	Figure      func(width vg.Length) drawing // may be nil
	Table       *table                        // may be nil
	LongNames   bool                          // the table's first column may wrap
}

type term struct{ Name, Meaning string }

//go:embed page.html
var pageSource string

func (p page) write(w io.Writer) error {
	t, err := template.New("page").Parse(pageSource)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}

// Wide and Narrow are the figure for a desk and for a phone.
func (s section) Wide() (template.HTML, error)   { return inline(s.Figure(wide)) }
func (s section) Narrow() (template.HTML, error) { return inline(s.Figure(narrow)) }

// inline may vouch for the SVG because its canvas escapes all text.
func inline(d drawing) (template.HTML, error) {
	element, err := d.svg()
	return template.HTML(element), err
}
