package report

import (
	"math"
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
	setFitting(&p.X, loads, float64(width)/70, 1, number)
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
	yLabel := p.Y.Label.Text
	p.Y.Label.Text = "" // the plot would keep room above itself for the label's length
	return labelled(width, yLabel, func(width vg.Length) drawing {
		return drawing{width, min(340, 1.2*width), func(c draw.Canvas) { p.Draw(draw.Crop(c, 0, -8, 4, -12)) }}
	})
}

// markRadius is the room that a mark needs around its centre.
const markRadius = 5

// scatter paints marks, and labels those that have room beside them, in order.
// A label keeps clear of the curves, which are drawn by others.
func scatter(marks []mark, curves ...[]mark) painter {
	return func(c draw.Canvas, at func(x, y float64) vg.Point) {
		var taken []vg.Rectangle
		take := func(centre vg.Point, radius vg.Length) {
			corner := vg.Point{X: radius, Y: radius}
			taken = append(taken, vg.Rectangle{Min: centre.Sub(corner), Max: centre.Add(corner)})
		}
		visible := slices.DeleteFunc(slices.Clone(marks), func(m mark) bool { return !c.ContainsX(at(m.x, m.y).X) })
		for _, m := range slices.Backward(visible) {
			drawMark(c, m.strategy, at(m.x, m.y))
			take(at(m.x, m.y), markRadius-1)
		}
		for _, curve := range curves {
			for i := 1; i < len(curve); i++ {
				from, to := at(curve[i-1].x, curve[i-1].y), at(curve[i].x, curve[i].y)
				const spacing, mostSamples = 4, 1000 // a curve may go on far beyond the edge
				length := vg.Length(math.Hypot(float64(to.X-from.X), float64(to.Y-from.Y)))
				for along := vg.Length(0); along < min(length, spacing*mostSamples); along += spacing {
					take(from.Add(to.Sub(from).Scale(along/length)), 0.5)
				}
			}
		}
		for _, pile := range piles(visible, at) {
			m, style := pile[0], lettering(textSize-1, ink)
			if len(curves) > 0 {
				style.Color = looks[m.strategy].color // says which curve a β belongs to
			} else {
				for _, covered := range pile[1:] {
					m.label += ", " + covered.label
				}
			}
			if box, found := placeBeside(c, at(m.x, m.y), vg.Point{X: style.Width(m.label), Y: textSize}, taken); found {
				c.FillText(style, box.Min, m.label)
				taken = append(taken, box)
			}
		}
	}
}

// piles groups the marks that cover each other.
func piles(marks []mark, at func(x, y float64) vg.Point) (all [][]mark) {
	for _, m := range marks {
		i := slices.IndexFunc(all, func(pile []mark) bool {
			apart := at(m.x, m.y).Sub(at(pile[0].x, pile[0].y))
			return apart.Dot(apart) < markRadius*markRadius
		})
		if i < 0 {
			all = append(all, []mark{m})
		} else {
			all[i] = append(all[i], m)
		}
	}
	return all
}

// placeBeside finds a free place for a label of some size.
func placeBeside(c draw.Canvas, centre, size vg.Point, taken []vg.Rectangle) (vg.Rectangle, bool) {
	const gap = markRadius + 3
	right, left, above, below := vg.Length(gap), -size.X-gap, vg.Length(gap-2), -size.Y-gap+2
	centred := max(c.Min.X-centre.X, min(-size.X/2, c.Max.X-centre.X-size.X))
	for _, offset := range []vg.Point{
		{X: right, Y: -size.Y / 2}, {X: left, Y: -size.Y / 2}, {X: right - 3, Y: above - 3}, {X: left + 3, Y: below + 3},
		{X: centred, Y: above}, {X: centred, Y: below}, {X: right - 3, Y: below + 3}, {X: left + 3, Y: above - 3},
	} {
		box := vg.Rectangle{Min: centre.Add(offset), Max: centre.Add(offset).Add(size)}
		inside := box.Min.X >= c.Min.X-markRadius && box.Max.X <= c.Max.X+markRadius && box.Min.Y >= c.Min.Y-markRadius
		if inside && !slices.ContainsFunc(taken, func(other vg.Rectangle) bool { return overlap(box, other) }) {
			return box, true
		}
	}
	return vg.Rectangle{}, false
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
