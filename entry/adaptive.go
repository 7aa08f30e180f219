package entry

import "math"

// Adaptive aims each refresh so that two delays fit before expiry: the silence
// until the key's next read, which begins the load, and the load itself.
//
// It measures silences with probes. A probe is an instant, set as the start of
// the plan's reach, so that the first read after it leaves the fast path and
// notes how late it came. Counting reads would cost every hit a write, and would
// take a burst for a busy key; a probe sees the very delay that matters, however
// reads are spaced. Each probe sets the next, until the refresh could fall before
// it. Only then is the lead decided.
const (
	// probesPerLife is how many reads of a busy key leave the fast path for this.
	probesPerLife = 16
	// loadCost is how many waiting reads one more load is taken to be as bad as.
	loadCost = 0.6
	// minRisk keeps the quantile of load times finite.
	minRisk = 1e-9
	// maxSilenceLead is the share of a life that a rarely read key gives up.
	maxSilenceLead = 0.3
	// spread is the share of a life over which a cliff's refreshes are scattered.
	spread = 0.1
	// drawShare narrows the random term of the rule. At full width it moves a busy
	// key's refresh by more than a load time either way, which undoes the aim.
	drawShare = 0.25
	// cooled is how many times the mean a silence must last to mark a change.
	cooled = 16
)

// replan takes the sample of a probe, if p has one, and returns the plan that
// follows. Of readers that race to do so, one wins.
func (r *Rule) replan(l *Life, p plan, left float64) plan {
	h := l.history()
	if p.lead() == probing {
		h.addSilence(float64(p.reach()) - left)
	}
	next := r.nextPlan(l, h, left)
	if !l.plan.CompareAndSwap(uint32(p), uint32(next)) {
		return plan(l.plan.Load())
	}
	l.remember(h)
	return next
}

func (h *history) addSilence(silence float64) {
	h.silences = min(h.silences+1, maxSilences)
	if silence > cooled*h.silence {
		h.silences = min(h.silences, probesPerLife/2)
	}
	h.silence += (silence - h.silence) / float64(h.silences)
}

func (r *Rule) nextPlan(l *Life, h history, left float64) plan {
	span := l.span()
	afterPause := left - 1.5*span/probesPerLife // at the next probe, at the least
	if l.resting(afterPause) {
		return r.nextProbe(l, left, 0)
	}
	scatter := 0.0
	if h.scatter { // a quiet key's reads scatter its refresh by themselves
		scatter = min(1, r.Beta) * max(0, spread*span-h.silence)
	}
	lead := min(r.Beta*r.lead(l, h), span/2-scatter)
	decided := func(lead short) plan {
		return newPlan(min(span/2, float64(lead.float())+maxDraw*r.scale(l)), lead)
	}
	if afterPause > float64(decided(roundUp(lead+scatter)).reach()) {
		return r.nextProbe(l, left, 0)
	}
	return decided(roundUp(lead + scatter*r.Random()))
}

// nextProbe sets a probe, with no less than floor of the life left. The pause is
// random, or it could fall into step with a poller.
func (r *Rule) nextProbe(l *Life, left, floor float64) plan {
	return newPlan(max(floor, left-(0.5+r.Random())*l.span()/probesPerLife), probing)
}

// latePlan is for a value that arrives past its rest, as from a snapshot, with
// nothing known of its reads. All such values would otherwise refresh on their
// first read, in the same moment. Each waits for a random point of what is left.
func (r *Rule) latePlan(l *Life, left float64) plan {
	const (
		longestLead = 0.25 // of a life
		forRead     = 0.2  // of the longest lead is kept for a read to come
		forLoad     = 3    // deltas are kept for the load to end
	)
	most := min(left, r.Beta*longestLead*l.span())
	least := min(left, max(forRead*most, r.Beta*forLoad*float64(l.delta)))
	lead := least + max(0, most-least)*r.Random()
	return newPlan(lead, roundUp(lead))
}

// lead returns, in nanoseconds, how long before expiry to refresh at beta 1.
//
// For Poisson reads, waits plus loadCost times loads are least when the chance
// of being late is loadCost over the reads in a life. The lead approximates that
// quantile of silence plus load time.
func (r *Rule) lead(l *Life, h history) float64 {
	span := l.span()
	if h.silences == 0 {
		return maxSilenceLead * span
	}
	silence, n := max(1, h.silence), float64(h.silences)
	risk := min(1, loadCost*silence/span)
	// This tends to -ln(risk) silences, and is longer while their mean is in doubt.
	forRead := min(maxSilenceLead*span, silence*n*math.Expm1(-math.Log(risk)/n))
	mean, slow := r.loadTimes.forecast(float64(l.delta), h.loads, min(max(risk, minRisk), 0.5))

	// A long silence and a slow load seldom come together, so they do not add in full.
	aim := mean + math.Hypot(forRead, slow-mean)
	scale := drawShare * float64(l.delta)
	fromDraws := scale * math.Log(math.E+scale/silence)
	return max(0, aim-fromDraws)
}
