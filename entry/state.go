package entry

import (
	"math"

	"github.com/xfetch/xfetch/clock"
)

// short is the upper half of a float32: its whole range, to within 0.8%.
type short uint16

// roundUp converts a number that is not negative.
func roundUp(f float64) short {
	return short((math.Float32bits(float32(min(f, math.MaxFloat32/2))) + math.MaxUint16) >> 16)
}

func (s short) float() float32 { return math.Float32frombits(uint32(s) << 16) }

// usage packs how a key has been used:
//
//	bits 0-7    reads of this entry, up to maxReads
//	bits 8-9    refreshes in a row that did not extend the expiry
//	bits 16-31  reads per second over earlier lives, as a short
type usage uint32

// maxReads is where counting stops, so that cores do not fight over a hot
// entry's cache line. A key this hot needs hardly any lead.
const maxReads = 255

func newUsage(pastRate float64, stalls int) usage {
	return usage(roundUp(pastRate))<<16 | usage(stalls)<<8
}

func (u usage) reads() int        { return int(u & maxReads) }
func (u usage) stalls() int       { return int(u >> 8 & 3) }
func (u usage) pastRate() float64 { return float64(short(u >> 16).float()) }

// CountRead notes one read. A count lost in a race does no harm.
func (l *Life) CountRead() {
	if u := l.usage.Load(); u&maxReads != maxReads {
		l.usage.CompareAndSwap(u, u+1)
	}
}

// plan packs the rule's state for one life, as two shorts in nanoseconds:
//
//	bits 0-15   lead, or undecided
//	bits 16-31  reach: further than this from expiry, the rule cannot fire
type plan uint32

const (
	undecided short = math.MaxUint16
	// noRefresh reaches nothing, so that every read of a live value is settled.
	noRefresh plan = 0
)

func newPlan(reach float64, lead short) plan { return plan(roundUp(reach))<<16 | plan(lead) }

func (p plan) reach() float32 { return short(p >> 16).float() }
func (p plan) lead() short    { return short(p) }

// Settled reports whether, at t and at any time before, the value is live and
// no draw could make the rule fire. For most reads this is the whole check.
func (l *Life) Settled(t clock.Instant) bool {
	return float32(l.Expiry-t) > plan(l.plan.Load()).reach()
}

// Suspend stops the rule from firing, until [Rule.Resume]. While a refresh is
// under way, this puts the entry's readers back on the fast path.
func (l *Life) Suspend() { l.plan.Store(uint32(noRefresh)) }
