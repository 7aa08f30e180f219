package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/plot/vg"

	"github.com/xfetch/xfetch/sim"
)

// runContent is the report of a simulation.
type runContent struct {
	name    string
	options Options
	*sim.Report
}

var meanings = map[sim.Strategy]string{
	sim.Naive:        "every reader that misses loads for itself",
	sim.Singleflight: "the readers of a key share one load",
	sim.Jitter:       "singleflight, with each TTL shortened at random",
	sim.SWR:          "singleflight that serves the expired value while it loads",
	sim.RefreshAhead: "singleflight that refreshes in a fixed window before expiry",
	sim.KeepWarm:     "singleflight that refreshes on a timer, until a key has been idle for a while",
	sim.XFetchPaper:  "XFetch as published: no shared loads, and the reader waits",
	sim.Classic:      "XFetch with shared loads, in the background",
	sim.Adaptive:     "classic, where a read books the refresh of a key that is worth it (the default)",
}

func (c runContent) description() string {
	settings := fmt.Sprintf("seed %d", c.Seed)
	if i := slices.IndexFunc(c.Results, func(r sim.Result) bool { return r.Beta != 0 }); i >= 0 {
		settings += fmt.Sprintf(", with β=%g", c.Results[i].Beta)
	}
	return describe(c.name, &c.Workload, settings)
}

// featured returns the few results that tell the story, from no protection to the default.
func (c runContent) featured() []sim.Result {
	story := []sim.Strategy{sim.Naive, sim.Singleflight, sim.Classic, sim.Adaptive}
	if len(c.Results) <= len(story) {
		return c.Results
	}
	return c.where(func(r sim.Result) bool { return slices.Contains(story, r.Strategy) })
}

func (c runContent) where(keep func(sim.Result) bool) []sim.Result {
	return slices.DeleteFunc(slices.Clone(c.Results), func(r sim.Result) bool { return !keep(r) })
}

type resultColumn = column[sim.Result]

var (
	strategyColumn = resultColumn{"strategy", func(r sim.Result) string { return string(r.Strategy) }}
	waitedColumn   = resultColumn{"reads\nwaited", func(r sim.Result) string { return count(r.Waited) }}
	staleColumn    = resultColumn{"stale", func(r sim.Result) string { return count(r.Stale) }}
	errorsColumn   = resultColumn{"errors", func(r sim.Result) string { return count(r.Errors) }}
	loadsColumn    = resultColumn{"origin\nloads", func(r sim.Result) string { return count(r.Loads) }}
	peakColumn     = resultColumn{"peak per\n100 ms", func(r sim.Result) string { return count(r.PeakLoads) }}

	p50Column  = waitColumn("p50", func(p sim.Percentiles) time.Duration { return p.P50 })
	p90Column  = waitColumn("p90", func(p sim.Percentiles) time.Duration { return p.P90 })
	p99Column  = waitColumn("p99", func(p sim.Percentiles) time.Duration { return p.P99 })
	p999Column = waitColumn("p99.9", func(p sim.Percentiles) time.Duration { return p.P999 })

	stampedeColumn = resultColumn{"mean\nstampede", func(r sim.Result) string { return ifAny(r.Stampedes.Count, number(r.Stampedes.Mean)) }}
	gapColumn      = resultColumn{"early\nby", func(r sim.Result) string { return ifAny(r.Gaps.Count, briefDuration(r.Gaps.Mean)) }}
)

func waitColumn(name string, pick func(sim.Percentiles) time.Duration) resultColumn {
	return resultColumn{"wait\n" + name, func(r sim.Result) string { return ifAny(r.Waited, briefDuration(pick(r.Wait))) }}
}

func ifAny(samples int64, figure string) string {
	return ifTrue(samples > 0, figure)
}

func ifTrue(known bool, figure string) string {
	if !known {
		return none
	}
	return figure
}

func (c runContent) table(columns ...resultColumn) table {
	isSubject := func(r sim.Result) bool { return r.Strategy == c.subject().Strategy }
	return tabulate(c.Results, isSubject, append([]resultColumn{strategyColumn}, columns...)...)
}

func (c runContent) readersTable() table {
	share := resultColumn{"share of\nreads", func(r sim.Result) string { return percent(r.WaitedShare()) }}
	return c.table(waitedColumn, share, p50Column, p90Column, p99Column, p999Column, staleColumn, errorsColumn)
}

func (c runContent) originTable() table {
	largest := resultColumn{"largest\nstampede", func(r sim.Result) string { return ifAny(r.Stampedes.Count, count(r.Stampedes.Max)) }}
	refreshes := resultColumn{"early\nrefreshes", func(r sim.Result) string { return count(r.Gaps.Count) }}
	return c.table(loadsColumn, peakColumn, stampedeColumn, largest, refreshes, gapColumn)
}

func (c runContent) text() string {
	tables := c.table(waitedColumn, p50Column, p999Column, staleColumn, loadsColumn,
		resultColumn{"peak\nloads", peakColumn.cell}, stampedeColumn, gapColumn).text()
	if failed := c.where(func(r sim.Result) bool { return r.Errors > 0 }); len(failed) > 0 || !isOneBlock(tables) {
		tables = paragraphs(c.table(waitedColumn, p50Column, p99Column, p999Column, staleColumn, errorsColumn).text(), c.originTable().text())
	}
	if c.aboutOverload() {
		tables = paragraphs(c.answersTable().text()+"\n"+wrap(answersMeaning), c.originTable().text())
	}
	if c.aboutClasses() {
		tables = paragraphs(classesTableTitle+"\n"+c.classesTable().text(), tables)
	}
	return paragraphs(
		wrap(c.description()),
		wrapEach(logNotes(&c.Workload, c.options)),
		tables,
		wrap(c.assumedWaits()),
		c.textChart(),
		wrap(c.finding()...),
	) + "\n"
}

func (c runContent) assumedWaits() string {
	if loadTimesAssumed(&c.Workload) {
		return "The lengths of the waits follow from assumed load times."
	}
	return ""
}

func (c runContent) textChart() string {
	if c.aboutClasses() {
		return c.classesChart()
	}
	if c.aboutOverload() {
		return c.answersChart()
	}
	return loadsChart(&c.Workload, c.featured())
}

func (c runContent) mainFigure(width vg.Length) drawing {
	if c.aboutClasses() {
		return heading(width, "Answered reads of each class", c.description()+" "+classesMeaning).above(c.classesFigure(width))
	}
	if c.aboutOverload() {
		return heading(width, "Answered reads over time", c.description()).above(c.answersFigure(width))
	}
	return heading(width, "Origin loads over time", c.description()).above(loadsFigure(width, &c.Workload, c.featured(), c.featured()))
}

// causeOfSpikes explains the loads over time, where the workload has a cause for their shape.
func (c runContent) causeOfSpikes() string {
	var causes []string
	w := &c.Workload
	if w.Burst.To > w.Burst.From {
		causes = append(causes, "The burst brings new keys, each of which needs a load.")
	}
	if w.Preload {
		causes = append(causes, "Keys that expire together make a spike, which sinks from one cycle to the next if they drift apart.")
	}
	return strings.Join(causes, " ")
}

func (c runContent) page() page {
	p := page{Title: "Cache simulation: " + printable(c.name), Finding: c.finding(), Workload: c.description(), Notes: logNotes(&c.Workload, c.options)}
	p.Sections = []section{{
		Title:  "Origin loads over time",
		Text:   loadScaleOf(&c.Workload, c.featured()).meaning(),
		Figure: func(width vg.Length) drawing { return loadsFigure(width, &c.Workload, c.featured(), c.featured()) },
	}, {
		Title:  "Every strategy, each on its own scale",
		Text:   c.causeOfSpikes(),
		Figure: func(width vg.Length) drawing { return loadsFigure(width, &c.Workload, c.Results, nil) },
	}, {
		Title:  "Waits against origin load",
		Text:   "Lower means fewer readers held up, and further left a cheaper origin. Stale answers and errors are in the table below.",
		Figure: c.tradeOffFigure,
	}, loadTimesSection(&c.Workload), c.gapsSection(), c.stampedesSection(), {
		Title: "What readers saw",
		Text:  fmt.Sprintf("Each strategy got the same %s. The percentiles are of the reads that waited. %s", counted(c.subject().Requests, "read"), c.assumedWaits()),
		Table: new(c.readersTable()),
	}, {
		Title: "What the origin saw",
		Text:  "“Early by” is the mean time from the start of an early refresh to the expiry.",
		Table: new(c.originTable()),
	}}
	if c.aboutOverload() {
		p.Sections = slices.Insert(p.Sections, 0, c.answersSection())
	}
	if c.aboutClasses() {
		p.Sections = slices.Insert(p.Sections, 0, c.classesSection())
	}
	for _, r := range c.Results {
		p.Terms = append(p.Terms, term{r.Label(), meanings[r.Strategy]})
	}
	return p
}
