package report

import (
	"fmt"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/xfetch/xfetch/sim"
)

// loadRange is the extra load that the figure covers. Classic and the rivals can
// cost so much that they would squeeze the useful settings into a corner.
func (c sweepContent) loadRange() (from, to float64) {
	for _, p := range c.points() {
		from = min(from, p.ExtraLoad.Mean)
		if p.Strategy == sim.Adaptive || p.Strategy == sim.SWR || c.isRecommended(p) {
			to = max(to, p.ExtraLoad.Mean)
		}
	}
	widest := max(0.05, 1.3*to)
	for _, p := range c.Points {
		if p.ExtraLoad.Mean <= widest {
			to = max(to, p.ExtraLoad.Mean)
		}
	}
	return from, to + 0.05*(to-from)
}

// visibleGoal returns the limits of the goal that lie among the points. One beyond them would squeeze them together.
func (c sweepContent) visibleGoal() (visible sim.Goal) {
	goal := c.Recommendation.Goal
	if _, to := c.loadRange(); goal.MaxExtraLoad != nil && *goal.MaxExtraLoad <= to {
		visible.MaxExtraLoad = goal.MaxExtraLoad
	}
	if goal.MaxWaited != nil && *goal.MaxWaited < slices.Max(c.visibleWaits()) {
		visible.MaxWaited = goal.MaxWaited
	}
	return visible
}

func (c sweepContent) visibleWaits() (waits []float64) {
	_, to := c.loadRange()
	for _, p := range c.points() {
		if p.ExtraLoad.Mean <= to {
			waits = append(waits, p.Waited.Mean)
		}
	}
	return waits
}

func (c sweepContent) figureMeaning() string {
	text := "Lower and further left is better. The large orange ring is the recommendation."
	if c.visibleGoal() != (sim.Goal{}) {
		text += " A dashed line is a limit of the goal."
	}
	if slices.ContainsFunc(c.Points, func(p sim.Point) bool { return p.Stale > 0 }) {
		text += " The lower curve of adaptive also serves stale values."
	}
	if slices.ContainsFunc(c.Points, func(p sim.Point) bool { return margin(p.Waited)+margin(p.ExtraLoad) > 0 }) {
		text += " Whiskers, where they reach past a mark, are 95% confidence intervals."
	}
	if _, to := c.loadRange(); slices.ContainsFunc(c.Points, func(p sim.Point) bool { return p.ExtraLoad.Mean > to }) {
		text += " The costliest settings lie off to the right."
	}
	return text
}

// tradeOffFigure plots waits against extra load, with a curve for each strategy.
func (c sweepContent) tradeOffFigure(width vg.Length) drawing {
	best := c.Recommendation.Point
	marks := []mark{settingMark(best)} // first, so that it is sure of a label
	waits := c.visibleWaits()
	from, to := c.loadRange()
	for _, p := range c.points() {
		if !c.isRecommended(p) {
			marks = append(marks, settingMark(p))
		}
	}
	if limit := c.visibleGoal().MaxWaited; limit != nil {
		waits = append(waits, *limit)
	}
	p := newPlot("origin loads over singleflight's", "reads that waited")
	setLinear(&p.X, from, to, float64(width)/55, 0.001, func(x float64) string { return rounded(100*x, 3) + "%" })
	setFitting(&p.Y, waits, 7, 1e-8, func(y float64) string { return rounded(100*y, 4) + "%" })
	var curves [][]mark
	for _, points := range c.curves() {
		var curve []mark
		for _, p := range points {
			curve = append(curve, settingMark(p))
		}
		curves = append(curves, curve)
	}
	p.Add(painter(c.paintGoal), painter(c.paintCurves), scatter(marks, curves...), painter(func(canvas draw.Canvas, at func(x, y float64) vg.Point) {
		canvas.Canvas = thickLines{canvas.Canvas}
		canvas.DrawGlyphNoClip(draw.GlyphStyle{Color: looks[sim.Naive].color, Shape: draw.RingGlyph{}, Radius: 6.5}, at(best.ExtraLoad.Mean, best.Waited.Mean))
	}))
	return legend(width, c.strategies()).above(whole(width, p))
}

// curves groups the points that differ only in their setting.
func (c sweepContent) curves() (all [][]sim.Point) {
	for i, p := range c.Points {
		if i == 0 || p.Strategy != c.Points[i-1].Strategy || p.Stale != c.Points[i-1].Stale {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], p)
	}
	return all
}

func settingMark(p sim.Point) mark {
	m := mark{strategy: p.Strategy, x: p.ExtraLoad.Mean, y: p.Waited.Mean}
	switch {
	case p.Beta != 0:
		m.label = fmt.Sprintf("β=%g", p.Beta)
	case p.Idle != 0:
		m.label = fmt.Sprintf("idle %g", p.Idle)
	case p.Window != 0:
		m.label = "last " + percent(p.Window)
	}
	return m
}

func (c sweepContent) paintGoal(canvas draw.Canvas, at func(x, y float64) vg.Point) {
	goal, dashed := c.visibleGoal(), draw.LineStyle{Color: muted, Width: 0.75, Dashes: []vg.Length{4, 3}}
	if goal.MaxWaited != nil {
		y := at(0, *goal.MaxWaited).Y
		canvas.StrokeLine2(dashed, canvas.Min.X, y, canvas.Max.X, y)
	}
	if goal.MaxExtraLoad != nil {
		x := at(*goal.MaxExtraLoad, 0).X
		canvas.StrokeLine2(dashed, x, canvas.Min.Y, x, canvas.Max.Y)
	}
}

func (c sweepContent) paintCurves(canvas draw.Canvas, at func(x, y float64) vg.Point) {
	for _, points := range c.curves() {
		s := points[0].Strategy
		var curve []vg.Point
		var whiskers [][]vg.Point
		for _, p := range points {
			x, y := p.ExtraLoad, p.Waited
			curve = append(curve, at(x.Mean, y.Mean))
			whiskers = append(whiskers, []vg.Point{at(x.Low, y.Mean), at(x.High, y.Mean)}, []vg.Point{at(x.Mean, y.Low), at(x.Mean, y.High)})
		}
		canvas.StrokeLines(draw.LineStyle{Color: looks[s].color, Width: 1.25}, canvas.ClipLinesXY(curve)...)
		canvas.StrokeLines(draw.LineStyle{Color: tint(looks[s].color), Width: 0.5}, canvas.ClipLinesXY(whiskers...)...)
	}
}
