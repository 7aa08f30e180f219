package report

import (
	"slices"
	"time"

	"github.com/xfetch/xfetch/sim"
)

// loadScale is how origin loads over time are drawn. A bar shows its busiest 100 ms,
// so that a spike keeps its height. A quiet log has no spikes, and would be a wall
// one load high, so there a bar shows its mean rate.
type loadScale struct {
	span    time.Duration
	quiet   bool
	per     time.Duration
	perName string
}

func loadScaleOf(w *sim.Workload, results []sim.Result) loadScale {
	const leastSpike, leastSpan = 20, 5 * time.Minute
	s := loadScale{span: w.Duration, per: sim.PeakWindow, perName: "100 ms"}
	if s.quiet = w.Log != nil && w.Duration >= leastSpan && highestPeak(results) < leastSpike; s.quiet {
		s.per, s.perName = time.Minute, "minute"
		if float64(results[0].Loads) < w.Duration.Minutes() {
			s.per, s.perName = time.Hour, "hour"
		}
	}
	return s
}

// heights divides a run into at most n bars.
func (s loadScale) heights(r sim.Result, n int) (heights []float64) {
	if !s.quiet {
		for _, peak := range peaksIn(r.Series, s.span, n) {
			heights = append(heights, float64(peak))
		}
		return heights
	}
	for i := range n {
		heights = append(heights, mean(part(r.Series.Loads, i, n))*float64(s.per)/float64(r.Series.Step))
	}
	return heights
}

func (s loadScale) highest(results []sim.Result, n int) (highest float64) {
	for _, r := range results {
		highest = max(highest, slices.Max(s.heights(r, n)))
	}
	return highest
}

func (s loadScale) meaning() string {
	if s.quiet {
		return "The mean rate of loads in each bar, on one scale. No 100 ms had enough loads to be a spike."
	}
	return "The loads that began in each 100 ms, on one scale. Where a bar covers more time, it shows the busiest 100 ms."
}

func (s loadScale) remark(r sim.Result) string {
	if s.quiet {
		return counted(r.Loads, "load")
	}
	return "peak " + count(r.PeakLoads)
}
