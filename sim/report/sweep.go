package report

import (
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"

	"github.com/xfetch/xfetch/sim"
)

// sweepContent is the report of a sweep.
type sweepContent struct {
	name string
	*sim.Tuning
}

const atRiskMeaning = "Pile-up is read rate times load time: the reads that arrive during one load."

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

// settingsTable puts a pointer before the recommended setting.
func (c sweepContent) settingsTable(pointer string) table {
	type pointColumn = column[sim.Point]
	margin := func(e sim.Estimate) float64 { return max(e.High-e.Mean, e.Mean-e.Low) }
	columns := []pointColumn{
		{"setting", func(p sim.Point) string {
			if c.isRecommended(p) {
				return pointer + p.Label()
			}
			return strings.Repeat(" ", len(pointer)) + p.Label()
		}},
		{"reads\nwaited", func(p sim.Point) string { return fixedPercent(p.Waited.Mean, 4) }},
		{"±", func(p sim.Point) string { return fixedPercent(margin(p.Waited), 4) }},
		{"extra\nloads", func(p sim.Point) string { return signedPercent(p.ExtraLoad.Mean) }},
		{"±", func(p sim.Point) string { return fixedPercent(margin(p.ExtraLoad), 1) }},
		{"peak per\n100 ms", func(p sim.Point) string { return rounded(p.PeakLoads.Mean, 1) }},
		{"early\nby", func(p sim.Point) string {
			if p.GapSeconds.Mean == 0 {
				return none
			}
			return seconds(p.GapSeconds.Mean)
		}},
	}
	if c.Seeds == 1 {
		columns = slices.DeleteFunc(columns, func(c pointColumn) bool { return c.head == "±" })
	}
	return tabulate(c.points(), c.isRecommended, columns...)
}

func (c sweepContent) settingsMeaning() string {
	if c.Seeds == 1 {
		return "Extra loads are over singleflight's. One seed gives no confidence interval."
	}
	return "Extra loads are over singleflight's; ± is the 95% confidence interval."
}

// atRiskTable shortens keys to a number of characters.
func (c sweepContent) atRiskTable(keyLength int) table {
	type keyColumn = column[sim.KeyRisk]
	return tabulate(c.AtRisk, nil,
		keyColumn{"key", func(k sim.KeyRisk) string { return shorten(printable(k.Key), keyLength) }},
		keyColumn{"reads/s", func(k sim.KeyRisk) string { return number(k.Rate) }},
		keyColumn{"load time", func(k sim.KeyRisk) string { return duration(k.LoadTime) }},
		keyColumn{"pile-up", func(k sim.KeyRisk) string { return number(k.Pileup) }},
	)
}

func (c sweepContent) text() string {
	const keyLength = 44 // leaves room for the figures
	return paragraphs(
		wrap(c.description()),
		wrap(logNotes(&c.Workload)...),
		c.settingsTable("> ").text()+"\n"+wrap(c.settingsMeaning()),
		"Keys most at risk\n"+c.atRiskTable(keyLength).text()+"\n"+wrap(atRiskMeaning),
		wrap(c.finding()...),
		c.Recommendation.Options,
	) + "\n"
}

func (c sweepContent) mainFigure(width vg.Length) drawing {
	return heading(width, "Waits against origin load", c.description()+" "+c.figureMeaning()).above(c.tradeOffFigure(width))
}

func (c sweepContent) page() page {
	const keyLength = 120
	p := page{
		Title: "Cache tuning: " + printable(c.name), Finding: c.finding(), Code: c.Recommendation.Options,
		Workload: c.description(), Notes: logNotes(&c.Workload),
		Sections: []section{
			{Title: "Waits against origin load", Text: c.figureMeaning(), Figure: c.tradeOffFigure},
			{Title: "Every setting", Text: c.settingsMeaning(), Table: new(c.settingsTable(""))},
			{Title: "Keys most at risk", Text: atRiskMeaning, Table: new(c.atRiskTable(keyLength)), LongNames: true},
		},
	}
	for _, s := range c.strategies() {
		p.Terms = append(p.Terms, term{string(s), meanings[s]})
	}
	return p
}

func (c sweepContent) strategies() (all []sim.Strategy) {
	for _, p := range c.points() {
		all = append(all, p.Strategy)
	}
	return slices.Compact(all)
}
