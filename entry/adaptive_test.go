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
	rule      *Rule
	pause     func() time.Duration // between reads
	took      func() time.Duration
	life      *Life
	now       clock.Instant
	slowReads int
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
	k.life = beginLife(k.rule, k.now, time.Minute, Birth{Previous: k.life, Loaded: true, Took: k.took()})
	for k.now = k.now.Add(k.pause()); k.life.Live(k.now); k.now = k.now.Add(k.pause()) {
		if !k.life.Settled(k.now) {
			if k.slowReads++; k.rule.Due(k.life, k.now) {
				break
			}
		}
	}
	return k.life.Expiry.Sub(k.now)
}

// usualLead is the median over a number of lives.
func (k *trackedKey) usualLead(lives int) time.Duration {
	leads := make([]time.Duration, lives)
	for i := range leads {
		k.live()
		leads[i] = time.Duration(plan(k.life.plan.Load()).lead().float())
	}
	slices.Sort(leads)
	return leads[lives/2]
}

func adaptiveKey(pause, took func() time.Duration) *trackedKey {
	return &trackedKey{rule: seededRule(Adaptive, 1), pause: pause, took: took}
}

func TestAdaptiveLeadIsTheOptimumForPoissonReads(t *testing.T) {
	for _, readsPerLife := range []float64{20, 100, 1000} {
		silence := float64(time.Minute) / readsPerLife
		k := adaptiveKey(poissonPauses(time.Duration(silence)), always(time.Millisecond))
		assert.InEpsilon(t, silence*math.Log(readsPerLife/loadCost), k.usualLead(200), 0.15, "%v reads", readsPerLife)
	}
}

func TestAdaptiveTakesABurstForOneRead(t *testing.T) {
	between, reads := poissonPauses(3*time.Second), 0
	bursts := func() time.Duration {
		if reads++; reads%50 != 0 {
			return time.Millisecond
		}
		return between()
	}
	single := adaptiveKey(poissonPauses(3*time.Second), always(time.Millisecond))
	assert.InEpsilon(t, single.usualLead(200), adaptiveKey(bursts, always(time.Millisecond)).usualLead(200), 0.15)
}

func TestAdaptiveNeverMissesAPoller(t *testing.T) {
	for _, period := range []time.Duration{100 * time.Millisecond, time.Second, time.Minute / probesPerLife, 4 * time.Second, 15 * time.Second} {
		k := adaptiveKey(always(period), always(time.Millisecond))
		for range 200 {
			assert.Positive(t, k.live(), "every %v", period)
		}
	}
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

func TestAdaptiveFollowsAChange(t *testing.T) {
	t.Run("to slower loads", func(t *testing.T) {
		k := adaptiveKey(poissonPauses(20*time.Millisecond), logNormalTimes(20*time.Millisecond, 0.3))
		k.usualLead(100)
		k.took = logNormalTimes(2*time.Second, 0.3)
		k.usualLead(3)
		assert.Greater(t, k.usualLead(3), 2*time.Second)
	})
	t.Run("to fewer reads", func(t *testing.T) {
		k := adaptiveKey(poissonPauses(10*time.Millisecond), always(time.Millisecond))
		k.usualLead(20)
		k.pause = poissonPauses(2 * time.Second)
		assert.Greater(t, k.usualLead(1), 4*time.Second)
	})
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
	assert.Less(t, k.slowReads/lives, 3*probesPerLife, "of 60,000 reads a life")
}

func TestAdaptiveScattersOnlyLivesThatMayHaveBegunTogether(t *testing.T) {
	const keys, ttl = 200, time.Minute
	loaded := func(old *Life) Birth { return Birth{Previous: old, Loaded: true, Took: time.Millisecond} }
	for name, c := range map[string]struct {
		after     time.Duration
		birth     func(old *Life) Birth
		scattered bool
	}{
		"a first load":       {0, func(*Life) Birth { return loaded(nil) }, true},
		"a Set":              {55 * time.Second, func(old *Life) Birth { return Birth{Previous: old} }, true},
		"an early Reload":    {time.Second, loaded, true},
		"a load past expiry": {2 * ttl, loaded, true},
		"a refresh":          {55 * time.Second, loaded, false},
	} {
		r := seededRule(Adaptive, 1)
		var gaps []time.Duration
		for range keys {
			now := clock.Instant(c.after)
			l := beginLife(r, now, ttl, c.birth(beginLife(r, 0, ttl, loaded(nil))))
			for l.Live(now) && !fires(r, l, now) {
				now = now.Add(20 * time.Millisecond)
			}
			gaps = append(gaps, l.Expiry.Sub(now))
		}
		assert.Equal(t, c.scattered, slices.Max(gaps)-slices.Min(gaps) > 5*time.Second, name)
	}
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

// BenchmarkProbe is the dearest read of a live value: one that works out the lead.
func BenchmarkProbe(b *testing.B) {
	k := adaptiveKey(poissonPauses(time.Second), logNormalTimes(time.Second/10, 0.5))
	k.usualLead(20)
	probe, now := newPlan(float64(25*time.Second), probing), k.life.Expiry.Add(-24*time.Second)
	for b.Loop() {
		k.life.plan.Store(uint32(probe))
		k.rule.Due(k.life, now)
	}
}

func TestAdaptiveScattersValuesThatArriveLateInLife(t *testing.T) {
	r, perSecond := seededRule(Adaptive, 1), make([]int, 10)
	for range 800 {
		now := clock.Instant(50 * time.Second)
		l := &Life{Expiry: clock.Instant(time.Minute)}
		r.Begin(l, Birth{Loaded: true, Took: 50 * time.Millisecond}, now)
		for l.Live(now) && !fires(r, l, now) {
			now = now.Add(10 * time.Millisecond)
		}
		perSecond[(l.Expiry.Sub(now)-1)/time.Second]++
	}
	assert.Zero(t, perSecond[0], "none is left to the last second")
	assert.Less(t, slices.Max(perSecond), 140)
}
