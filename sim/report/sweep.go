package report

import (
	"fmt"
	"slices"

	"gonum.org/v1/plot/vg"

	"github.com/xfetch/xfetch/sim"
)

// sweepContent is the report of a sweep.
type sweepContent struct {
	name    string
	paths   Paths
	options Options
	*sim.Tuning
}

func (c sweepContent) description() string {
	seeds := fmt.Sprintf("seed %d", c.Seed)
	if c.Seeds > 1 {
		seeds = fmt.Sprintf("seeds %d to %d", c.Seed, c.Seed+uint64(c.Seeds)-1)
	}
	return describe(c.name, &c.Workload, seeds)
}

// points returns every setting that ran, the baseline first.
func (c sweepContent) points() []sim.Point { return append([]sim.Point{c.Baseline}, c.Points...) }

func (c sweepContent) isRecommended(p sim.Point) bool {
	return p.Policy == c.Recommendation.Point.Policy
}

// text begins with the verdict and the settings, which take at most 15 lines.
func (c sweepContent) text() string {
	rec := c.Recommendation
	parts := []string{
		wrap(c.advice()...), rec.Options + "\n" + wrap(c.gatewaySummary(rec.Point)),
		wrapEach(c.remarks()), wrapEach(append([]string{c.description()}, logNotes(&c.Workload, c.options)...)),
	}
	for _, s := range informative(append([]section{c.settingsSection("The cache's settings", c.Offered())}, c.tableSections()...)) {
		parts = append(parts, s.Title+"\n"+s.Table.pointed().text()+"\n"+wrap(s.Text))
	}
	for _, s := range c.snippets() {
		parts = append(parts, wrap(s.Title+":")+"\n"+s.Code)
	}
	return paragraphs(parts...) + "\n"
}

func (c sweepContent) tableSections() []section {
	return []section{c.matchesSection(), c.ttlsSection(), c.boundsSection(), c.routesSection(), c.atRiskSection()}
}

// informative leaves out the sections whose tables say nothing.
func informative(all []section) []section {
	return slices.DeleteFunc(all, func(s section) bool { return s.Table == nil })
}

func (c sweepContent) mainFigure(width vg.Length) drawing {
	return heading(width, "Waits against origin load", c.description()+" "+c.figureMeaning()).above(c.tradeOffFigure(width))
}

func (c sweepContent) page() page {
	p := page{
		Title: "Cache tuning: " + printable(c.name), Finding: c.finding(), Recommended: new(c.settingsOf(c.Recommendation.Point)),
		Workload: c.description(), Notes: logNotes(&c.Workload, c.options), Slider: c.slider(), Rules: c.snippets(),
		Sections: slices.Concat(
			[]section{{Title: "Waits against origin load", Text: c.figureMeaning(), Figure: c.tradeOffFigure}},
			informative(c.tableSections()),
			[]section{loadTimesSection(&c.Workload)},
			informative([]section{c.settingsSection("Every setting", c.points())}),
		),
	}
	for _, s := range c.strategies() {
		p.Terms = append(p.Terms, term{string(s), meanings[s]})
	}
	return p
}

func (c sweepContent) settingsOf(p sim.Point) settings {
	return settings{Options: c.Options(p), Gateways: c.gatewaySummary(p)}
}

func (c sweepContent) strategies() (all []sim.Strategy) {
	for _, p := range c.points() {
		if !slices.Contains(all, p.Strategy) {
			all = append(all, p.Strategy)
		}
	}
	return all
}
