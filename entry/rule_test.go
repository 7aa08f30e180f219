package entry

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
)

func seededRule(mode Mode, beta float64) *Rule {
	return &Rule{Mode: mode, Beta: beta, Random: rand.New(rand.NewPCG(1, 2)).Float64, Entries: oneEntry}
}

func oneEntry() int { return 1 }

func beginLife(r *Rule, now clock.Instant, ttl time.Duration, b Birth) *Life {
	l := &Life{Born: now, Expiry: now.Add(ttl)}
	r.Begin(l, b, now)
	return l
}

// fires is the check as the cache makes it.
func fires(r *Rule, l *Life, now clock.Instant) bool {
	if l.Settled(now) {
		return false
	}
	r.Visit(l, Key{Visits: new(Visits)}, now)
	return r.Due(l, now)
}

func TestLifeTakes32Bytes(t *testing.T) { assert.LessOrEqual(t, unsafe.Sizeof(Life{}), uintptr(32)) }

func TestClassicFiresAsThePaperSays(t *testing.T) {
	const reads, delta = 200_000, 100 * time.Millisecond
	for _, beta := range []float64{0.5, 1, 2} {
		r := seededRule(Classic, beta)
		l := beginLife(r, 0, time.Minute, Birth{Loaded: true, Took: delta})
		for distance, want := range map[float64]float64{0.1: 0.905, 1: 0.368, 3: 0.050} {
			now, fired := l.Expiry.Add(-time.Duration(distance*beta*float64(delta))), 0
			for range reads {
				if fires(r, l, now) {
					fired++
				}
			}
			fiveSigma := 5 * math.Sqrt(want*(1-want)/reads)
			assert.InDelta(t, want, float64(fired)/reads, fiveSigma, "beta %v, %v from expiry", beta, distance)
		}
	}
}

func TestDrawAgreesWithTheLogarithm(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200_000 {
		u, x := math.Exp(-5*random.ExpFloat64()), 5*random.NormFloat64()
		r := Rule{Random: func() float64 { return 1 - u }}
		if want := -math.Log(1-r.Random()) >= x; r.draw(x) != want {
			require.Failf(t, "wrong draw", "u %v, x %v: want %v", u, x, want)
		}
	}
}

// The formula is worked out here with the most eager draw that there is, and
// with the lead that the rule would choose if it were asked now.
func TestSettledNeverHidesAReadThatCouldFire(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	eagerest := -math.Log(0x1p-53)
	couldFire := func(r *Rule, l *Life, left float64) bool {
		switch lead := plan(l.plan.Load()).lead(); {
		case r.Mode == Window:
			return left <= r.Beta*l.span()
		case r.Mode == Classic:
			return eagerest*r.scale(l) >= left
		case l.resting(left):
			return false
		case lead >= unplanned:
			return r.lead(l)+eagerest*r.scale(l) >= left
		default:
			return float64(lead.float())+eagerest*r.scale(l) >= left
		}
	}
	settled := 0
	for range 3000 {
		r := &Rule{Mode: []Mode{Adaptive, Classic, Window}[random.IntN(3)], Beta: between(0.01, 10), Random: random.Float64, Entries: oneEntry}
		ttl, readsPerLife := time.Duration(between(1e3, 1e17)), between(1, 300)
		var l *Life
		var now clock.Instant
		for range 3 {
			l = beginLife(r, now, ttl, Birth{Previous: l, Loaded: true, Took: time.Duration(between(1e-5, 1) * float64(ttl))})
			for ; l.Live(now); now += 1 + clock.Instant(random.ExpFloat64()*float64(ttl)/readsPerLife) {
				// The latest instant that is still settled is the one most likely to be wrong.
				edge := l.Expiry - clock.Instant(math.Nextafter32(plan(l.plan.Load()).reach(), math.MaxFloat32)) - 1
				for _, at := range []clock.Instant{now, max(now, edge)} {
					if l.Settled(at) {
						settled++
						if !l.Live(at) || couldFire(r, l, float64(l.Expiry-at)) {
							require.Failf(t, "hidden read", "mode %d, beta %v, TTL %v, %v left", r.Mode, r.Beta, ttl, l.Expiry.Sub(at))
						}
					}
				}
				if fires(r, l, now) {
					break
				}
			}
			assert.False(t, l.Settled(l.Expiry))
		}
	}
	assert.Greater(t, settled, 100_000)
}

func TestWindowFiresOnlyInItsShareOfTheLife(t *testing.T) {
	r := seededRule(Window, 0.1)
	l := beginLife(r, 0, 10*time.Second, Birth{Loaded: true, Took: time.Second})
	assert.False(t, fires(r, l, clock.Instant(8999*time.Millisecond)))
	assert.True(t, fires(r, l, clock.Instant(9001*time.Millisecond)))
}

func TestNoRefresh(t *testing.T) {
	slow := Birth{Loaded: true, Took: time.Hour}
	t.Run("under Never", func(t *testing.T) {
		l := beginLife(seededRule(Never, 1), 0, time.Second, slow)
		assert.True(t, l.Settled(l.Expiry-1))
	})
	t.Run("of a not-found", func(t *testing.T) {
		l := &new(Extended[int, int]).Init(Extra{NotFound: true}).Life
		l.Expiry = 1000
		r := seededRule(Adaptive, 1)
		r.Begin(l, slow, 0)
		l.Suspend()
		assert.False(t, l.Settled(0), "the fast path serves only values")
		assert.False(t, fires(r, l, l.Expiry-1))
	})
	for _, mode := range []Mode{Adaptive, Classic} {
		t.Run("while suspended", func(t *testing.T) {
			r := seededRule(mode, 1)
			l := beginLife(r, 0, time.Second, slow)
			l.Suspend()
			assert.False(t, fires(r, l, l.Expiry-1))
			r.Resume(l)
			assert.True(t, fires(r, l, l.Expiry-1))
		})
		t.Run("after three that did not extend the expiry", func(t *testing.T) {
			r := seededRule(mode, 1)
			l, refreshes := beginLife(r, 0, time.Minute, slow), 0
			for now := clock.Instant(0); l.Live(now); now = now.Add(10 * time.Millisecond) {
				if fires(r, l, now) {
					refreshes++
					l = beginLife(r, now, l.Expiry.Sub(now), Birth{Previous: l, Loaded: true, Took: time.Hour, Stalled: true})
				}
			}
			assert.Equal(t, 3, refreshes)
			l = beginLife(r, l.Expiry, time.Minute, Birth{Previous: l, Loaded: true, Took: time.Hour})
			assert.True(t, fires(r, l, l.Expiry-1), "a new expiry starts afresh")
		})
	}
}

func TestDelta(t *testing.T) {
	const ms = time.Millisecond
	r := seededRule(Classic, 1)
	assert.Equal(t, time.Microsecond, beginLife(r, 0, time.Minute, Birth{}).Delta(), "never zero")
	first := beginLife(r, 0, time.Minute, Birth{Loaded: true, Took: 10 * ms})
	second := beginLife(r, 0, time.Minute, Birth{Previous: first, Loaded: true, Took: 40 * ms})
	assert.Equal(t, 40*ms, second.Delta(), "Classic takes the last load")
	assert.Equal(t, 40*ms, beginLife(r, 0, time.Minute, Birth{Previous: second}).Delta(), "Set keeps the key's")
	assert.InEpsilon(t, 20*ms, beginLife(r, 0, time.Minute, Birth{}).Delta(), 0.001, "Set of a new key takes the cache's")
}

func TestExtremeValuesStillRefresh(t *testing.T) {
	for _, mode := range []Mode{Adaptive, Classic} {
		for _, beta := range []float64{math.SmallestNonzeroFloat64, 1, math.MaxFloat64} {
			for _, ttl := range []time.Duration{1, time.Second, math.MaxInt64} {
				for _, took := range []time.Duration{0, time.Second, math.MaxInt64} {
					r := seededRule(mode, beta)
					l := beginLife(r, 0, ttl, Birth{Loaded: true, Took: took})
					l = beginLife(r, 0, ttl, Birth{Previous: l, Loaded: true, Took: took})
					for tenth := range clock.Instant(10) {
						fires(r, l, l.Expiry/10*tenth)
					}
					fired := fires(r, l, l.Expiry-1)
					assert.False(t, math.IsNaN(float64(plan(l.plan.Load()).reach())))
					assert.False(t, l.Settled(l.Expiry))
					if beta >= 1 && ttl > 1 {
						assert.True(t, fired, "mode %d, beta %v, TTL %v, load %v", mode, beta, ttl, took)
					}
				}
			}
		}
	}
}

func TestHistorySurvivesPacking(t *testing.T) {
	for _, want := range []history{
		{silence: 1},
		{silence: 1e-9, silences: 1, loads: 2, stalls: 1, booking: 1},
		{silence: 0.99, silences: maxSilences, loads: maxLoads, stalls: maxStalls, polled: true, unread: true, booking: MaxBooking},
		{silence: 0.0123, unread: true},
	} {
		var l Life
		l.remember(want)
		got := l.history()
		assert.InEpsilon(t, want.silence, got.silence, 1.0/32)
		got.silence = want.silence
		assert.Equal(t, want, got)
	}
}

func BenchmarkDueInsideTheWindow(b *testing.B) {
	r := &Rule{Mode: Classic, Beta: 1, Random: rand.Float64}
	l := beginLife(r, 0, time.Minute, Birth{Loaded: true, Took: time.Second})
	for b.Loop() {
		r.Due(l, l.Expiry.Add(-20*time.Second))
	}
}
