package entry

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
)

// Mode selects how the lead of the rule is found.
type Mode uint8

const (
	// Adaptive takes the lead from the key's own read rate.
	Adaptive Mode = iota
	// Classic has no lead: XFetch as published.
	Classic
	// Never does not refresh early.
	Never
	// Window refreshes on any read in the last Beta of a life, as a fraction.
	// It is the baseline that the simulator compares the others with.
	Window
)

const (
	// maxDraw bounds -ln(u) for a u of 53 bits, with room for rounding.
	maxDraw = 36.8
	// minDelta stands in for a load too quick for the clock to see.
	minDelta = float64(time.Microsecond)
	// maxStalls is how many refreshes in a row may bring back the same expiry
	// before the value is left to run out.
	maxStalls = 3
)

// Rule is the XFetch check. A read refreshes early when
//
//	now + lead - delta*beta*ln(u) >= expiry
//
// with u uniform on (0, 1]. It is safe for concurrent use if Random is.
type Rule struct {
	Mode   Mode
	Beta   float64
	Random func() float64 // uniform on [0, 1)

	// typicalDelta is the float32 bits of a moving average over all keys, for
	// values that were set and not loaded. An update lost in a race does no harm.
	typicalDelta atomic.Uint32
}

// Birth is how a value came to be.
type Birth struct {
	// Previous is the entry that it replaces, if any.
	Previous *Life
	// Loaded is false for a value that was set, whose load time is unknown.
	Loaded bool
	Took   time.Duration
	// Stalled marks an early refresh that hardly extended the expiry.
	Stalled bool
}

// Begin prepares a life whose Born and Expiry are set, before it is published.
func (r *Rule) Begin(l *Life, b Birth, now clock.Instant) {
	l.delta = float32(max(r.deltaOf(b), minDelta))
	if b.Previous != nil {
		stalls := 0
		if b.Stalled {
			stalls = min(usage(b.Previous.usage.Load()).stalls()+1, maxStalls)
		}
		l.usage.Store(uint32(newUsage(b.Previous.readRate(now), stalls)))
	}
	r.Resume(l)
}

func (r *Rule) deltaOf(b Birth) float64 {
	typical := float64(math.Float32frombits(r.typicalDelta.Load()))
	if !b.Loaded {
		if b.Previous != nil {
			return float64(b.Previous.delta)
		}
		return typical
	}
	took := float64(b.Took)
	r.typicalDelta.Store(math.Float32bits(float32(smooth(typical, took))))
	if r.Mode == Adaptive && b.Previous != nil {
		return smooth(float64(b.Previous.delta), took)
	}
	return took
}

// Resume lets the rule fire for l, as it could when l began.
func (r *Rule) Resume(l *Life) {
	var p plan
	switch {
	case r.Mode == Never || l.NotFound() || usage(l.usage.Load()).stalls() == maxStalls:
		p = noRefresh
	case r.Mode == Adaptive:
		p = newPlan(l.span()/2, undecided)
	case r.Mode == Window:
		p = newPlan(r.Beta*l.span(), 0)
	default:
		p = newPlan(maxDraw*r.Beta*float64(l.delta), 0)
	}
	l.plan.Store(uint32(p))
}

// Due reports whether a read at now, of a live value, should refresh it.
func (r *Rule) Due(l *Life, now clock.Instant) bool {
	left := float64(l.Expiry - now)
	p := plan(l.plan.Load())
	if left > float64(p.reach()) {
		return false
	}
	if r.Mode == Window {
		return left <= r.Beta*l.span()
	}
	// Resting for half a life keeps a slow origin, or one that returns the same
	// expiry again, from driving refreshes back to back.
	if rests := r.Mode == Adaptive || usage(l.usage.Load()).stalls() > 0; rests && left > l.span()/2 {
		return false
	}
	scale := r.Beta * float64(l.delta)
	lead := p.lead()
	if lead == undecided {
		lead = roundUp(r.lead(l, now))
		reach := min(l.span()/2, float64(lead.float())+maxDraw*scale)
		if !l.plan.CompareAndSwap(uint32(p), uint32(newPlan(reach, lead))) {
			return r.Due(l, now) // another reader decided first
		}
	}
	return float64(lead.float())-scale*math.Log(1-r.Random()) >= left
}
