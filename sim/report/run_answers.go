package report

import (
	"fmt"
	"image/color"
	"math"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"github.com/xfetch/xfetch/sim"
)

// aboutOverload reports whether the run is judged by the reads that were answered. That
// takes a burst, and callers who give up.
func (c runContent) aboutOverload() bool {
	return c.Workload.Deadline > 0 && c.Workload.Burst.To > c.Workload.Burst.From
}

func answered(r *sim.Result) int64 { return r.Requests - r.Errors }

func answeredShare(r *sim.Result) string {
	return percent(float64(answered(r)) / float64(max(1, r.Requests)))
}

// ratesIn divides the counts of a series into n equal parts, and returns each as a rate per second.
func ratesIn(counts []int, step time.Duration, n int) []int {
	rates := make([]int, n)
	for i := range rates {
		rates[i] = int(math.Ceil(mean(part(counts, i, n)) / step.Seconds()))
	}
	return rates
}

// highestRate is of the reads that any strategy answered, so that a large burst does not flatten them.
func (c runContent) highestRate(parts int) int {
	highest := 1
	for _, r := range c.Results {
		highest = max(highest, slices.Max(ratesIn(r.Series.Answered, r.Series.Step, parts)))
	}
	return highest
}

func (c runContent) answersChart() string {
	return textChart("Answered reads per second", timeAxisOf(&c.Workload), c.highestRate(chartColumns), chartRows, each(c.featured(), func(r sim.Result) textSeries {
		return textSeries{string(r.Strategy), answeredShare(&r) + " in all", ratesIn(r.Series.Answered, r.Series.Step, chartColumns)}
	}))
}

const answerBars = 60

// answersFigure plots the reads that got a value in time, in a panel for each result.
func (c runContent) answersFigure(width vg.Length) drawing {
	perRow, highest := min(across(width), len(c.Results)), c.highestRate(answerBars)
	var all []panel
	for i, r := range c.Results {
		rates := ratesIn(r.Series.Answered, r.Series.Step, answerBars)
		p := c.answersPlot(width/vg.Length(perRow), i >= len(c.Results)-perRow, highest, c.rateBars(looks[r.Strategy].color, rates))
		all = append(all, panel{p, string(r.Strategy), answeredShare(&r) + " answered"})
	}
	return labelled(width, "answered reads per second", func(width vg.Length) drawing { return panels(width, 80, perRow, all) })
}

// answersPlot puts bars over the counted time, on which it marks the burst. The last row names its axis.
func (c runContent) answersPlot(width vg.Length, lastRow bool, highest int, bars ...plot.Plotter) *plot.Plot {
	w, p := &c.Workload, newPlot("", "")
	unit := unitFor(w.Duration)
	if lastRow {
		p.X.Label.Text = fmt.Sprintf("time of the read (%s)", unit.symbol)
	}
	p.Add(shade(unit, w, w.Burst.From, w.Burst.To, "burst"))
	p.Add(bars...)
	p.X.Min, p.X.Max, p.X.Tick.Marker = 0, unit.of(w.Duration), unit.ticks(w.Duration, min(8, float64(width)/50))
	setLinear(&p.Y, 0, 1.2*float64(highest), 3.5, 1, number)
	return p
}

func (c runContent) rateBars(fill color.Color, rates []int) painter {
	span := unitFor(c.Workload.Duration).of(c.Workload.Duration)
	return bars(fill, 0, span/float64(len(rates)), each(rates, func(rate int) float64 { return float64(rate) }))
}

const answersMeaning = "A read gives up when its deadline passes. It is shed when the cache's scheduler, which only classic and adaptive have, " +
	"refuses it to spare the origin."

func (c runContent) answersTable() table {
	column := func(title string, n func(r *sim.Result) int64) resultColumn {
		return resultColumn{title, func(r sim.Result) string { return count(n(&r)) }}
	}
	return c.table(
		column("reads\nanswered", answered), staleColumn,
		column("gave\nup", func(r *sim.Result) int64 { return r.GaveUp }),
		column("shed", func(r *sim.Result) int64 { return r.Shed }),
		column("other\nerrors", func(r *sim.Result) int64 { return r.Errors - r.GaveUp - r.Shed }),
		column("most calls\nat once", func(r *sim.Result) int64 { return int64(r.PeakCalls) }),
	)
}

func (c runContent) answersSection() section {
	return section{
		Title:  "Answered reads over time",
		Text:   "The reads that got a value before their deadline, hits included. " + answersMeaning,
		Figure: c.answersFigure,
		Table:  new(c.answersTable()),
	}
}

// recovery says when reads stopped failing after the burst.
func (c runContent) recovery(r *sim.Result) string {
	w, s := &c.Workload, &r.Series
	_, end := stretch(w, w.Burst.From, w.Burst.To)
	last := len(s.Reads) - 1
	for last >= 0 && s.Answered[last] == s.Reads[last] {
		last--
	}
	switch at := time.Duration(last+1) * s.Step; {
	case at <= end:
		return "no read failed after the burst"
	case at+time.Second > w.Duration:
		return "reads were still failing at the end of the run"
	default:
		return fmt.Sprintf("the last read failed %s after the burst", briefDuration(at-end))
	}
}

func (c runContent) answersFinding() []string {
	describe := func(r *sim.Result) string {
		return fmt.Sprintf("With %s, %s of %s were answered in time, the origin had at most %s at once, and %s.",
			r.Strategy, count(answered(r)), counted(r.Requests, "read"), counted(r.PeakCalls, "call"), c.recovery(r))
	}
	s, base := c.subject(), c.baseline()
	sentences := []string{describe(s)}
	if c.aboutClasses() {
		sentences = slices.Insert(sentences, 0, c.classesFinding())
	}
	if s != base {
		sentences = append(sentences, describe(base))
	}
	var better []string
	for _, r := range c.where(func(r sim.Result) bool { return clearlyFewer(answered(s), answered(&r)) }) {
		better = append(better, fmt.Sprintf("%s (%s, of which %s stale)", r.Strategy, count(answered(&r)), countOrNone(r.Stale)))
	}
	if len(better) > 0 {
		sentences = append(sentences, fmt.Sprintf("More were answered with %s.", list(better)))
	}
	return sentences
}
