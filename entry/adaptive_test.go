package entry

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/clock"
)

// trackedKey reads one key, life after life, with a TTL of one minute.
type trackedKey struct {
	rule       *Rule
	pause      func() time.Duration // between reads
	took       func() time.Duration
	life       *Life
	now        clock.Instant
	slowReads  int
	visits     Visits
	cannotBook bool
}

func always(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

func poissonPauses(mean time.Duration) func() time.Duration {
	random := rand.New(rand.NewPCG(7, 8))
	return func() time.Duration { return time.Duration(random.ExpFloat64() * float64(mean)) }
}

func logNormalTimes(median time.Duration, sigma float64) func() time.Duration {
	random := rand.New(rand.NewPCG(9, 10))
	return func() time.Duration { return time.Duration(float64(median) * math.Exp(sigma*random.NormFloat64())) }
}

// live returns how long before expiry the next life was refreshed, or at most
// zero if it expired.
func (k *trackedKey) live() time.Duration {
	r, key, start := k.rule, Key{Visits: &k.visits}, clock.Never
	early := k.life != nil && k.life.Live(k.now)
	k.life = beginLife(r, k.now, time.Minute, Birth{Previous: k.life, Loaded: true, Took: k.took(), Early: early})
	if !early {
		r.CountMiss(k.life, key, k.now)
	}
	for k.now = k.now.Add(k.pause()); k.now < start && k.life.Live(k.now); k.now = k.now.Add(k.pause()) {
		if k.life.Settled(k.now) {
			continue
		}
		k.slowReads++
		if book := r.Visit(k.life, key, k.now); book && k.cannotBook {
			r.Unbookable(k.life)
		} else if book {
			start = r.Start(k.life)
			k.life.SetBooking(1)
		}
		if r.Due(k.life, k.now) {
			break
		}
	}
	k.now = min(k.now, start)
	return k.life.Expiry.Sub(k.now)
}

// usualLead is the median over a number of lives.
func (k *trackedKey) usualLead(lives int) time.Duration {
	leads := make([]time.Duration, lives)
	for i := range leads {
		leads[i] = k.live()
	}
	slices.Sort(leads)
	return leads[lives/2]
}

func adaptiveKey(pause, took func() time.Duration) *trackedKey {
	return &trackedKey{rule: seededRule(Adaptive, 1), pause: pause, took: took}
}

func TestABookedRefreshGivesUpNoLifeForSilence(t *testing.T) {
	for _, mean := range []time.Duration{10 * time.Millisecond, time.Second, 6 * time.Second} {
		lead := adaptiveKey(poissonPauses(mean), always(10*time.Millisecond)).usualLead(100)
		assert.Greater(t, lead, 10*time.Millisecond)
		assert.Less(t, lead, 40*time.Millisecond)
	}
}

func TestABusierKeyCoversARarerSlowLoad(t *testing.T) {
	lead := func(mean time.Duration) time.Duration {
		return adaptiveKey(poissonPauses(mean), logNormalTimes(100*time.Millisecond, 0.7)).usualLead(200)
	}
	assert.Greater(t, lead(10*time.Millisecond), 3*lead(3*time.Second)/2)
}

func TestReadRate(t *testing.T) {
	for _, pause := range []time.Duration{10 * time.Millisecond, time.Second, 10 * time.Second} {
		k := adaptiveKey(poissonPauses(pause), always(time.Millisecond))
		k.usualLead(30)
		assert.InDelta(t, 0, math.Log2(k.rule.ReadRate(k.life, Key{Visits: &k.visits}, k.now)*pause.Seconds()), 1, pause)
	}
}

func TestABurstIsOneVisit(t *testing.T) {
	r, key := seededRule(Adaptive, 1), Key{Visits: new(Visits)}
	l := beginLife(r, 0, time.Minute, Birth{Loaded: true})
	for now := clock.Instant(20 * time.Second); now < clock.Instant(22*time.Second); now = now.Add(time.Millisecond) {
		r.Visit(l, key, now)
	}
	assert.InEpsilon(t, 1.0/fadeLives, key.Visits.perLife(0, l.span(), clock.Instant(20*time.Second)), 0.01)
}

func TestAKeyThatCannotBeBookedIsRefreshedByARead(t *testing.T) {
	for _, period := range []time.Duration{100 * time.Millisecond, time.Second, time.Minute / visitsPerLife, 4 * time.Second, 15 * time.Second} {
		k := adaptiveKey(always(period), always(time.Millisecond))
		k.cannotBook = true
		k.live()
		for range 100 {
			assert.Positive(t, k.live(), "every %v", period)
		}
	}
	k := adaptiveKey(poissonPauses(time.Second), always(time.Millisecond))
	k.cannotBook = true
	assert.InDelta(t, 4*time.Second, k.usualLead(100), float64(2*time.Second), "a few silences")
}

func TestABusyKeyStaysBookedUntilItsReadsStop(t *testing.T) {
	confirmed := func(pause, from, until time.Duration) bool {
		r, key := seededRule(Adaptive, 1), Key{Visits: new(Visits)}
		l := beginLife(r, 0, time.Minute, Birth{Loaded: true})
		for now := from; now < until; now += pause {
			r.Visit(l, key, clock.Instant(now))
		}
		return r.Confirm(l, key, l.Expiry-1)
	}
	assert.True(t, confirmed(time.Millisecond, 0, 53*time.Second), "a short pause")
	assert.False(t, confirmed(time.Millisecond, 0, 40*time.Second))
	assert.True(t, confirmed(3*time.Second, 0, 45*time.Second), "a quieter key may pause for longer")
	assert.False(t, confirmed(3*time.Second, 0, 30*time.Second))
}

func TestOnlyAQuietKeyThatKeepsComingBackIsRenewed(t *testing.T) {
	renewable := func(pause time.Duration, lives int) bool {
		k := adaptiveKey(always(pause), always(time.Millisecond))
		k.usualLead(lives)
		return k.rule.Renewable(k.life, Key{Visits: &k.visits}, k.now)
	}
	assert.False(t, renewable(40*time.Second, 1), "read twice")
	assert.True(t, renewable(25*time.Second, 10))
	assert.False(t, renewable(time.Second, 10), "a busy key's next read books again")
}

func TestASlowOriginDoesNotUseUpTheBudget(t *testing.T) {
	k := adaptiveKey(poissonPauses(2*time.Second), always(8*time.Second))
	k.usualLead(1000)
	assert.Greater(t, k.usualLead(20), 8*time.Second)
	assert.True(t, k.rule.affords(k.life.history(), 1, k.life.span(), k.now))
}

func TestTheFirstLeadHasAMargin(t *testing.T) {
	assert.Greater(t, adaptiveKey(always(20*time.Second), always(time.Second)).live(), 3*time.Second)
}

func TestAdaptiveLeadCoversUnevenLoads(t *testing.T) {
	const median = 200 * time.Millisecond
	steady := adaptiveKey(poissonPauses(20*time.Millisecond), always(median)).usualLead(100)
	uneven := adaptiveKey(poissonPauses(20*time.Millisecond), logNormalTimes(median, 0.8)).usualLead(100)
	assert.Greater(t, steady, 3*median/2, "a margin even for a steady origin")
	assert.Less(t, steady, 3*median)
	assert.Greater(t, uneven, 8*median)
}

func TestAdaptiveIsNotAlarmedByQuickLoads(t *testing.T) {
	loads := 0
	k := adaptiveKey(poissonPauses(20*time.Millisecond), func() time.Duration {
		loads++
		return []time.Duration{100 * time.Microsecond, 100 * time.Millisecond}[loads%2]
	})
	assert.Less(t, k.usualLead(100), time.Second)
}

func TestAdaptiveFollowsAKeyWhoseLoadsSlowDown(t *testing.T) {
	k := adaptiveKey(poissonPauses(time.Second), logNormalTimes(20*time.Millisecond, 0.3))
	k.usualLead(pooledLoads)
	k.took = logNormalTimes(2*time.Second, 0.3)
	k.usualLead(3)
	assert.Greater(t, k.usualLead(3), 2*time.Second)
}

func TestOneSlowLoadDoesNotWidenTheLeadForLong(t *testing.T) {
	k := adaptiveKey(poissonPauses(time.Second), always(10*time.Millisecond))
	k.usualLead(10)
	k.took = always(10 * time.Second)
	k.live()
	k.took = always(10 * time.Millisecond)
	k.usualLead(10)
	assert.Less(t, k.usualLead(10), time.Second)
}

func TestAdaptiveKeepsASlowKeyApartFromTheRest(t *testing.T) {
	quick := adaptiveKey(poissonPauses(100*time.Millisecond), logNormalTimes(10*time.Millisecond, 0.3))
	quick.usualLead(300)
	slow := &trackedKey{rule: quick.rule, pause: quick.pause, took: logNormalTimes(2*time.Second, 0.3)}
	assert.Greater(t, slow.usualLead(5), 3*time.Second)
	assert.Less(t, quick.usualLead(5), time.Second)
}

func TestAdaptiveLeadRisesWithBeta(t *testing.T) {
	var last time.Duration
	for _, beta := range []float64{0.1, 0.5, 1, 2, 4} {
		k := &trackedKey{rule: seededRule(Adaptive, beta), pause: poissonPauses(time.Second), took: logNormalTimes(time.Second/10, 0.5)}
		lead := k.usualLead(100)
		assert.Greater(t, lead, last, "beta %v", beta)
		last = lead
	}
}

func TestAdaptiveRestsForHalfALife(t *testing.T) {
	k := &trackedKey{rule: seededRule(Adaptive, 100), pause: poissonPauses(10 * time.Millisecond), took: always(5 * time.Minute)}
	for range 20 {
		gap := k.live()
		assert.LessOrEqual(t, gap, 30*time.Second)
		assert.Greater(t, gap, 29*time.Second)
	}
}

func TestAdaptiveKeepsABusyKeyOnTheFastPath(t *testing.T) {
	const lives = 20
	k := adaptiveKey(always(time.Millisecond), always(time.Millisecond))
	k.live()
	k.slowReads = 0
	k.usualLead(lives)
	assert.Less(t, k.slowReads/lives, 2*visitsPerLife, "of 60,000 reads a life")
}

func TestValuesLoadedElsewhereDoNotHideHowLoadsVary(t *testing.T) {
	k := adaptiveKey(poissonPauses(time.Second), logNormalTimes(time.Second/10, 0.8))
	k.usualLead(100)
	before := k.rule.loadTimes.variance()
	for range 1000 {
		adopted := &Life{Born: k.now - 1, Expiry: k.now.Add(time.Minute)}
		k.rule.Begin(adopted, Birth{Previous: k.life, Loaded: true, Took: time.Second / 8}, k.now)
		k.life = adopted
	}
	assert.Equal(t, before, k.rule.loadTimes.variance())
	assert.Equal(t, time.Second/8, k.life.Delta())
}

// BenchmarkVisit is the dearest read of a live value: one that works out the lead.
func BenchmarkVisit(b *testing.B) {
	k := adaptiveKey(poissonPauses(time.Second), logNormalTimes(time.Second/10, 0.5))
	k.usualLead(20)
	due, now := newPlan(float64(25*time.Second), checkpoint), k.life.Expiry.Add(-24*time.Second)
	for b.Loop() {
		k.life.plan.Store(uint32(due))
		k.rule.Visit(k.life, Key{Visits: &k.visits}, now)
	}
}
