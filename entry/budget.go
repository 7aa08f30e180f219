package entry

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/xfetch/xfetch/clock"
)

// The budget at Beta 1. All three grow with Beta. They lie below the promised 15%, 3 and
// 2%, because what a refresh saves is an estimate, and the threshold needs some debt to rise.
const (
	// extraLoads is a share of what coalescing alone would load.
	extraLoads = 0.12
	// loadsPerWait is how many extra loads a saved wait is worth.
	loadsPerWait = 2.5
	// trialLoads is the share that is spent even where no refresh pays, to notice when one does.
	trialLoads = 0.005
)

const (
	// minThreshold lets one recent visit book a refresh.
	minThreshold = 0.8 / fadeLives
	// pollerVisits is the least that a polled key counts for: its next read is as sure as a busy key's.
	pollerVisits = 8
	// gain is the logarithm of how far the threshold rises for a debt of the whole reserve.
	// That takes it beyond visitsPerLife, where no key is booked.
	gain = 6
	// The reserve is how many loads may be saved up or owed: a share of the cache's entries,
	// or enough that the luck of a few keys does not move a small cache's threshold.
	reserveShare, minReserve = 0.25, 64
)

// budget limits the loads that refreshes add to those of coalescing alone: to a share of
// those loads, and to a few for each wait that they save.
//
// To keep a key warm that is visited m times a life saves m waits for each extra load. So
// the busiest keys are booked first, and debt under either limit raises the threshold on m.
// The debt is what refreshes turn out to cost, so the limits hold on traffic that fits no model.
//
// Each refresh is charged as one load. If its value is first read s lives later, coalescing
// alone would have loaded then, and had s more life for it. So the read refunds e^-s of a
// load, and counts as that much of a saved wait.
//
// A value that lies unread may still bring a refund. To ignore that would make keys that
// refresh together shut each other out. To count on all of it would let a whole life of
// useless refreshes start before the first showed as debt. So the budget expects it to be
// wasted in the same proportion as recent refunds were.
type budget struct {
	misses  atomic.Int64 // not yet credited
	updated atomic.Int64 // an instant; written under mu
	futile  sharedFloat  // the recent share of refreshes that did not extend an expiry

	mu sync.Mutex
	// Busy and polled keys go by an account that has only their own refreshes. So waste
	// elsewhere, such as a scan that reads each key twice, does not make them wait.
	all, regular account
}

// account is guarded by the budget's lock, except that its thresholds are read without it.
type account struct {
	overShare, overPay float64 // the debt under each limit, if all of pending is refunded
	pending            float64 // the refunds that unread values would bring if they were read now
	waste              float64 // the recent share of pending that lapsed

	threshold sharedFloat // the least visits a life for a booking
	// pollerThreshold leaves out the expected waste. Pollers that start together all lie
	// unread for a while, and are then all read.
	pollerThreshold sharedFloat
}

// posting is a change to an account, in loads.
type posting struct {
	charged  float64
	pending  float64 // of that, what a read may refund; negative when one has
	refunded float64
}

// post brings the budget up to now, and applies p for a key with history h.
func (r *Rule) post(h history, p posting, span float64, now clock.Instant) {
	b, reserve := &r.budget, max(minReserve, reserveShare*float64(r.Entries()))
	b.mu.Lock()
	defer b.mu.Unlock()
	elapsed := max(0, int64(now)-b.updated.Load())
	b.updated.Add(elapsed)
	lapse, misses := -math.Expm1(-float64(elapsed)/span), float64(b.misses.Swap(0))
	r.postTo(&b.all, p, lapse, misses, reserve)
	if !h.regular() {
		p = posting{}
	}
	r.postTo(&b.regular, p, lapse, misses, reserve)
}

// postTo applies p, after that share of the pending refunds has lapsed.
func (r *Rule) postTo(a *account, p posting, lapse, misses, reserve float64) {
	lapsed, claimed := lapse*a.pending, max(0, -p.pending)
	recent := reserve / 4 // loads: waste must show well before it has used up the reserve
	a.waste = (a.waste*recent + lapsed) / (recent + lapsed + claimed)

	pending := max(0, a.pending-lapsed+p.pending)
	extra := p.charged - p.refunded - (pending - a.pending)
	baseline := misses + p.refunded // the loads that coalescing alone would have made
	perWait := min(r.Beta*loadsPerWait, reserve)
	a.pending = pending
	a.overShare = within(reserve, a.overShare+extra-r.share()*baseline)
	a.overPay = within(reserve, a.overPay+extra-perWait*p.refunded-min(1, r.Beta*trialLoads)*baseline)

	threshold := func(waste float64) float64 {
		lost, saved := waste*pending, (1-waste)*pending
		debt := max(a.overShare+lost, a.overPay+max(0, lost-perWait*saved))
		return minThreshold * math.Exp(gain*min(debt/reserve, 1))
	}
	a.threshold.store(threshold(a.waste))
	a.pollerThreshold.store(threshold(0))
}

func within(limit, x float64) float64 { return min(max(x, -limit), limit) }

// share is the limit on extra loads. No refresh starts in the first half of a life, so loads
// cannot more than double in any case.
func (r *Rule) share() float64 { return min(1, r.Beta*extraLoads) }

// affords reports whether a key with that history and visits a life is worth a refresh.
func (r *Rule) affords(h history, visits, span float64, now clock.Instant) bool {
	const updatesPerLife = 256 // so that most visits take no lock that all shards share
	b := &r.budget
	if float64(int64(now)-b.updated.Load()) > span/updatesPerLife {
		r.post(h, posting{}, span, now)
	}
	threshold := &b.all.threshold
	if h.busy() {
		threshold = &b.regular.threshold
	} else if h.polled {
		threshold, visits = &b.regular.pollerThreshold, max(visits, pollerVisits)
	}
	return visits >= max(minThreshold, threshold.load())
}

// chargeRefresh accounts for a refresh that replaces old. The life that old gives up is
// extra too. Of the part that its lead needed, at most half the budget is charged: otherwise
// a slow origin would use up the budget, and even the busiest keys would expire.
func (r *Rule) chargeRefresh(old *Life, now clock.Instant) {
	span := old.span()
	givenUp := float64(old.Expiry.Sub(now)) / span
	needed := min(givenUp, r.lead(old)/span)
	r.budget.countFutile(0)
	r.post(old.history(), posting{charged: 1 + givenUp - max(0, needed-r.share()/2), pending: 1}, span, now)
}

// ChargeFutile accounts for a refresh of old that brought no later expiry, and so can
// save no wait: it brought the same token again, or nothing to store.
func (r *Rule) ChargeFutile(old *Life, now clock.Instant) {
	if r.Mode == Adaptive {
		r.budget.countFutile(1)
		r.post(old.history(), posting{charged: 1}, old.span(), now)
	}
}

func (b *budget) countFutile(sample float64) {
	share := b.futile.load()
	b.futile.store(share + (sample-share)/minReserve)
}

// rationsReads reports whether even a read within the lead must ask the budget. Such a read
// nearly always saves a wait, so it need not, unless many refreshes are futile.
func (r *Rule) rationsReads() bool { return r.budget.futile.load() > r.share() }

// refundRead accounts for the first read of a refreshed value. A poller's key is meant to
// cost one load a life, so it gets the whole load back, however long it lay unread.
func (r *Rule) refundRead(l *Life, h history, now clock.Instant) {
	due := math.Exp(-max(0, float64(now.Sub(l.Born))) / l.span())
	p := posting{pending: -due, refunded: due}
	if h.polled {
		p.refunded = 1
	}
	r.post(h, p, l.span(), now)
}
