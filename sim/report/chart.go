package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/xfetch/xfetch/sim"
)

const (
	chartRows    = 3 // for each strategy
	chartMargin  = 15
	chartColumns = columns - chartMargin - 1
)

var eighths = []rune(" ▁▂▃▄▅▆▇█")

// loadsChart draws origin loads over time.
func loadsChart(w *sim.Workload, results []sim.Result) string {
	scale := loadScaleOf(w, results)
	highest := int(math.Ceil(scale.highest(results, chartColumns)))
	if highest == 0 {
		return ""
	}
	if !scale.quiet {
		highest = max(highest, chartRows*8) // a handful of loads must not look like a wall
	}
	return textChart("Origin loads per "+scale.perName, timeAxisOf(w), highest, chartRows, each(results, func(r sim.Result) textSeries {
		heights := each(scale.heights(r, chartColumns), func(height float64) int { return int(math.Ceil(height)) })
		return textSeries{string(r.Strategy), shorten(scale.remark(r), chartMargin-1), heights}
	}))
}

// textSeries is a height for each column of a chart, under a name and a remark.
type textSeries struct {
	name, remark string
	heights      []int
}

// textChart draws each series in two or more rows of block characters, all on one scale.
func textChart(title string, axis timeAxis, highest, rows int, all []textSeries) string {
	lines := []string{fmt.Sprintf("%s (full height: %s)", title, count(highest))}
	for _, series := range all {
		for row, label := range append(make([]string, rows-2), series.name, series.remark) {
			bars := make([]rune, len(series.heights))
			for i, peak := range series.heights {
				// Rounding up keeps a single load visible.
				height := int(math.Ceil(float64(peak) / float64(highest) * float64(rows) * 8))
				bars[i] = eighths[min(8, max(0, height-8*(rows-1-row)))]
			}
			edge := "│"
			if row == rows-1 {
				edge = "┤"
			}
			lines = append(lines, strings.TrimRight(fmt.Sprintf("%-*s%s%s", chartMargin-1, label, edge, string(bars)), " "))
		}
	}
	return strings.Join(append(lines, textAxis(axis)...), "\n")
}

func textAxis(axis timeAxis) []string {
	rule, labels := []rune(strings.Repeat("─", chartColumns)), ""
	if !axis.start.IsZero() {
		labels = shorten(axis.zone(), chartMargin-len(time.TimeOnly)/2-1) // a tick's label may reach into the margin
	}
	for _, tick := range axis.marks(7, " "+axis.symbol) {
		at := min(chartColumns-1, int(tick.Value/axis.of(axis.span)*chartColumns))
		label := tick.Label
		rule[at] = '┬'
		labels += fmt.Sprintf("%*s", min(columns, chartMargin+at+(len(label)+1)/2)-len([]rune(labels)), label)
	}
	return []string{strings.Repeat(" ", chartMargin-1) + "└" + string(rule), labels}
}

func highestPeak(results []sim.Result) (highest int) {
	for _, r := range results {
		highest = max(highest, r.PeakLoads)
	}
	return highest
}

// peaksIn divides a span into n equal parts, and returns the peak of each.
// Taking the largest, and not the mean, keeps a spike at its true height.
func peaksIn(s sim.Series, span time.Duration, n int) []int {
	peaks := make([]int, n)
	stepsEach := float64(span) / float64(s.Step) / float64(n)
	for i := range peaks {
		from := min(int(float64(i)*stepsEach), len(s.Peaks)-1)
		to := max(from+1, int(float64(i+1)*stepsEach))
		if i == n-1 || to > len(s.Peaks) {
			to = len(s.Peaks)
		}
		peaks[i] = slices.Max(s.Peaks[from:to])
	}
	return peaks
}

// part returns the ith of n equal parts of a series. It has at least one count.
func part(counts []int, i, n int) []int {
	from := i * len(counts) / n
	return counts[from:max(from+1, (i+1)*len(counts)/n)]
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func mean(counts []int) float64 { return float64(sum(counts)) / float64(len(counts)) }
