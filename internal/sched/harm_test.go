package sched_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/internal/sched"
)

func TestAHealthyOriginIsNeverLimited(t *testing.T) {
	for name, shape := range shapes {
		for _, patience := range []time.Duration{ms / 10, 10 * ms, 60 * ms} {
			eachSeed(t, func(t *testing.T, seed uint64) {
				got := world{seed: seed, lasts: time.Minute, streams: []stream{{rate: 200, patience: patience, service: shape(40 * ms)}}}.play().all()
				assert.Zero(t, got.held())
				assert.Greater(t, got.stored(), 0.999)
			}, name, patience)
		}
	}
}

func TestAnOriginThatBecomesSlowerIsNotLimited(t *testing.T) {
	for name, shape := range shapes {
		for _, patience := range []time.Duration{10 * ms, 300 * ms, 500 * ms} {
			eachSeed(t, func(t *testing.T, seed uint64) {
				slower := shape(40*ms).from(10*second, shape(400*ms))
				got := world{seed: seed, lasts: 2 * time.Minute, streams: []stream{{rate: 200, patience: patience, service: slower}}}.play().all()
				assert.Zero(t, got.held())
				if name != "log-normal" || patience == 10*ms { // or loads that just reach their callers may be in a queue
					assert.Greater(t, got.between(100*second, forever).stored(), 0.95, "loads whose callers have left go on again")
				}
			}, name, patience)
		}
	}
}

// slowingDown looks like a queue that builds up, though the origin has room for all.
func slowingDown(from, to time.Duration, first, last time.Duration) service {
	return func(random *rand.Rand, now time.Duration) time.Duration {
		progress := min(1, max(0, float64(now-from)/float64(to-from)))
		return about(first+time.Duration(progress*float64(last-first)))(random, now)
	}
}

func TestALimitThatDoesNotHelpIsLifted(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		slowing := slowingDown(5*second, 15*second, 50*ms, 1500*ms)
		r := world{seed: seed, lasts: 40 * second, streams: []stream{
			{Target: class("hurried"), rate: 200, patience: second, service: slowing},
			{Target: class("patient"), rate: 200, patience: 5 * second, service: slowing},
		}}.play()
		assert.Positive(t, r.byStream[0].held())
		assert.Zero(t, r.byStream[0].between(20*second, forever).held())
		assert.Zero(t, r.byStream[1].held())
	})
}

func TestBesideOneThatHangsOrIsSlow(t *testing.T) {
	const from, to = 10 * second, 50 * second
	sick := map[string]stream{
		"hangs":                        {rate: 600, patience: second, service: about(20*ms).from(from, hangs).from(to, about(20*ms))},
		"hangs from its first load":    {rate: 600, patience: second, service: hangs},
		"is slow":                      {rate: 800, patience: second, service: about(2 * second)},
		"becomes slow, and varies":     {rate: 800, patience: second, service: about(20*ms).from(from, logNormal(4*second, 1))},
		"has polls that clients leave": {rate: 30, patience: 25 * second, service: logNormal(40*second, 1), passed: true},
	}
	for name, neighbour := range sick {
		for _, apart := range []sched.Target{{Origin: "b"}, {Class: "b"}, {}} {
			for cancel := range usefulAtLeast {
				eachSeed(t, func(t *testing.T, seed uint64) {
					neighbour.Target = apart
					healthy := world{seed: seed, cancel: cancel, lasts: to + 10*second, streams: []stream{
						{rate: 50, patience: second, service: logNormal(20*ms, 0.5)}, neighbour,
					}}.play().byStream[0]
					assert.Zero(t, healthy.held())
					assert.Equal(t, 1.0, healthy.answered())
				}, name, apart, cancel)
			}
		}
	}
}

func TestAfterAStall(t *testing.T) {
	const from, to = 20 * second, 40 * second
	for _, c := range []struct{ before, after, patience time.Duration }{
		{second, second, 3 * second}, {second, second, 1500 * ms}, {5 * second, 5 * second, 10 * second},
		{200 * ms, 700 * ms, 3 * second}, {200 * ms, 2600 * ms, 3 * second}, {40 * ms, 40 * ms, 800 * ms},
	} {
		for _, sigma := range []float64{0.05, 0.5} {
			speeds := logNormal(c.before, sigma).from(to, logNormal(c.after, sigma))
			for name, stall := range map[string]service{"held": speeds.stalled(from, to), "lost": speeds.from(from, hangs).from(to, speeds)} {
				for _, cancel := range []cancellation{heeded, unheard} {
					eachSeed(t, func(t *testing.T, seed uint64) {
						w := world{seed: seed, cancel: cancel, lasts: to + 30*second, streams: []stream{{rate: 100, patience: c.patience, service: stall}}}
						assert.Zero(t, w.play().all().held())
					}, c, sigma, name, cancel)
				}
			}
		}
	}
}

// Clients retry, so a surge often follows a stall. It is not the cause, and a limit would not help.
func TestASurgeThatFollowsAStallIsNotLimited(t *testing.T) {
	const from, to = 20 * second, 40 * second
	eachSeed(t, func(t *testing.T, seed uint64) {
		stall := about(40*ms).stalled(from, to)
		r := world{seed: seed, lasts: to + 10*second, streams: []stream{
			{rate: 100, patience: 800 * ms, service: stall},
			{rate: 400, from: from + 5*second, to: to, patience: 800 * ms, service: stall},
		}}.play()
		assert.Zero(t, r.all().held())
	})
}

func TestABurstOfCallersTooHurriedForASlowClassIsNotLimited(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		r := world{seed: seed, lasts: 50 * second, streams: []stream{
			{rate: 1, patience: 10 * second, service: about(2 * second)},
			{rate: 300, from: 30 * second, to: 40 * second, patience: 300 * ms, service: about(2 * second)},
		}}.play()
		assert.Zero(t, r.all().held())
	})
}

// With no cache, the calls of those who have left are cancelled, and leave the pool's queue.
func TestAStalledPoolIsLeftNoBacklog(t *testing.T) {
	const from, to = 10 * second, 30 * second
	for _, classes := range []int{1, 5000} {
		for _, c := range []struct {
			pool           int
			took, patience time.Duration
		}{{8, 40 * ms, 800 * ms}, {200, second, 3 * second}} {
			eachSeed(t, func(t *testing.T, seed uint64) {
				w := world{seed: seed, lasts: to + 10*second, streams: []stream{
					{rate: 100, classes: classes, pool: &pool{size: c.pool}, patience: c.patience, service: about(c.took).stalled(from, to)},
				}}
				assert.InDelta(t, w.playWithNoCache().all().between(to, forever).answered(), w.play().all().between(to, forever).answered(), 0.01)
			}, classes, c)
		}
	}
}

func TestLoadersThatHangAreBoundedAndDoNotOutlastTheOutage(t *testing.T) {
	const from, to = 5 * second, 15 * second
	r := world{cancel: ignored, lasts: to + 5*second, streams: []stream{
		{rate: 500, patience: 800 * ms, service: about(40*ms).from(from, hangs).from(to, about(40*ms))},
	}}.play()
	assert.Less(t, r.peak, 3200, "with no cache, 5,000")
	assert.Equal(t, 1.0, r.all().between(to+second, forever).answered())
}

// A burst that the origin works off before its callers leave loses only those who would have left anyway.
func TestAFewImpatientCallersGetNobodyRefused(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		p := &pool{size: 8}
		r := world{seed: seed, lasts: second, streams: []stream{
			{rate: 3000, pool: p, patience: 25 * second, service: about(40 * ms)},
			{rate: 1000, pool: p, patience: 300 * ms, service: about(40 * ms)},
		}}.play()
		assert.Equal(t, 1.0, r.byStream[0].answered())
	})
}

// Shedding keeps callers from leaving, so it must not be taken as proof that they would.
func TestSheddingEndsWithTheHurriedCallers(t *testing.T) {
	const change = 10 * second
	for name, c := range map[string]struct {
		config                  sched.Config
		patience, allAnsweredIn time.Duration
	}{
		"under the limit":      {sched.Config{}, 800 * ms, 2 * second},
		"at a ceiling":         {sched.Config{Ceiling: 8}, 800 * ms, 2 * second},
		"after a mass hang-up": {sched.Config{Ceiling: 8}, 5 * ms, 0},
	} {
		eachSeed(t, func(t *testing.T, seed uint64) {
			p := &pool{size: 8}
			r := world{seed: seed, config: c.config, lasts: change + 15*second, streams: []stream{
				{rate: 900, to: change, pool: p, patience: c.patience, service: about(40 * ms)},
				{rate: 260, from: change, pool: p, patience: 20 * second, service: about(40 * ms)},
			}}.play()
			assert.Equal(t, 1.0, r.byStream[1].between(change+c.allAnsweredIn, forever).answered())
		}, name)
	}
}
