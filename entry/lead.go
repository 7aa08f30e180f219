package entry

import (
	"math"

	"github.com/xfetch/xfetch/clock"
)

const (
	// MaxLevelling is the share of a life that a value may give up beyond its lead: to move its
	// refresh out of a crowded moment, or because only a read can start it.
	MaxLevelling = 0.3
	// drawShare narrows the random term of the rule. At full width it would move a busy
	// key's refresh by more than a load time either way, and the lead would mean little.
	drawShare = 0.25
	// loadCostPerLife turns the cache's typical load time, as a share of a life, into the number
	// of waiting reads that one more load is as bad as. Where loads are quick, a margin is nearly free.
	loadCostPerLife = 33
	// maxRisk is the highest chance of a late load that a lead accepts, however quiet the key.
	maxRisk = 0.01
)

// lead returns, in nanoseconds, how long before expiry a refresh should start.
//
// With m reads a life, waits plus c times loads are least when the chance that the load
// ends late is c/m. So a busy key's lead covers a rarer slow load than a quiet key's.
func (r *Rule) lead(l *Life) float64 {
	h, risk := l.history(), maxRisk
	if h.silences > 0 {
		risk = min(risk, loadCostPerLife*r.loadTimes.typical()/l.span()*h.silence)
	}
	usual, slow := r.loadTimes.forecast(l.delta(), h.loads, risk)
	return min(usual+r.Beta*(slow-usual), l.span()/2)
}

// Start returns when a booked refresh of l must start.
func (r *Rule) Start(l *Life) clock.Instant {
	early := r.lead(l) - r.scale(l)*math.Log(1-r.Random())
	return l.Expiry - clock.Instant(math.Ceil(min(early, l.span()/2)))
}

// planWithLead lets the reads that the random term can reach start a refresh themselves.
func (r *Rule) planWithLead(l *Life, lead float64) plan {
	rounded := roundUp(min(lead, l.span()/2))
	return newPlan(min(l.span()/2, float64(rounded.float())+maxDraw*r.scale(l)), rounded)
}

// Unbookable is for a read that should have booked, but whose loader cannot be kept.
// Only a read can then start the refresh, so the lead must also cover the wait for one.
func (r *Rule) Unbookable(l *Life) {
	p := plan(l.plan.Load())
	if p == noRefresh || p.lead() == forced {
		return
	}
	h, forRead := l.history(), MaxLevelling
	if h.silences > 0 {
		// As in lead, the risk that no read comes in time is 1/m, which is the mean silence.
		forRead = min(forRead, -h.silence*math.Log(h.silence))
	}
	wide := r.planWithLead(l, r.Beta*forRead*l.span()+r.lead(l))
	if p.lead() != checkpoint || p.reach() <= wide.reach() { // or else the next visit tries again
		l.plan.Store(uint32(wide))
	}
}
