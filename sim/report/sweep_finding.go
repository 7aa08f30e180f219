package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/xfetch/xfetch/sim"
)

// notablePeak is how many times higher a peak must be to be worth a word.
const notablePeak = 2

// finding states the recommendation in sentences, the main one first.
func (c sweepContent) finding() []string { return append(c.advice(), c.remarks()...) }

// advice is the verdict, and what it brings.
func (c sweepContent) advice() []string {
	rec := c.Recommendation
	if rec.TooShort {
		return append(caveats(&c.Workload), fmt.Sprintf("Keep the default, %s, until a run of several TTLs says otherwise.", rec.Point.Label()))
	}
	return []string{c.verdict(), c.outcome(rec.Point)}
}

// remarks are the rest of the finding.
func (c sweepContent) remarks() []string {
	rec, sentences := c.Recommendation, c.gatewayCaveats()
	if rec.TooShort {
		return sentences
	}
	if rec.Met && !rec.Sure && c.Seeds > 1 && rec.Point.Policy != sim.DefaultPolicy() {
		sentences = append(sentences, "Its confidence interval reaches past the goal; more --seeds would narrow it.")
	}
	// A replay counts whole loads, so one more of a busy key is a tenth in ten lives.
	if lives := float64(c.Workload.Duration) / float64(c.Workload.TTL); c.Workload.Log != nil && lives >= 1 && lives < 9.5 {
		sentences = append(sentences, fmt.Sprintf("The replay covers only %s times the TTL, so the extra load is rough.", rounded(lives, 2)))
	}
	return slices.Concat(sentences, c.againstTheCache(), c.stampedes(), c.flatterPeak(), caveats(&c.Workload), c.longerTTL(), c.staleHint(), c.againstRivals(), c.bound())
}

func (c sweepContent) verdict() string {
	rec := c.Recommendation
	best, name := rec.Point, rec.Point.Label()
	switch stale := "StaleWhileRevalidate of " + duration(best.Stale); {
	case best.Strategy == sim.Singleflight:
		name = "no early refresh (singleflight)"
	case best.Strategy == sim.SWR:
		name = stale + ", with no early refresh"
	case best.Stale > 0 && best.Beta == 1:
		name = stale + ", with the default refresh"
	case best.Stale > 0:
		name = fmt.Sprintf("%s, with %s β=%g", stale, best.Strategy, best.Beta)
	}
	usual, hasUsual := c.Point(sim.DefaultPolicy())
	switch {
	case !rec.Met:
		return fmt.Sprintf("No setting meets the goal of %s. The nearest is %s.", limits(rec.Goal), name)
	case best.Policy == sim.DefaultPolicy() && rec.Goal.MaxWaited != nil:
		return fmt.Sprintf("Keep the default, %s: it has %s, and no other setting is clearly cheaper.", name, limits(rec.Goal))
	case best.Policy == sim.DefaultPolicy():
		return fmt.Sprintf("Keep the default, %s: no other setting clearly pays, with %s.", name, limits(rec.Goal))
	case rec.Goal.MaxWaited != nil:
		return fmt.Sprintf("Use %s: nothing is clearly cheaper, with %s.", name, limits(rec.Goal))
	case hasUsual && rec.Goal.MetBy(usual) && best.Stale == 0 && best.ExtraLoad.Mean < usual.ExtraLoad.Mean:
		return fmt.Sprintf("Use %s: the default would change origin loads by %s, for about as many waits.", name, estimatedChange(usual.ExtraLoad))
	}
	return fmt.Sprintf("Use %s: nothing has clearly fewer waits, with %s.", name, limits(rec.Goal))
}

// outcome says what a setting does.
func (c sweepContent) outcome(p sim.Point) string {
	if p.Policy == c.Baseline.Policy {
		return fmt.Sprintf("With it, %s of reads wait.", estimatedShare(p.Waited))
	}
	text := fmt.Sprintf("With it, %s of reads wait, against %s with singleflight, and origin loads change by %s.",
		estimatedShare(p.Waited), estimatedShare(c.Baseline.Waited), estimatedChange(p.ExtraLoad))
	if p.Stale > 0 {
		text += fmt.Sprintf(" %s of reads get a stale value.", estimatedShare(p.StaleShare))
	}
	return text
}

// stampedes says whether reads pile up at all. It goes by singleflight, where
// the reads that pile up are those that join a load.
func (c sweepContent) stampedes() []string {
	const leastStampede = 10
	r := c.Baseline.First
	if c.Workload.Log == nil || r == nil || r.Loads == 0 {
		return nil
	}
	assumed := ""
	if loadTimesAssumed(&c.Workload) {
		assumed = fmt.Sprintf(", if loads take the assumed %s", duration(c.Workload.LoadTime))
	}
	facts := fmt.Sprintf("%s waited for one load, and %s of misses joined a load that was under way.",
		counted(r.PeakWaiters, "read"), percent(float64(r.Joined)/float64(r.Joined+r.Loads)))
	if r.PeakWaiters*r.Stampedes.Max < leastStampede {
		return []string{fmt.Sprintf("This log has no stampede problem%s: at most %s", assumed, facts)}
	}
	return []string{fmt.Sprintf("This log has stampedes%s: with singleflight, up to %s", assumed, facts)}
}

// longerTTL names the shortest other TTL that meets a goal which this one misses, or else the longest.
func (c sweepContent) longerTTL() []string {
	rec := c.Recommendation
	longer := slices.DeleteFunc(slices.Clone(c.TTLs), func(p sim.TTLPoint) bool { return p.TTL <= c.Workload.TTL })
	if len(longer) == 0 {
		return nil
	}
	if i := slices.IndexFunc(longer, func(p sim.TTLPoint) bool { return rec.Goal.MetBy(p.Recommended) }); i >= 0 && !rec.Met {
		return []string{fmt.Sprintf("A TTL of %s would meet the goal: %s of reads then wait.", duration(longer[i].TTL), estimatedShare(longer[i].Recommended.Waited))}
	}
	last := longer[len(longer)-1]
	waits, loads := estimatedShare(last.Recommended.Waited), perHundred(last.Recommended.LoadShare.Mean)
	text := fmt.Sprintf("With a TTL of %s, %s of reads wait, and the origin gets as many loads.", duration(last.TTL), waits)
	if now := perHundred(rec.Point.LoadShare.Mean); now != loads {
		text = fmt.Sprintf("With a TTL of %s, %s of reads wait, and the origin gets %s loads per 100 reads instead of %s.", duration(last.TTL), waits, loads, now)
	} else if waits == estimatedShare(rec.Point.Waited) {
		return []string{fmt.Sprintf("A TTL of %s does no better.", duration(last.TTL))}
	}
	fewest := slices.MinFunc(c.Offered(), func(a, b sim.Point) int { return cmp.Compare(a.Waited.Mean, b.Waited.Mean) })
	if rec.Point.Waited.Mean-last.Recommended.Waited.Mean > c.Baseline.Waited.Mean-fewest.Waited.Mean {
		text = "The TTL matters more than any of these settings. " + text
	}
	return []string{text}
}

func (c sweepContent) staleHint() []string {
	const manyWaits = 0.01
	if c.Recommendation.Point.Waited.Mean < manyWaits || slices.ContainsFunc(c.Points, func(p sim.Point) bool { return p.Stale > 0 }) {
		return nil
	}
	return []string{fmt.Sprintf("If readers may get an expired value while it is reloaded, try --max-stale %s.", ruleDuration(c.Workload.TTL))}
}

func (c sweepContent) bound() []string {
	overHTTP := c.Workload.Recording != nil && c.Workload.Recording.HTTP
	switch s, given := c.Sizing, c.Workload.MaxEntries; {
	case s.Recommended == 0, overHTTP && given == 0: // it stored nothing by which to weigh a response
		return nil
	case overHTTP && s.Enough > given:
		return []string{fmt.Sprintf("MaxBytes costs hits: it holds about %s responses, and it takes %s to do as well as the largest bound tried.", count(given), count(s.Enough))}
	case overHTTP:
		return []string{"MaxBytes is enough."}
	case given > 0 && s.Enough > given:
		return []string{fmt.Sprintf("MaxEntries of %s costs hits: it takes %s to do as well as the largest bound tried.", count(given), count(s.Enough))}
	case given > 0:
		return []string{fmt.Sprintf("MaxEntries of %s is enough.", count(given))}
	default:
		return []string{fmt.Sprintf("Set MaxEntries to %s: %s is enough for this traffic, and the rest is room to grow.", count(s.Recommended), count(s.Enough))}
	}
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
	for _, p := range c.Offered() {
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

// againstRivals compares the cache with fixed windows and timers, at equal origin load where that was reached.
func (c sweepContent) againstRivals() (sentences []string) {
	const leastDifference = 0.01
	names := map[sim.Strategy]string{sim.RefreshAhead: "a fixed window", sim.KeepWarm: "a keep-warm timer"}
	for _, m := range c.Matches {
		ours, theirs, name := m.Ours.Waited, matchedWaits(m), names[m.Nearest.Strategy]
		text := fmt.Sprintf("At the origin load of %s, %s ", m.Ours.Label(), name)
		if !m.Reached {
			text = fmt.Sprintf("No run of %s matched the origin load of %s (%s). The nearest (%s) ",
				name, m.Ours.Label(), estimatedChange(m.Ours.ExtraLoad), estimatedChange(m.Nearest.ExtraLoad))
		}
		switch chance := max(math.Hypot(margin(ours), margin(theirs)), leastDifference*ours.Mean); {
		case theirs.Mean > ours.Mean+chance:
			text += "has more waits"
		case theirs.Mean < ours.Mean-chance:
			text += "has fewer waits"
		default:
			text += "ties"
		}
		text += fmt.Sprintf(": %s against %s", estimatedShare(theirs), estimatedShare(ours))
		if peak := m.Nearest.PeakLoads.Mean; peak > notablePeak*m.Ours.PeakLoads.Mean {
			text += fmt.Sprintf(", with a peak of %s against %s", rounded(peak, 2), rounded(m.Ours.PeakLoads.Mean, 2))
		}
		sentences = append(sentences, text+".")
	}
	return sentences
}
