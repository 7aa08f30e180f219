package report

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"

	"github.com/xfetch/xfetch/sim"
)

// slider is the part of a page that shows one run at a time. Every run is drawn
// beforehand, and a script only chooses which is seen.
type slider struct {
	Runs   []sliderRun
	Chosen int // the run that is seen first, and without the script
}

type sliderRun struct {
	Beta, Title, Summary string
	Settings             settings
	Figures              []section
}

// Last is the slider's highest position.
func (s slider) Last() int { return len(s.Runs) - 1 }

// Stops returns a label for each position, of which at most the given number are not empty.
func (s slider) Stops(most int) []string {
	labels, stride := make([]string, len(s.Runs)), (len(s.Runs)+most-1)/most
	for i := s.Chosen % stride; i < len(labels); i += stride {
		labels[i] = s.Runs[i].Beta
	}
	return labels
}

// slider covers the values of β that were run like the recommendation. It is nil if there were none.
func (c sweepContent) slider() *slider {
	best, strategy := c.Recommendation.Point, sim.Adaptive
	if best.Strategy == sim.Classic {
		strategy = sim.Classic
	}
	curve := c.StaleCurve(strategy, best.Stale)
	if len(curve) == 0 {
		return nil
	}
	var results []sim.Result
	for _, p := range curve {
		results = append(results, *p.First)
	}
	s := &slider{Chosen: slices.IndexFunc(curve, c.isRecommended)}
	if s.Chosen < 0 {
		s.Chosen = max(0, slices.IndexFunc(curve, func(p sim.Point) bool { return p.Beta == 1 }))
	}
	for i, p := range curve {
		run := sliderRun{Beta: fmt.Sprintf("%g", p.Beta), Title: p.Label(), Summary: c.outcome(p), Settings: c.settingsOf(p)}
		if c.isRecommended(p) {
			run.Title += " (recommended)"
		}
		run.Figures = []section{{
			Title:  "Origin loads over time",
			Figure: func(width vg.Length) drawing { return loadsFigure(width, &c.Workload, results[i:i+1], results) },
		}, refreshTimesSection(&results[i], results)}
		s.Runs = append(s.Runs, run)
	}
	return s
}

// refreshTimesSection plots one run's early refreshes, on axes that suit all runs.
func refreshTimesSection(r *sim.Result, all []sim.Result) section {
	s := section{Title: "When refreshes start"}
	if r.Gaps.Count == 0 {
		s.Text = "No value was refreshed before its expiry."
		return s
	}
	var bins logBins
	for _, other := range all {
		bins = bins.covering(other.Gaps.Samples)
	}
	highest := 0.0
	for _, other := range all {
		highest = math.Max(highest, slices.Max(bins.shares(other.Gaps.Samples)))
	}
	remark := fmt.Sprintf("%s; %s too late", count(r.Gaps.Count), percent(float64(r.Gaps.Late)/float64(r.Gaps.Count)))
	s.Figure = func(width vg.Length) drawing {
		p := bins.plot(width, "time before expiry", bins.shares(r.Gaps.Samples), highest, tint(looks[r.Strategy].color))
		return onePanel(width, "share of early refreshes", panel{p, "early refreshes", remark})
	}
	return s
}
