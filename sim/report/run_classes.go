package report

import (
	"fmt"
	"slices"

	"gonum.org/v1/plot/vg"

	"github.com/xfetch/xfetch/sim"
)

// aboutClasses reports whether the run is judged by how classes share an overloaded origin.
func (c runContent) aboutClasses() bool { return c.aboutOverload() && c.Workload.Classes > 1 }

// compared returns the baseline and the subject, or the subject alone.
func (c runContent) compared() []*sim.Result {
	return slices.Compact([]*sim.Result{c.baseline(), c.subject()})
}

// shareAnswered is 1 where no read arrived, since none failed.
func shareAnswered(reads, answered []int) float64 {
	return 1 - float64(sum(reads)-sum(answered))/float64(max(1, sum(reads)))
}

// answeredInBurst returns the share of a class's reads that were answered, of those that arrived during the burst.
func (c runContent) answeredInBurst(r *sim.Result, class sim.ClassResult) float64 {
	start, end := stretch(&c.Workload, c.Workload.Burst.From, c.Workload.Burst.To)
	from, to := start/r.Series.Step, (end+r.Series.Step-1)/r.Series.Step
	return shareAnswered(class.Reads[from:to], class.Answered[from:to])
}

func (c runContent) classesFinding() string {
	shares := func(r *sim.Result) (noisy, others string) {
		all := each(r.Classes, func(class sim.ClassResult) float64 { return c.answeredInBurst(r, class) })
		return percent(all[0]), percent(slices.Min(all[1:]))
	}
	s, base := c.subject(), c.baseline()
	noisy, others := shares(s)
	text := fmt.Sprintf("During the burst, %s answered %s or more of each quiet class's reads, and %s of the noisy one's", s.Strategy, others, noisy)
	if noisy, others = shares(base); s != base {
		text += fmt.Sprintf(", against %s and %s with %s", others, noisy, base.Strategy)
	}
	return text + "."
}

const classesTableTitle = "Reads answered, of those that arrived during the burst"

func (c runContent) classesTable() table {
	var columns []resultColumn
	for i, class := range c.subject().Classes {
		columns = append(columns, resultColumn{class.Name, func(r sim.Result) string { return percent(c.answeredInBurst(&r, r.Classes[i])) }})
	}
	return c.table(columns...)
}

// classesChart shows shares, since on a scale of reads the noisy class would flatten the others.
func (c runContent) classesChart() string {
	var all []textSeries
	for _, r := range c.compared() {
		for _, class := range r.Classes {
			shares := make([]int, chartColumns)
			for i := range shares {
				shares[i] = int(100 * shareAnswered(part(class.Reads, i, chartColumns), part(class.Answered, i, chartColumns)))
			}
			all = append(all, textSeries{string(r.Strategy), class.Name, shares})
		}
	}
	return textChart("Reads answered, in percent", timeAxisOf(&c.Workload), 100, 2, all)
}

// classesFigure has a panel for each class and compared result. Those of a class share a scale.
func (c runContent) classesFigure(width vg.Length) drawing {
	compared, classes := c.compared(), len(c.subject().Classes)
	perRow := min(across(width), len(compared))
	var all []panel
	for i := range classes {
		for _, r := range compared {
			class, step := r.Classes[i], r.Series.Step
			reads := ratesIn(class.Reads, step, answerBars)
			last := len(all) >= classes*len(compared)-perRow
			p := c.answersPlot(width/vg.Length(perRow), last, slices.Max(reads), c.rateBars(tint(grey), reads), c.rateBars(looks[r.Strategy].color, ratesIn(class.Answered, step, answerBars)))
			all = append(all, panel{p, class.Name + ", " + string(r.Strategy), percent(c.answeredInBurst(r, class)) + " in the burst"})
		}
	}
	return labelled(width, "answered reads per second", func(width vg.Length) drawing { return panels(width, 80, perRow, all) })
}

const classesMeaning = "Colour is the reads that got a value in time, and grey those that did not. Each class has its own scale."

func (c runContent) classesSection() section {
	return section{
		Title: "Answered reads of each class", Figure: c.classesFigure, Table: new(c.classesTable()),
		Text: classesMeaning + " The table has the share that was answered, of those that arrived during the burst.",
	}
}
