package entry

import (
	"math"
	"time"

	"github.com/xfetch/xfetch/clock"
)

// Mode selects how the lead of the rule is found.
type Mode uint8

const (
	// Adaptive lets a read book the refresh, with a lead that covers a slow load.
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
)

// Rule is the XFetch check. A read refreshes early when
//
//	now + lead - delta*beta*ln(u) >= expiry
//
// with u uniform on (0, 1]. Adaptive puts a quarter of Beta in the random term.
//
// A Rule is safe for concurrent use if its functions are. Due needs no lock. Every
// other method needs a lock that orders the calls for one key.
type Rule struct {
	Mode    Mode
	Beta    float64
	Random  func() float64 // uniform on [0, 1)
	Entries func() int     // of the whole cache

	loadTimes loadTimes
	budget    budget
}

// Birth is how a value came to be.
type Birth struct {
	// Previous is the entry that it replaces, if any.
	Previous *Life
	// Loaded is false for a value that was set, whose load time is unknown.
	Loaded bool
	Took   time.Duration
	// Early marks a refresh that began while Previous was live.
	Early bool
	// Stalled marks one that hardly extended the expiry.
	Stalled bool
}

// Begin prepares a life whose Born and Expiry are set, before it is published.
func (r *Rule) Begin(l *Life, b Birth, now clock.Instant) {
	var h history
	if old := b.Previous; old != nil {
		h = old.history()
		futile := b.Stalled || b.Early && l.NotFound()
		h.booking, h.unread = 0, b.Early && !futile
		if b.Stalled {
			h.stalls = min(h.stalls+1, maxStalls)
		} else {
			h.stalls = 0
		}
		if futile {
			r.ChargeFutile(old, now)
		} else if b.Early && r.Mode == Adaptive {
			r.chargeRefresh(old, now)
		}
	}
	l.setDelta(max(r.deltaOf(b, l.Born < now, &h), minDelta))
	l.remember(h)

	p, left := r.firstPlan(l), max(0, float64(l.Expiry.Sub(now)))
	switch {
	case h.unread:
		p = newPlan(left, checkpoint) // so that the first read is noticed
	case p.lead() != unplanned:
	case l.resting(left - l.span()/visitsPerLife):
		p = newPlan(left-l.span()/visitsPerLife, checkpoint)
	}
	l.plan.Store(uint32(p))
}

// deltaOf returns a new life's delta, and notes its load in h. A value that was
// loaded elsewhere, for a shared tier or a snapshot, brings a delta that is
// smoothed already, and says nothing of how loads vary.
func (r *Rule) deltaOf(b Birth, elsewhere bool, h *history) float64 {
	old := 0.0
	if b.Previous != nil {
		old = b.Previous.delta()
	}
	switch {
	case !b.Loaded && b.Previous != nil:
		return old
	case !b.Loaded:
		return r.loadTimes.typical()
	}
	took := max(float64(b.Took), minDelta)
	r.loadTimes.observe(took)
	if r.Mode != Adaptive || elsewhere {
		h.loads = min(h.loads+1, maxLoads)
		return took
	}
	return r.loadTimes.smooth(old, took, h)
}

// Resume lets the rule fire for l again, after [Life.Suspend].
func (r *Rule) Resume(l *Life) { l.plan.Store(uint32(r.firstPlan(l))) }

// MakeDue makes the next read of l refresh it, however young it is, unless the
// rule never refreshes such a value.
func (r *Rule) MakeDue(l *Life) {
	if r.firstPlan(l) != noRefresh && !l.NotFound() {
		l.plan.Store(uint32(dueNow))
	}
}

// MakeDueAt is MakeDue for the first read from t on. It may come early by 1% of the
// time from t to the expiry.
func (r *Rule) MakeDueAt(l *Life, t clock.Instant) {
	if r.firstPlan(l) != noRefresh && !l.NotFound() {
		l.plan.Store(uint32(newPlan(max(0, float64(l.Expiry.Sub(t))), forced)))
	}
}

// Retry is Resume after a refresh that came to nothing. It allows only a few in a life.
func (r *Rule) Retry(l *Life) {
	h := l.history()
	h.stalls = min(h.stalls+1, maxStalls)
	l.remember(h)
	r.Resume(l)
}

func (r *Rule) firstPlan(l *Life) plan {
	switch {
	case l.NotFound():
		return neverSettled
	case r.Mode == Never || l.history().stalls == maxStalls:
		return noRefresh
	case r.Mode == Adaptive:
		return newPlan(l.span()/2, unplanned)
	case r.Mode == Window:
		return newPlan(r.Beta*l.span(), 0)
	}
	return newPlan(maxDraw*r.scale(l), 0)
}

// Due reports whether a read at now, of a live value, should refresh it at once.
// If the value awaits a visit, that comes first.
func (r *Rule) Due(l *Life, now clock.Instant) bool {
	left := float64(l.Expiry - now)
	p := plan(l.plan.Load())
	if left > float64(p.reach()) || p == neverSettled {
		return false
	}
	if p.lead() == forced {
		return true
	}
	if r.Mode == Window {
		return left <= r.Beta*l.span()
	}
	if p.lead() >= unplanned || l.resting(left) && (r.Mode == Adaptive || l.history().stalls > 0) {
		return false
	}
	return r.draw((left - float64(p.lead().float())) / r.scale(l))
}

// draw reports whether -ln(u) >= x. Since e^x is at least 1 + x + x²/2, nearly
// every draw is decided without the logarithm.
func (r *Rule) draw(x float64) bool {
	if x <= 0 {
		return true
	}
	u := 1 - r.Random()
	return u*(1+x*(1+x/2)) <= 1 && -math.Log(u) >= x
}

// scale is what multiplies -ln(u).
func (r *Rule) scale(l *Life) float64 {
	if r.Mode == Adaptive {
		return drawShare * r.Beta * l.delta()
	}
	return r.Beta * l.delta()
}

// resting reports whether the first half of the life has yet to pass. Resting
// keeps a slow origin, or one that returns the same expiry again, from driving
// refreshes back to back.
func (l *Life) resting(left float64) bool { return left > l.span()/2 }
