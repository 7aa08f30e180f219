package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/xfetch/xfetch/sim"
)

// notablePeak is how many times higher a peak must be to be worth a word.
const notablePeak = 2

// finding states the recommendation in sentences, the main one first.
func (c sweepContent) finding() []string {
	rec := c.Recommendation
	best, name := rec.Point, rec.Point.Label()
	if rec.TooShort {
		return append(caveats(&c.Workload), fmt.Sprintf("Keep the default, %s, until a run of several TTLs says otherwise.", name))
	}
	if best.Policy == c.Baseline.Policy {
		name = "no early refresh (singleflight)"
	}
	var verdict string
	switch {
	case !rec.Met:
		verdict = fmt.Sprintf("No setting meets the goal of %s. The nearest is %s.", limits(rec.Goal), name)
	case rec.Goal.MaxWaited == nil && best.Policy == c.Baseline.Policy:
		verdict = fmt.Sprintf("Use %s: none of the cache's settings tried has clearly fewer waits for %s.", name, limits(rec.Goal))
	case rec.Goal.MaxWaited == nil:
		verdict = fmt.Sprintf("Use %s: of the cache's settings tried, it has the fewest waits for %s.", name, limits(rec.Goal))
	default:
		verdict = fmt.Sprintf("Use %s: of the cache's settings tried, it is the cheapest with %s.", name, limits(rec.Goal))
	}
	sentences := []string{verdict, fmt.Sprintf("With it, %s of reads wait.", percent(best.Waited.Mean))}
	if best.Policy != c.Baseline.Policy {
		sentences[1] = fmt.Sprintf("With it, %s of reads wait, against %s with singleflight, and origin loads change by %s.",
			percent(best.Waited.Mean), percent(c.Baseline.Waited.Mean), signedPercent(best.ExtraLoad.Mean))
	}
	if rec.Met && !rec.Sure && c.Seeds > 1 {
		sentences = append(sentences, "Its confidence interval reaches past the goal; more --seeds would narrow it.")
	}
	// A replay counts whole loads, so one more of a busy key is a tenth in ten lives.
	if lives := float64(c.Workload.Duration) / float64(c.Workload.TTL); c.Workload.Log != nil && lives >= 1 && lives < 9.5 {
		sentences = append(sentences, fmt.Sprintf("The replay covers only %s times the TTL, so the extra load is rough.", rounded(lives, 2)))
	}
	return slices.Concat(sentences, c.flatterPeak(), c.againstWindows(), caveats(&c.Workload))
}

func limits(g sim.Goal) string {
	var parts []string
	if g.MaxWaited != nil {
		parts = append(parts, fmt.Sprintf("at most %s%% of reads waiting", rounded(100**g.MaxWaited, 6)))
	}
	if g.MaxExtraLoad != nil {
		parts = append(parts, fmt.Sprintf("at most %s%% more loads", rounded(100**g.MaxExtraLoad, 6)))
	}
	return list(parts)
}

// flatterPeak warns of a cliff, which a goal of waits and total load does not see.
func (c sweepContent) flatterPeak() []string {
	best := c.Recommendation.Point
	flattest := best
	for _, p := range slices.Concat(c.Curve(sim.Adaptive), c.Curve(sim.Classic)) {
		if c.Recommendation.Goal.MetBy(p) && p.PeakLoads.Mean < flattest.PeakLoads.Mean {
			flattest = p
		}
	}
	if best.PeakLoads.Mean <= notablePeak*flattest.PeakLoads.Mean {
		return nil
	}
	return []string{fmt.Sprintf("If the origin's peak matters, %s also meets the goal, with %s loads per 100 ms instead of %s.",
		flattest.Label(), rounded(flattest.PeakLoads.Mean, 2), rounded(best.PeakLoads.Mean, 2))}
}

// againstWindows compares the recommendation with fixed refresh-ahead windows.
func (c sweepContent) againstWindows() []string {
	rec, windows := c.Recommendation, c.Curve(sim.RefreshAhead)
	if len(windows) == 0 {
		return nil
	}
	state := func(format string, p sim.Point) []string {
		figures := fmt.Sprintf("%s: %s wait, at %s loads", p.Label(), percent(p.Waited.Mean), signedPercent(p.ExtraLoad.Mean))
		if peak, ours := p.PeakLoads.Mean, rec.Point.PeakLoads.Mean; peak > notablePeak*ours {
			figures += fmt.Sprintf(", but a peak of %s against %s", rounded(peak, 2), rounded(ours, 2))
		}
		return []string{fmt.Sprintf(format, figures)}
	}
	slices.SortStableFunc(windows, func(a, b sim.Point) int { return cmp.Compare(a.ExtraLoad.Mean, b.ExtraLoad.Mean) })
	if i := slices.IndexFunc(windows, rec.Goal.MetBy); i >= 0 && !rec.Met {
		return state("A fixed window would meet it (%s).", windows[i])
	}
	if rec.Point.Policy == c.Baseline.Policy {
		return nil
	}
	waited, extra := rec.Point.Waited.Mean, rec.Point.ExtraLoad.Mean
	if i := slices.IndexFunc(windows, func(p sim.Point) bool { return p.Waited.Mean <= waited && p.ExtraLoad.Mean <= extra }); i >= 0 {
		return state("A fixed window does at least as well on waits and loads (%s).", windows[i])
	}
	switch next := slices.IndexFunc(windows, func(p sim.Point) bool { return p.ExtraLoad.Mean >= extra }); {
	case next < 0:
		return state("The costliest fixed window has fewer loads, but more waits (%s).", windows[len(windows)-1])
	case windows[next].Waited.Mean < waited:
		return state("The next fixed window up in cost has fewer waits, but more loads (%s).", windows[next])
	default:
		return state("The next fixed window up in cost does no better on either (%s).", windows[next])
	}
}
