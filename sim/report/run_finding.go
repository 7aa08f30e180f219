package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/xfetch/xfetch/sim"
)

// subject is the result that the finding is about: the cache's default, if it ran.
func (c runContent) subject() *sim.Result {
	return cmp.Or(c.Result(sim.Adaptive), c.Result(sim.Classic), &c.Results[len(c.Results)-1])
}

// baseline is what the subject is compared with. It is the subject itself if
// nothing else ran.
func (c runContent) baseline() *sim.Result {
	if r := c.Result(sim.Singleflight); r != nil && r != c.subject() {
		return r
	}
	return &c.Results[max(0, slices.IndexFunc(c.Results, func(r sim.Result) bool { return r.Strategy != c.subject().Strategy }))]
}

// finding states the outcome in sentences, the main one first. Each is computed
// from the results, and those that go against the subject are never left out.
func (c runContent) finding() []string {
	s, base := c.subject(), c.baseline()
	if s.Requests == 0 {
		return []string{"No read arrived in the time that was counted."}
	}
	sentences := []string{fmt.Sprintf("With %s, %s of %s waited and %s got an error. The origin got %s, at most %s per 100 ms.",
		s.Strategy, countOrNone(s.Waited), counted(s.Requests, "read"), countOrNone(s.Errors), counted(s.Loads, "load"), count(s.PeakLoads))}
	if s != base {
		sentences = []string{compareReaders(s, base), compareOrigin(s, base)}
	}
	if c.aboutOverload() {
		return slices.Concat(c.answersFinding(), caveats(&c.Workload))
	}
	if s.Stale > 0 {
		sentences = append(sentences, fmt.Sprintf("Readers got %s.", counted(s.Stale, "stale answer")))
	}
	if naive := c.Result(sim.Naive); naive != nil && naive.Stampedes.Max > 1 {
		sentences = append(sentences, fmt.Sprintf("Unprotected (naive), one key set off up to %s loads at once, and the longest wait was %s.",
			count(naive.Stampedes.Max), duration(naive.Wait.Max)))
	}
	if w := &c.Workload; s.Errors > 0 && w.Outage.To > w.Outage.From && w.StaleIfError == 0 {
		sentences = append(sentences, "Errors in an outage turn on when the busiest keys happen to expire; "+
			"the remedy is --stale-if-error, not early refresh.")
	}
	return slices.Concat(sentences, c.againstTheCache(), c.rivals(), caveats(&c.Workload))
}

// handful is a count that chance alone moves from one seed to the next.
const handful = 5

// clearlyFewer passes over differences that another seed could reverse.
func clearlyFewer[N int | int64](n, than N) bool { return than-n > max(handful, than/50) }

// compareReaders has the errors too, since a read that fails at once does not wait.
func compareReaders(s, base *sim.Result) string {
	text := fmt.Sprintf("With %s, %s of %s waited, against %s with %s",
		s.Strategy, countOrNone(s.Waited), counted(s.Requests, "read"), countOrNone(base.Waited), base.Strategy)
	switch {
	case !clearlyFewer(s.Waited, base.Waited) && !clearlyFewer(base.Waited, s.Waited):
		text += " (no real difference)"
	case min(s.Waited, base.Waited) > handful:
		text += " (" + relative(float64(s.Waited), float64(base.Waited)) + ")"
	}
	if s.Errors+base.Errors > 0 {
		text += fmt.Sprintf("; %s got an error, against %s", countOrNone(s.Errors), countOrNone(base.Errors))
	}
	return text + "."
}

func compareOrigin(s, base *sim.Result) string {
	peak := fmt.Sprintf("stayed at %s", counted(s.PeakLoads, "load"))
	if s.PeakLoads != base.PeakLoads {
		verb := "fell"
		if s.PeakLoads > base.PeakLoads {
			verb = "rose"
		}
		peak = fmt.Sprintf("%s from %s to %s", verb, count(base.PeakLoads), counted(s.PeakLoads, "load"))
	}
	return fmt.Sprintf("The origin's peak %s per 100 ms, with %s in all.", peak, compareLoads(s.Loads, base.Loads))
}

// rivals names the strategies that did better than the subject, and at what price.
func (c runContent) rivals() []string {
	s, base := c.subject(), c.baseline()
	var fewerWaits, cheaper, sentences []string
	flattest := s
	for i := range c.Results {
		r := &c.Results[i]
		if r == s || r == base {
			continue
		}
		switch {
		case clearlyFewer(r.Waited, s.Waited):
			fewerWaits = append(fewerWaits, fmt.Sprintf("%s (%s waited; %s)", r.Strategy, countOrNone(r.Waited), price(r, s)))
		case !clearlyFewer(s.Waited, r.Waited) && clearlyFewer(r.Waited, base.Waited) && clearlyFewer(r.Loads, s.Loads):
			cheaper = append(cheaper, fmt.Sprintf("%s (%s)", r.Strategy, price(r, s)))
		}
		if r.PeakLoads < flattest.PeakLoads {
			flattest = r
		}
	}
	if len(fewerWaits) > 0 {
		sentences = append(sentences, fmt.Sprintf("On waits, %s was beaten by %s.", s.Strategy, list(fewerWaits)))
	}
	if len(cheaper) > 0 {
		sentences = append(sentences, fmt.Sprintf("About as few waited with %s.", list(cheaper)))
	}
	if clearlyFewer(flattest.PeakLoads, min(s.PeakLoads, base.PeakLoads)) {
		sentences = append(sentences, fmt.Sprintf("The lowest peak was %s, with %s, where %s waited.",
			count(flattest.PeakLoads), flattest.Strategy, counted(flattest.Waited, "read")))
	}
	return sentences
}

// price says what r cost or saved beside s, apart from waits.
func price(r, s *sim.Result) string {
	text := compareLoads(r.Loads, s.Loads)
	var drawbacks []string
	if r.Stale > s.Stale {
		drawbacks = append(drawbacks, counted(r.Stale, "stale answer"))
	}
	if r.Errors > s.Errors {
		drawbacks = append(drawbacks, counted(r.Errors, "error"))
	}
	if r.PeakLoads > notablePeak*s.PeakLoads {
		drawbacks = append(drawbacks, "a peak of "+count(r.PeakLoads))
	}
	if len(drawbacks) > 0 {
		text += ", but " + list(drawbacks)
	}
	return text
}

func compareLoads(loads, base int64) string {
	switch {
	case loads == base:
		return "as many loads"
	case loads == 0 || base == 0:
		return fmt.Sprintf("%s against %s", counted(loads, "load"), countOrNone(base))
	}
	return relative(float64(loads), float64(base)) + " loads"
}

// relative compares two amounts that are positive and differ.
func relative(amount, base float64) string {
	switch {
	case amount >= 2*base:
		return rounded(amount/base, 2) + " times as many"
	case amount > base:
		return percent(amount/base-1) + " more"
	case amount > base/2:
		return percent(1-amount/base) + " fewer"
	}
	return rounded(base/amount, 2) + " times fewer"
}

func countOrNone(n int64) string {
	if n == 0 {
		return "none"
	}
	return count(n)
}
