package report

import (
	"fmt"
	"image/color"
	"math"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"github.com/xfetch/xfetch/sim"
)

// logBins divides a range of durations into bins of equal ratio, since those of
// loads and of refreshes run over several powers of ten.
type logBins struct{ from, to float64 } // powers of ten of seconds; equal if the range is empty

const logBinCount = 48

func powerOfTen(d time.Duration) float64 { return math.Log10(max(d, time.Microsecond).Seconds()) }

// covering widens the range to all but the outliers of some sorted durations.
func (b logBins) covering(sorted []time.Duration) logBins {
	const outliersOneIn, spare = 500, 0.2
	if len(sorted) == 0 {
		return b
	}
	few := len(sorted) / outliersOneIn
	from, to := powerOfTen(sorted[few])-spare, powerOfTen(sorted[len(sorted)-1-few])+spare
	if b.from == b.to {
		return logBins{from, to}
	}
	return logBins{min(b.from, from), max(b.to, to)}
}

func (b logBins) width() float64 { return (b.to - b.from) / logBinCount }

// shares counts outliers in the bins at either end.
func (b logBins) shares(durations []time.Duration) []float64 {
	shares := make([]float64, logBinCount)
	for _, d := range durations {
		shares[min(logBinCount-1, max(0, int((powerOfTen(d)-b.from)/b.width())))] += 1 / float64(len(durations))
	}
	return shares
}

func (b logBins) plot(width vg.Length, label string, shares []float64, highest float64, fill color.Color) *plot.Plot {
	p := newPlot(label+", log scale", "")
	p.Add(bars(fill, b.from, b.width(), shares))
	room := float64(width) / 55 // for labels
	factors := []float64{1, 2, 5}
	if 3*(b.to-b.from) > room {
		factors = factors[:1]
	}
	var ticks plot.ConstantTicks
	for power := math.Floor(b.from); power <= b.to; power += math.Ceil((b.to - b.from) / room) {
		for _, factor := range factors {
			if at := power + math.Log10(factor); at >= b.from && at <= b.to {
				ticks = append(ticks, plot.Tick{Value: at, Label: roundedSeconds(math.Pow(10, at), 2)})
			}
		}
	}
	p.X.Min, p.X.Max, p.X.Tick.Marker = b.from, b.to, ticks
	setLinear(&p.Y, 0, 1.08*highest, 4, 0.01, percent)
	return p
}

func onePanel(width vg.Length, yLabel string, p panel) drawing {
	return labelled(width, yLabel, func(width vg.Length) drawing { return panels(width, 130, 1, []panel{p}) })
}

// loadTimesSection plots how long the origin takes.
func loadTimesSection(w *sim.Workload) section {
	s := section{Title: "Load times", Text: "How long the simulated origin takes, without any time in its queue."}
	times, name := w.SampleLoadTimes(), "load times"
	switch {
	case loadTimesAssumed(w):
		s.Title, name = "Load times (assumed)", "assumed"
		s.Text = "The log has no response times, so these are made up from --load-time and --load-sigma. Pile-ups and the lengths of waits depend on them."
	case w.Log != nil:
		s.Text, times = "The response times in the log.", loggedLoadTimes(w.Log)
	}
	bins := logBins{}.covering(times)
	shares := bins.shares(times)
	remark := fmt.Sprintf("median %s, p99 %s", briefDuration(times[len(times)/2]), briefDuration(times[len(times)*99/100]))
	s.Figure = func(width vg.Length) drawing {
		return onePanel(width, "share of loads", panel{bins.plot(width, "load time", shares, slices.Max(shares), tint(grey)), name, remark})
	}
	return s
}
