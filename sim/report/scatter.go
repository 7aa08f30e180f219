package report

import (
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/xfetch/xfetch/sim"
)

// mark is a point of a scatter plot.
type mark struct {
	strategy sim.Strategy
	label    string
	x, y     float64
}

// tradeOffFigure plots each strategy's waits against its origin loads.
func (c runContent) tradeOffFigure(width vg.Length) drawing {
	var marks []mark
	var loads, waits []float64
	for _, r := range c.Results {
		marks = append(marks, mark{r.Strategy, string(r.Strategy), float64(r.Loads), float64(r.Waited)})
		loads, waits = append(loads, float64(r.Loads)), append(waits, float64(r.Waited))
	}
	p := newPlot("origin loads", "reads that waited")
	setFitting(&p.X, loads, float64(width)/80, 1, number)
	if _, linear := p.X.Scale.(plot.LinearScale); linear {
		// Loads differ by a few percent, which an axis from zero would hide.
		margin := max(1, (slices.Max(loads)-slices.Min(loads))/10)
		setLinear(&p.X, max(0, slices.Min(loads)-margin), slices.Max(loads)+margin, float64(width)/65, 1, number)
	}
	setFitting(&p.Y, waits, 7, 1, number)
	slices.Reverse(marks) // the default strategy gets the first pick of places for its label
	p.Add(scatter(marks))
	return legend(width, c.strategies()).above(whole(width, p))
}

func (c runContent) strategies() (all []sim.Strategy) {
	for _, r := range c.Results {
		all = append(all, r.Strategy)
	}
	return all
}

// whole gives one plot the full width.
func whole(width vg.Length, p *plot.Plot) drawing {
	p.X.Padding, p.Y.Padding = 8, 8 // a mark at zero stays clear of the axis
	return drawing{width, 300, func(c draw.Canvas) { p.Draw(draw.Crop(c, 0, -8, 4, -8)) }}
}

// scatter paints marks, and labels those that have room beside them, in order.
func scatter(marks []mark) painter {
	return func(c draw.Canvas, at func(x, y float64) vg.Point) {
		const reach = 5
		style := lettering(textSize-1, ink)
		visible := slices.DeleteFunc(slices.Clone(marks), func(m mark) bool { return !c.ContainsX(at(m.x, m.y).X) })
		var taken []vg.Rectangle
		for _, m := range visible {
			centre, corner := at(m.x, m.y), vg.Point{X: reach - 1, Y: reach - 1}
			drawMark(c, m.strategy, centre)
			taken = append(taken, vg.Rectangle{Min: centre.Sub(corner), Max: centre.Add(corner)})
		}
		for _, m := range visible {
			size := vg.Point{X: style.Width(m.label), Y: textSize}
			right, left, above, below := vg.Length(reach+2), -size.X-reach-2, vg.Length(reach), -size.Y-reach
			for _, offset := range []vg.Point{
				{X: right, Y: -size.Y / 2}, {X: right - 2, Y: above - 2}, {X: left, Y: -size.Y / 2},
				{X: -size.X / 2, Y: above}, {X: -size.X / 2, Y: below}, {X: right - 2, Y: below + 2}, {X: left + 2, Y: above - 2},
			} {
				corner := at(m.x, m.y).Add(offset)
				box := vg.Rectangle{Min: corner, Max: corner.Add(size)}
				inside := box.Min.X >= c.Min.X-reach && box.Max.X <= c.Max.X+reach && box.Min.Y >= c.Min.Y-reach
				if inside && !slices.ContainsFunc(taken, func(other vg.Rectangle) bool { return overlap(box, other) }) {
					c.FillText(style, corner, m.label)
					taken = append(taken, box)
					break
				}
			}
		}
	}
}

func overlap(a, b vg.Rectangle) bool {
	return a.Min.X < b.Max.X && b.Min.X < a.Max.X && a.Min.Y < b.Max.Y && b.Min.Y < a.Max.Y
}

// legend names the marks, in as many lines as it takes.
func legend(width vg.Length, strategies []sim.Strategy) drawing {
	const markWidth, gap = 12, 12
	style := lettering(textSize, ink)
	var places []vg.Point // from the top left
	next := vg.Point{Y: -lineHeight}
	for _, s := range strategies {
		length := markWidth + style.Width(string(s))
		if next.X+length > width {
			next = vg.Point{Y: next.Y - lineHeight}
		}
		places = append(places, next)
		next.X += length + gap
	}
	return drawing{width, 6 - next.Y, func(c draw.Canvas) {
		for i, s := range strategies {
			corner := vg.Point{X: c.Min.X, Y: c.Max.Y}.Add(places[i])
			drawMark(c, s, corner.Add(vg.Point{X: 5, Y: textSize/2 + 1}))
			c.FillText(style, corner.Add(vg.Point{X: markWidth}), string(s))
		}
	}}
}

// drawMark widens the hairlines that open shapes are drawn with.
func drawMark(c draw.Canvas, s sim.Strategy, centre vg.Point) {
	c.Canvas = thickLines{c.Canvas}
	c.DrawGlyphNoClip(looks[s].glyph(), centre)
}

type thickLines struct{ vg.Canvas }

func (c thickLines) SetLineWidth(vg.Length) { c.Canvas.SetLineWidth(1.5) }
