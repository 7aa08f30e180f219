package report

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/xfetch/xfetch/sim"
)

// histograms is the figure with one panel for each result, or nil for no results.
func histograms(yLabel string, results []sim.Result, one func(sim.Result) panel) func(vg.Length) drawing {
	if len(results) == 0 {
		return nil
	}
	return func(width vg.Length) drawing {
		var all []panel
		for _, r := range results {
			all = append(all, one(r))
		}
		perRow := across(width)
		return labelled(width, yLabel, func(width vg.Length) drawing { return panels(width, 120, perRow, all) })
	}
}

func (c runContent) gapsSection() section {
	refreshing := c.where(func(r sim.Result) bool { return len(r.Gaps.Shares) > 0 })
	s := section{Title: "How early refreshes start", Figure: histograms("share of early refreshes", refreshing, gapsPanel)}
	switch {
	case len(refreshing) == 0:
		s.Text = "No value was refreshed before its expiry."
	case slices.ContainsFunc(refreshing, func(r sim.Result) bool { return r.Gaps.Theory != nil }):
		s.Text = "Bars are what happened, and a line is what theory predicts for an origin that neither queues nor fails. A refresh that starts less than a load time before expiry ends too late."
	default:
		s.Text = "A refresh that starts less than a load time before expiry ends too late. Theory has no curve for this run."
	}
	return s
}

func gapsPanel(r sim.Result) panel {
	gaps := r.Gaps
	span := gaps.BinWidth * time.Duration(len(gaps.Shares))
	unit := unitFor(span)
	binWidth := unit.of(gaps.BinWidth)
	p := newPlot(fmt.Sprintf("time before expiry (%s)", unit.symbol), "")
	p.Add(bars(tint(looks[r.Strategy].color), 0, binWidth, gaps.Shares), painter(func(c draw.Canvas, at func(x, y float64) vg.Point) {
		var curve []vg.Point
		for i, share := range gaps.Theory {
			curve = append(curve, at((float64(i)+0.5)*binWidth, share))
		}
		c.StrokeLines(draw.LineStyle{Color: ink, Width: 1.25}, curve)
	}))
	p.X.Min, p.X.Max, p.X.Tick.Marker = 0, unit.of(span), unit.ticks(span, 5)
	setLinear(&p.Y, 0, 1.08*slices.Max(slices.Concat(gaps.Shares, gaps.Theory)), 4, 0.01, percent)
	return panel{p, string(r.Strategy), fmt.Sprintf("mean %s, n = %s", duration(gaps.Mean), count(gaps.Count))}
}

func (c runContent) stampedesSection() section {
	s := section{
		Title:  "Stampede sizes",
		Text:   "A stampede is a load, with every other load of its key that starts before it ends.",
		Figure: histograms("share of stampedes", c.where(func(r sim.Result) bool { return r.Stampedes.Max > 1 }), stampedesPanel),
	}
	var single []string
	for _, r := range c.where(func(r sim.Result) bool { return r.Stampedes.Max == 1 }) {
		single = append(single, string(r.Strategy))
	}
	if len(single) > 0 {
		s.Text += fmt.Sprintf(" With %s its size was always 1.", list(single))
	}
	return s
}

func stampedesPanel(r sim.Result) panel {
	const maxBins = 40
	stampedes := r.Stampedes
	p := newPlot("size (loads)", "")
	var shares []float64
	if stampedes.Max > maxBins && float64(stampedes.Max) > 4*stampedes.Mean {
		// Equal bins would put all but a long tail into the first.
		shares = binned(stampedes, func(size int) int { return bits.Len(uint(size)) - 1 })
		p.Add(bars(tint(looks[r.Strategy].color), 0, 1, shares))
		p.X.Label.Text += ", log scale"
		setLinear(&p.X, 0, float64(len(shares)), 6, 1, func(x float64) string { return number(math.Exp2(x)) })
	} else {
		binWidth := (stampedes.Max + maxBins - 1) / maxBins
		shares = binned(stampedes, func(size int) int { return (size - 1) / binWidth })
		p.Add(bars(tint(looks[r.Strategy].color), 0.5, float64(binWidth), shares))
		setLinear(&p.X, 0.5, float64(len(shares)*binWidth)+0.5, 5, 1, number)
	}
	setLinear(&p.Y, 0, min(1, 1.08*slices.Max(shares)), 4, 0.01, percent)
	return panel{p, string(r.Strategy), fmt.Sprintf("mean %s, largest %s", number(stampedes.Mean), count(stampedes.Max))}
}

func binned(stampedes sim.Stampedes, binOf func(size int) int) []float64 {
	shares := make([]float64, binOf(stampedes.Max)+1)
	for _, s := range stampedes.Sizes {
		shares[binOf(s.Size)] += float64(s.Count) / float64(stampedes.Count)
	}
	return shares
}
