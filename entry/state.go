package entry

import (
	"math"
	"sync/atomic"

	"github.com/xfetch/xfetch/clock"
)

// short is the upper half of a float32: its whole range, to within 0.8%.
type short uint16

// roundUp converts a number that is not negative.
func roundUp(f float64) short {
	return short((math.Float32bits(float32(min(f, math.MaxFloat32/2))) + math.MaxUint16) >> 16)
}

func (s short) float() float32 { return math.Float32frombits(uint32(s) << 16) }

// sharedFloat is a statistic that any goroutine may update. An update lost in a
// race does no harm.
type sharedFloat struct{ bits atomic.Uint32 }

func (s *sharedFloat) load() float64   { return float64(math.Float32frombits(s.bits.Load())) }
func (s *sharedFloat) store(f float64) { s.bits.Store(math.Float32bits(float32(f))) }

// history is what the rule knows of a key, apart from its count of visits. Each life
// hands it to the next.
type history struct {
	silence  float64 // the mean wait for the key's next read, as a share of a life
	silences int     // samples in that mean, up to maxSilences
	polled   bool    // the last silence was as long as the mean
	loads    int     // samples in delta, up to maxLoads
	stalls   int     // refreshes in a row that did not extend the expiry

	// These are not handed on.
	unread  bool // the value came from a refresh, and has not been read
	booking int  // see [Life.Booking]
}

// A history packs into 32 bits, from the lowest: 2 of stalls, 4 of loads, 4 of silences,
// polled, unread, 9 of the logarithm of silence, and 11 of booking. The counts stop at
// what their bits hold, and from there on old samples fade.
const (
	maxStalls   = 1<<2 - 1
	maxLoads    = 1<<4 - 1
	maxSilences = 1<<4 - 1
	// MaxBooking is the largest number that [Life.SetBooking] takes.
	MaxBooking = 1<<11 - 1

	loadsShift    = 2
	silencesShift = 6
	polledBit     = 1 << 10
	unreadBit     = 1 << 11
	silenceShift  = 12
	bookingShift  = 21

	// The silence is kept as a float32's bits below those of 1, with 4 bits of fraction.
	one, droppedBits, maxSilenceSteps = 0x3f80_0000, 23 - 4, 1<<9 - 1
)

func (l *Life) history() history {
	bits := l.past.Load()
	return history{
		silence:  float64(math.Float32frombits(one - bits>>silenceShift&maxSilenceSteps<<droppedBits)),
		silences: int(bits >> silencesShift & maxSilences),
		polled:   bits&polledBit != 0,
		loads:    int(bits >> loadsShift & maxLoads),
		stalls:   int(bits & maxStalls),
		unread:   bits&unreadBit != 0,
		booking:  int(bits >> bookingShift),
	}
}

func (l *Life) remember(h history) {
	const half = 1 << (droppedBits - 1) // rounds to the nearest, so that the mean does not drift
	steps := min((one-math.Float32bits(float32(min(h.silence, 1)))+half)>>droppedBits, maxSilenceSteps)
	bits := steps<<silenceShift | uint32(h.booking)<<bookingShift | uint32(h.silences<<silencesShift|h.loads<<loadsShift|h.stalls)
	if h.polled {
		bits |= polledBit
	}
	if h.unread {
		bits |= unreadBit
	}
	l.past.Store(bits)
}

// Booking returns the number by which the entry's booking can be found, or 0 if it has none.
func (l *Life) Booking() int { return int(l.past.Load() >> bookingShift) }

// SetBooking records that number. It needs the key's lock.
func (l *Life) SetBooking(n int) {
	l.past.Store(l.past.Load()&(1<<bookingShift-1) | uint32(n)<<bookingShift)
}

// plan says which reads of a value have work to do, and what. It is two shorts, in nanoseconds:
//
//	bits 0-15   lead, or one of the three marks below
//	bits 16-31  reach: further than this from expiry, a read has nothing to do
type plan uint32

const (
	// forced makes the first read within reach refresh the value.
	forced short = math.MaxUint16 - 2
	// unplanned means that the lead has not been worked out. The first read within reach does that.
	unplanned short = math.MaxUint16 - 1
	// checkpoint is like unplanned, and that read also counts as a visit.
	checkpoint short = math.MaxUint16
	// noRefresh has a reach of zero, so every read of a live value stays on the fast path.
	noRefresh plan = 0
	// neverSettled has an infinite reach, and starts no refresh. It keeps a not-found off
	// the fast path, which then need not look at Extra.
	neverSettled plan = 0x7f80 << 16 // infinity
	// dueNow makes the next read refresh the value, however young it is.
	dueNow plan = 0x7f7f<<16 | plan(forced) // the largest finite short
)

func newPlan(reach float64, lead short) plan { return plan(roundUp(reach))<<16 | plan(lead) }

func (p plan) reach() float32 { return short(p >> 16).float() }
func (p plan) lead() short    { return short(p) }

// Settled reports whether, at t and at any time before, the value is live and
// the rule has nothing to do: no draw could make it fire. For most reads this is
// the whole check. It is never true of a not-found.
func (l *Life) Settled(t clock.Instant) bool {
	return float32(l.Expiry-t) > plan(l.plan.Load()).reach()
}

// Suspend stops the rule from firing, until [Rule.Resume]. While a refresh is
// under way, this puts the entry's readers back on the fast path.
func (l *Life) Suspend() {
	if !l.NotFound() {
		l.plan.Store(uint32(noRefresh))
	}
}
