package report

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A figure is laid out once for each of these widths, since text that shrinks
// with a wide figure cannot be read on a phone.
const (
	wide   vg.Length = 660
	narrow vg.Length = 270

	pngDPI = 160
)

// drawing is a figure laid out for one width.
type drawing struct {
	width, height vg.Length
	draw          func(draw.Canvas)
}

// above stacks d on top of other.
func (d drawing) above(other drawing) drawing {
	return drawing{d.width, d.height + other.height, func(c draw.Canvas) {
		d.draw(draw.Crop(c, 0, 0, other.height, 0))
		other.draw(draw.Crop(c, 0, 0, 0, -d.height))
	}}
}

// framed gives the drawing a margin and an opaque ground, to stand alone.
func (d drawing) framed() drawing {
	const margin = 12
	return drawing{d.width + 2*margin, d.height + 2*margin, func(c draw.Canvas) {
		c.SetColor(paper)
		c.Fill(c.Path())
		d.draw(draw.Crop(c, margin, -margin, margin, -margin))
	}}
}

// svgStyle names fonts with the metrics of the one that laid the text out, and
// drops what only restates a default.
var svgStyle = strings.NewReplacer(
	"font-family:Liberation Sans;font-variant:none;", "font-family:Liberation Sans,Arial,Helvetica,sans-serif;",
	"font-weight:normal;", "",
	"font-style:normal;", "",
)

// svg returns an svg element, with no XML prologue.
func (d drawing) svg() (string, error) {
	canvas := vgsvg.New(d.width, d.height)
	d.draw(draw.New(canvas))
	var b bytes.Buffer
	if _, err := canvas.WriteTo(&b); err != nil {
		return "", err
	}
	_, element, _ := strings.Cut(b.String(), "<svg")
	return "<svg" + svgStyle.Replace(element), nil
}

func (d drawing) writeSVG(w io.Writer) error {
	element, err := d.svg()
	if err != nil {
		return err
	}
	// The figure brings its own white ground, which a browser must not darken.
	element = strings.Replace(element, "<svg", `<svg style="color-scheme:only light"`, 1)
	_, err = fmt.Fprint(w, `<?xml version="1.0" encoding="UTF-8"?>`+"\n", element)
	return err
}

func (d drawing) writePNG(w io.Writer) error {
	canvas := vgimg.NewWith(vgimg.UseWH(d.width, d.height), vgimg.UseDPI(pngDPI))
	d.draw(draw.New(canvas))
	_, err := vgimg.PngCanvas{Canvas: canvas}.WriteTo(w)
	return err
}
