package report

import (
	"fmt"
	"image/color"
	"math"
	"strings"

	xfont "golang.org/x/image/font"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/xfetch/xfetch/sim"
)

var (
	paper = color.White
	ink   = rgb(0x1b1f24)
	muted = rgb(0x57606a)
	faint = rgb(0xe4e7eb)
	grey  = rgb(0x777777)
	wine  = rgb(0x882255)
	blue  = rgb(0x0072b2)
)

// themed replaces the colours that would vanish on a dark ground with the page's variables.
var themed = func() *strings.Replacer {
	var pairs []string
	for name, c := range map[string]color.RGBA{"ink": ink, "muted": muted, "faint": faint, "wine": wine, "blue": blue} {
		for _, property := range []string{"fill", "stroke"} {
			pairs = append(pairs, fmt.Sprintf("%s:#%02X%02X%02X", property, c.R, c.G, c.B), fmt.Sprintf("%s:var(--%s)", property, name))
		}
	}
	return strings.NewReplacer(pairs...)
}()

// look tells a strategy apart by shape as well as by colour. The colours are
// Okabe and Ito's, which colour-blind readers can tell apart.
type look struct {
	color color.Color
	shape draw.GlyphDrawer
}

var looks = map[sim.Strategy]look{
	sim.Naive:        {rgb(0xd55e00), draw.CrossGlyph{}},
	sim.Singleflight: {rgb(0xe69f00), draw.BoxGlyph{}},
	sim.Jitter:       {grey, draw.PlusGlyph{}},
	sim.SWR:          {rgb(0xcc79a7), draw.SquareGlyph{}},
	sim.RefreshAhead: {ink, draw.TriangleGlyph{}},
	sim.KeepWarm:     {wine, draw.RingGlyph{}},
	sim.XFetchPaper:  {rgb(0x56b4e9), draw.RingGlyph{}},
	sim.Classic:      {blue, draw.PyramidGlyph{}},
	sim.Adaptive:     {rgb(0x009e73), draw.CircleGlyph{}},
}

func (l look) glyph() draw.GlyphStyle {
	return draw.GlyphStyle{Color: l.color, Shape: l.shape, Radius: 4}
}

func rgb(hex uint32) color.RGBA {
	return color.RGBA{R: uint8(hex >> 16), G: uint8(hex >> 8), B: uint8(hex), A: math.MaxUint8}
}

const (
	textSize   = 10
	lineHeight = 14
)

func lettering(size vg.Length, c color.Color) text.Style {
	return text.Style{Color: c, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}, Handler: plot.DefaultTextHandler}
}

func bold(size vg.Length) text.Style {
	style := lettering(size, ink)
	style.Font.Weight = xfont.WeightBold
	return style
}

// tint lets the ground show through a colour, for a fill that a line must show against.
func tint(c color.Color) color.Color {
	tinted := color.NRGBAModel.Convert(c).(color.NRGBA)
	tinted.A = math.MaxUint8 * 3 / 5
	return tinted
}

func newPlot(xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	p.X.Label.Text, p.Y.Label.Text = xLabel, yLabel
	for _, a := range []*plot.Axis{&p.X, &p.Y} {
		style := lettering(textSize, muted)
		a.Label.TextStyle.Font, a.Label.TextStyle.Color, a.Label.Padding = style.Font, ink, 4
		a.Tick.Label.Font, a.Tick.Label.Color = style.Font, muted
		a.Color, a.Tick.Color, a.Tick.Length, a.Padding = muted, muted, 3, 0
	}
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Horizontal.Width, grid.Vertical.Color = faint, 0.5, nil
	p.Add(grid)
	return p
}

// painter draws on a plot, given the place on the canvas of each pair of values.
type painter func(c draw.Canvas, at func(x, y float64) vg.Point)

func (paint painter) Plot(c draw.Canvas, p *plot.Plot) {
	toX, toY := p.Transforms(&c)
	paint(c, func(x, y float64) vg.Point { return vg.Point{X: toX(x), Y: toY(y)} })
}

// heading is a title over a few lines of small print.
func heading(width vg.Length, title, smallPrint string) drawing {
	style := lettering(textSize, muted)
	lines := breakLines(smallPrint, func(line string) bool { return style.Width(line) <= width })
	return drawing{width, vg.Length(len(lines)+2) * lineHeight, func(c draw.Canvas) {
		c.FillText(bold(14), vg.Point{X: c.Min.X, Y: c.Max.Y - lineHeight}, title)
		for i, line := range lines {
			c.FillText(style, vg.Point{X: c.Min.X, Y: c.Max.Y - vg.Length(i+2)*lineHeight - 3}, line)
		}
	}}
}

// panel is one of several small plots, under a name and a remark.
type panel struct {
	*plot.Plot
	name, remark string
}

// panels lays small plots out in a grid, with their axes in line.
func panels(width, rowHeight vg.Length, perRow int, all []panel) drawing {
	const titleHeight = 22
	perRow = min(perRow, len(all))
	grid := make([][]*plot.Plot, (len(all)+perRow-1)/perRow)
	for i := range grid {
		grid[i] = make([]*plot.Plot, perRow)
	}
	for i, p := range all {
		grid[i/perRow][i%perRow] = p.Plot
	}
	tiles := draw.Tiles{Rows: len(grid), Cols: perRow, PadTop: titleHeight, PadY: titleHeight, PadX: 18, PadRight: 4, PadBottom: 4}
	return drawing{width, vg.Length(len(grid))*(rowHeight+titleHeight) + 2*lineHeight, func(c draw.Canvas) {
		canvases := plot.Align(grid, tiles, c)
		for i, p := range all {
			tile := canvases[i/perRow][i%perRow]
			p.Draw(tile)
			at := vg.Point{X: p.DataCanvas(tile).Min.X, Y: tile.Max.Y + 2}
			c.FillText(bold(textSize), at, p.name)
			at.X += bold(textSize).Width(p.name) + 8
			c.FillText(lettering(textSize, muted), at, p.remark)
		}
	}}
}

// across returns how many small plots fit side by side.
func across(width vg.Length) int { return int(width / narrow) }

// labelled writes a label up the left side of a drawing that is made for what
// remains of the width.
func labelled(width vg.Length, label string, inner func(width vg.Length) drawing) drawing {
	const room = lineHeight + 3
	d := inner(width - room)
	return drawing{width, d.height, func(c draw.Canvas) {
		style := lettering(textSize, ink)
		style.Rotation, style.XAlign, style.YAlign = math.Pi/2, draw.XCenter, draw.YTop
		c.FillText(style, vg.Point{X: c.Min.X, Y: c.Center().Y}, label)
		d.draw(draw.Crop(c, room, 0, 0, 0))
	}}
}

// bars paints equal bars from x = from, as one outline.
func bars(fill color.Color, from, barWidth float64, heights []float64) painter {
	return func(c draw.Canvas, at func(x, y float64) vg.Point) {
		const leastHeight = 1 // keeps the smallest bar visible
		ground := at(from, 0)
		corner := func(x, height float64) vg.Point {
			p := at(x, height)
			if height > 0 {
				p.Y = max(p.Y, ground.Y+leastHeight)
			}
			return p
		}
		outline, level := []vg.Point{ground}, 0.0
		for i := range len(heights) + 1 {
			height := 0.0
			if i < len(heights) {
				height = heights[i]
			}
			if x := from + float64(i)*barWidth; height != level {
				outline, level = append(outline, corner(x, level), corner(x, height)), height
			}
		}
		c.FillPolygon(fill, outline)
	}
}
