// Package report presents what package sim measured: as text for a terminal, as
// JSON or CSV, as one HTML page that needs no network, or as a figure.
//
// The same results always give the same bytes. Keys and file names stay text in
// every format, and a log's keys are masked unless [Options.ShowKeys] is set.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"

	"github.com/xfetch/xfetch/sim"
)

// Format is a way of writing a report. Its value is a file name's extension.
type Format string

const (
	// Text fits a terminal of 80 columns.
	Text Format = ".txt"
	// JSON is one object.
	JSON Format = ".json"
	// CSV is one table with a header.
	CSV Format = ".csv"
	// HTML is a page with every figure and table.
	HTML Format = ".html"
	// SVG is the main figure.
	SVG Format = ".svg"
	// PNG is the main figure.
	PNG Format = ".png"
)

// FormatOf returns the format that a file's name asks for.
func FormatOf(name string) (Format, error) {
	format := Format(strings.ToLower(filepath.Ext(name)))
	if !slices.Contains([]Format{HTML, SVG, PNG, CSV, JSON, Text}, format) {
		return "", fmt.Errorf("%q must end in .html, .svg, .png, .csv, .json or .txt", name)
	}
	return format, nil
}

// Recognizes reports whether a file with these first 64 bytes looks like a report
// in this format, and not like a log. It cannot tell for Text, and says no.
func (f Format) Recognizes(start []byte) bool {
	mark, ok := map[Format]string{
		JSON: "{\n  \"input\": {", CSV: csvStart, HTML: "<", SVG: "<", PNG: "\x89PNG",
	}[f]
	return ok && strings.HasPrefix(string(start), mark)
}

// Report is a simulation or a sweep, ready to be written.
type Report struct {
	Options
	content func(Options) content
}

// Options change what a [Report] says. The zero value is the safe choice.
type Options struct {
	// ShowKeys prints a log's keys whole. Otherwise only their hosts, their routes and
	// the names in their queries appear, since the rest may be tokens or addresses.
	ShowKeys bool
	// ForceTTL has the printed rules override the origin's lifetimes and its no-cache.
	// Otherwise the TTL is only for responses that state none.
	ForceTTL bool
}

// content is what differs between the report of a simulation and of a sweep.
type content interface {
	text() string
	page() page
	mainFigure(width vg.Length) drawing
	object() any
	records() [][]string
}

// OfRun presents the outcome of [sim.Run]. The name is that of the scenario or the log.
func OfRun(name string, r *sim.Report) *Report {
	return &Report{content: func(o Options) content { return runContent{name, o, r} }}
}

// OfSweep presents the outcome of [sim.Sweep]. The name is that of the scenario or the log.
func OfSweep(name string, t *sim.Tuning) *Report { return OfSweepOver(name, t, Paths{}) }

// OfSweepOver is [OfSweep] for a log that was filtered by path. The rules that it gives
// for the proxy and Caddy follow the filter.
func OfSweepOver(name string, t *sim.Tuning, paths Paths) *Report {
	return &Report{content: func(o Options) content { return sweepContent{name, paths, o, t} }}
}

// Write writes the report in one format.
func (r *Report) Write(w io.Writer, format Format) error {
	content := r.content(r.Options)
	switch format {
	case Text:
		_, err := io.WriteString(w, content.text())
		return err
	case JSON:
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(content.object())
	case CSV:
		return writeCSV(w, content.records())
	case HTML:
		return content.page().write(w)
	case SVG:
		return content.mainFigure(wide).framed().writeSVG(w)
	case PNG:
		return content.mainFigure(wide).framed().writePNG(w)
	}
	return fmt.Errorf("report: unknown format %q", format)
}
