package report

import (
	"fmt"
	"slices"
	"time"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/xfetch/xfetch/sim"
)

// barPoints is wide enough for a spike of 100 ms to be seen in a run of any length.
const barPoints = 3

// loadsFigure plots origin loads over time, in a panel for each result. They share a
// scale that suits all of scaleOf; if that is nil, each has its own.
func loadsFigure(width vg.Length, w *sim.Workload, results, scaleOf []sim.Result) drawing {
	perRow, axis, scale := across(width), timeAxisOf(w), loadScaleOf(w, results)
	if scaleOf != nil {
		perRow, scale = 1, loadScaleOf(w, scaleOf)
	}
	panelWidth := float64(width) / float64(perRow)
	barCount := int(panelWidth / barPoints)
	var all []panel
	for i, r := range results {
		p := newPlot("", "")
		if i >= len(results)-perRow {
			p.X.Label.Text = axis.label()
		}
		heights := scale.heights(r, barCount)
		p.Add(shade(axis.timeUnit, w, w.Outage.From, w.Outage.To, "outage"), shade(axis.timeUnit, w, w.Burst.From, w.Burst.To, "burst"))
		p.Add(bars(looks[r.Strategy].color, 0, axis.of(axis.span)/float64(barCount), heights))
		if !scale.quiet {
			p.Add(cyclePeaks(w, axis.timeUnit, heights))
		}
		highest := max(slices.Max(heights), scale.highest(scaleOf, barCount), 4) // one load at a time must not look like a wall
		p.X.Min, p.X.Max, p.X.Tick.Marker = 0, axis.of(axis.span), axis.marks(min(8, panelWidth/60), "")
		setLinear(&p.Y, 0, 1.25*highest, 3.5, 1, number)
		remark := scale.remark(r)
		if width == wide && scaleOf != nil {
			remark += fmt.Sprintf("; %s waited", counted(r.Waited, "read"))
		}
		all = append(all, panel{p, string(r.Strategy), remark})
	}
	rowHeight := vg.Length(80)
	if len(results) == 1 {
		rowHeight = 130
	}
	return labelled(width, "origin loads per "+scale.perName, func(width vg.Length) drawing { return panels(width, rowHeight, perRow, all) })
}

// shade marks and names a stretch of the run, given in shares of it.
func shade(unit timeUnit, w *sim.Workload, fromShare, toShare float64, name string) painter {
	return func(canvas draw.Canvas, at func(x, y float64) vg.Point) {
		from, to := stretch(w, fromShare, toShare)
		if to <= from {
			return
		}
		area := vg.Rectangle{Min: at(unit.of(from), 0), Max: vg.Point{X: at(unit.of(to), 0).X, Y: canvas.Max.Y}}
		canvas.SetColor(faint)
		canvas.Fill(area.Path())
		style := lettering(textSize-1, muted)
		style.XAlign, style.YAlign = draw.XRight, draw.YTop
		canvas.FillText(style, vg.Point{X: area.Min.X - 2, Y: area.Max.Y}, name)
	}
}

// cyclePeaks writes the height of the cliff over each expiry of keys that were
// stored at once, if there is room.
func cyclePeaks(w *sim.Workload, unit timeUnit, heights []float64) painter {
	return func(canvas draw.Canvas, at func(x, y float64) vg.Point) {
		const room = 45
		if !w.Preload || w.Warmup > 0 || at(unit.of(w.TTL), 0).X-canvas.Min.X < room {
			return
		}
		bar := func(t time.Duration) int {
			return min(len(heights), int(float64(t)/float64(w.Duration)*float64(len(heights))))
		}
		style := lettering(textSize-1, ink)
		style.XAlign = draw.XCenter
		for expiry := w.TTL; expiry < w.Duration; expiry += w.TTL {
			from := bar(expiry - w.TTL/2)
			cycle := heights[from:max(from+1, bar(expiry+w.TTL/2))]
			if peak := slices.Max(cycle); peak > 0 {
				top := at(unit.of(w.Duration)*float64(from+slices.Index(cycle, peak))/float64(len(heights)), peak)
				canvas.FillText(style, vg.Point{X: min(top.X, canvas.Max.X-style.Width(number(peak))/2), Y: top.Y + 1}, number(peak))
			}
		}
	}
}
