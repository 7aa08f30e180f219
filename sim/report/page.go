package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"regexp"

	"gonum.org/v1/plot/vg"
)

// page is what the HTML template shows.
type page struct {
	Title       string
	Finding     []string  // the first sentence is the headline
	Recommended *settings // may be nil
	Workload    string
	Notes       []string
	Slider      *slider // may be nil
	Sections    []section
	Rules       []section // the recommendation, to paste
	Terms       []term
}

// settings are what it takes to run one policy.
type settings struct{ Options, Gateways string }

type section struct {
	Title, Text string
	Figure      func(width vg.Length) drawing // may be nil
	Table       *table                        // may be nil
	Code        string
	LongNames   bool // the table's first column may wrap
}

type term struct{ Name, Meaning string }

var (
	//go:embed page.html
	pageSource string
	//go:embed slider.js
	sliderScript string
)

// Script is the page's only script. It holds nothing from the results.
func (page) Script() template.JS { return template.JS(sliderScript) }

// Policy lets the page fetch nothing, and run no script but that one.
func (p page) Policy() string {
	policy := "default-src 'none'; style-src 'unsafe-inline'"
	if p.Slider != nil {
		sum := sha256.Sum256([]byte(sliderScript))
		policy += "; script-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return policy
}

func (p page) write(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{"prose": prose}).Parse(pageSource)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}

var flagOrDuration = regexp.MustCompile(`--[a-z-]{2,20}|\b[\d.]{1,9} (` + timeUnits + `)\b`)

// prose escapes text, and keeps a line from breaking inside a flag or before a unit.
func prose(text string) template.HTML {
	return template.HTML(flagOrDuration.ReplaceAllString(template.HTMLEscapeString(text), `<span class="whole">$0</span>`))
}

// Wide and Narrow are the figure for a desk and for a phone.
func (s section) Wide() (template.HTML, error)   { return inline(s.Figure(wide)) }
func (s section) Narrow() (template.HTML, error) { return inline(s.Figure(narrow)) }

// inline lets the page's style choose the figure's colours. It may vouch for the SVG
// because its canvas escapes all text.
func inline(d drawing) (template.HTML, error) {
	element, err := d.svg()
	return template.HTML(themed.Replace(element)), err
}
