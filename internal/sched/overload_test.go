package sched_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/internal/sched"
)

var seeds = flag.Uint64("seeds", 1, "how many times to play each case")

// eachSeed runs a case, and names it for its values.
func eachSeed(t *testing.T, test func(t *testing.T, seed uint64), values ...any) {
	t.Helper()
	for seed := range *seeds {
		t.Run(fmt.Sprint(append(values, seed)), func(t *testing.T) { test(t, seed) })
	}
}

// shapes are ways in which load times differ between keys.
var shapes = map[string]func(mean time.Duration) service{
	"alike":            about,
	"log-normal":       func(mean time.Duration) service { return logNormal(mean, 1) },
	"a third are slow": func(mean time.Duration) service { return about(mean/20).mixed(1.0/3, about(mean*29/10)) },
	"most are slow":    func(mean time.Duration) service { return about(mean/85).mixed(0.85, about(mean*100/85)) },
}

// usefulAtLeast is the target for the share of an origin's capacity that reaches a caller.
var usefulAtLeast = map[cancellation]float64{heeded: 0.9, ignored: 0.75, unheard: 0.75}

func class(name string) sched.Target { return sched.Target{Class: name} }

const burstFrom, burstTo = 10 * second, 40 * second

// burst is a pool that answers 200 calls a second, and is asked for 900 for a time.
func burst(seed uint64, edit func(*stream)) world {
	p := &pool{size: 8}
	w := world{seed: seed, lasts: burstTo + 6*second, streams: []stream{
		{rate: 900, from: burstFrom, to: burstTo}, {rate: 50, to: burstFrom}, {rate: 100, from: burstTo},
	}}
	for i := range w.streams {
		s := &w.streams[i]
		s.pool, s.patience, s.service = p, 800*ms, about(40*ms)
		edit(s)
	}
	return w
}

// assertUseful also asserts that all is as before from 2 s after the burst.
func assertUseful(t *testing.T, r *run) {
	t.Helper()
	useful := r.all().useful(r.streams[0].pool, burstFrom, burstTo)
	t.Logf("%.1f%% of capacity", 100*useful)
	assert.Greater(t, useful, usefulAtLeast[r.cancel])
	after := r.byStream[2].between(burstTo+2*second, forever)
	assert.Greater(t, after.answered(), 0.99, "a few log-normal loads outlast their callers")
	assert.Zero(t, after.between(burstTo+4*second, forever).held())
}

// assertQuickLoadsGetThrough is for an origin that spends much of its time on slow calls
// which are cancelled, and so answers more reads than its capacity for loads of every kind.
func assertQuickLoadsGetThrough(t *testing.T, w world) {
	t.Helper()
	answered := w.play().byStream[0].answered()
	assert.Greater(t, answered, 0.9*200/900)
	assert.Greater(t, answered, w.playWithNoCache().byStream[0].answered()-0.01)
}

func TestAnOverloadedOriginStillAnswers(t *testing.T) {
	for name, shape := range shapes {
		for cancel := range usefulAtLeast {
			for _, passed := range []bool{false, true} {
				for _, cold := range []bool{false, true} {
					eachSeed(t, func(t *testing.T, seed uint64) {
						w := burst(seed, func(s *stream) { s.service, s.passed = shape(40*ms), passed })
						if w.cancel = cancel; cold {
							w.streams[1].from = burstFrom
						}
						if name == "a third are slow" && cancel == heeded {
							assertQuickLoadsGetThrough(t, w)
						} else {
							assertUseful(t, w.play())
						}
					}, name, cancel, passed, cold)
				}
			}
		}
	}
}

func TestAnOverloadOverManyClasses(t *testing.T) {
	for _, classes := range []int{3, 60, 250, 600, 5000} {
		for cancel := range usefulAtLeast {
			for _, cold := range []bool{false, true} {
				eachSeed(t, func(t *testing.T, seed uint64) {
					w := burst(seed, func(s *stream) { s.classes, s.passed = classes, cancel == unheard })
					if w.cancel = cancel; cold {
						w.streams[1].from = burstFrom
					}
					assertUseful(t, w.play())
				}, classes, cancel, cold)
			}
		}
	}
}

func TestOverloadsOfEverySize(t *testing.T) {
	for _, rate := range []float64{220, 300, 600, 3000} {
		for order := range inSlices + 1 {
			eachSeed(t, func(t *testing.T, seed uint64) {
				w := burst(seed, func(s *stream) { s.pool.order = order })
				w.streams[0].rate = rate
				assertUseful(t, w.play())
			}, rate, order)
		}
	}
}

func TestOriginsThatServeOutOfOrder(t *testing.T) {
	for _, order := range []order{atRandom, inSlices} {
		for _, classes := range []int{1, 60, 5000} {
			for _, sigma := range []float64{0.1, 0.5, 1} {
				for _, cold := range []bool{false, true} {
					eachSeed(t, func(t *testing.T, seed uint64) {
						w := burst(seed, func(s *stream) { s.pool.order, s.classes, s.service = order, classes, logNormal(40*ms, sigma) })
						if cold {
							w.streams[1].from = burstFrom
						}
						if order == inSlices && sigma == 1 {
							assertQuickLoadsGetThrough(t, w)
						} else {
							assertUseful(t, w.play())
						}
					}, order, classes, sigma, cold)
				}
			}
		}
	}
}

func TestBesideAnOverload(t *testing.T) {
	polls := about(second).mixed(0.5, about(12*second)).mixed(0.8, hangs)
	for name, neighbour := range map[string]stream{
		"cheap requests":                 {Target: class("static"), rate: 900, patience: 800 * ms, service: logNormal(ms, 0.5)},
		"health checks":                  {Target: class("healthz"), rate: 1, patience: 800 * ms, service: about(ms)},
		"a class of its own pace":        {Target: class("mail"), rate: 100, patience: 800 * ms, service: about(500 * ms)},
		"a slow class":                   {Target: class("report"), rate: 100, patience: 10 * second, service: logNormal(2*second, 0.3)},
		"long polls":                     {Target: class("poll"), rate: 30, patience: 8 * second, service: polls, passed: true},
		"another origin":                 {Target: sched.Target{Origin: "b"}, rate: 200, patience: 800 * ms, service: logNormal(300*ms, 0.5)},
		"exempt calls, on the same pool": {Target: sched.Target{Exempt: true}, rate: 5, patience: 800 * ms, service: about(40 * ms)},
	} {
		for _, classes := range []int{1, 60, 1 << 30} {
			eachSeed(t, func(t *testing.T, seed uint64) {
				w := burst(seed, func(s *stream) { s.classes = 1 })
				w.streams[0].classes = classes
				if w.streams = append(w.streams, neighbour); neighbour.Exempt {
					w.streams[3].pool = w.streams[0].pool
				}
				r := w.play()
				assertUseful(t, r)
				assert.Zero(t, r.byStream[3].held())
			}, name, classes)
		}
	}
}

func TestAnOverloadBesideClassesThatHang(t *testing.T) {
	for _, classes := range []int{1, 20} {
		eachSeed(t, func(t *testing.T, seed uint64) {
			w := burst(seed, func(*stream) {})
			w.streams = append(w.streams, stream{Target: class("hung"), classes: classes, rate: 100, to: burstTo, patience: 800 * ms, service: hangs})
			assertUseful(t, w.play())
		}, classes)
	}
}

func TestAFloodLeavesLightClassesTheirShare(t *testing.T) {
	for name, flood := range map[string]func(*stream){
		"one class":         func(*stream) {},
		"made-up classes":   func(s *stream) { s.classes = 1 << 30 },
		"of slower queries": func(s *stream) { s.rate, s.service = 200, about(200*ms) },
		"of many classes":   func(s *stream) { s.classes = 250 },
		"passed through":    func(s *stream) { s.passed = true },
	} {
		for order := range inSlices + 1 {
			eachSeed(t, func(t *testing.T, seed uint64) {
				w := burst(seed, func(s *stream) { s.pool.order = order })
				light := w.streams[1]
				light.Target, light.classes, light.rate, light.to = class("light"), 3, 15, 0
				w.streams = append(w.streams, light)
				flood(&w.streams[0])
				r := w.play()
				assertUseful(t, r)
				assert.GreaterOrEqual(t, r.byStream[3].between(burstFrom+3*second, burstTo).answered(), 0.95)
			}, name, order)
		}
	}
}

// The flood's callers never leave, so only the others' do.
func TestAFloodOfPatientCallers(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := burst(seed, func(*stream) {})
		light := w.streams[1]
		light.Target, light.rate, light.to = class("light"), 15, 0
		w.streams = append(w.streams, light)
		w.streams[0].rate, w.streams[0].patience = 350, 25*second
		r := w.play()
		assert.Greater(t, r.byStream[3].between(burstFrom+8*second, burstTo).answered(), 0.95)
		assert.InDelta(t, w.playWithNoCache().byStream[0].answered(), r.byStream[0].answered(), 0.03)
	})
}

// Each node sees the queue of the others, and must not take it for the origin's own time.
func TestNodesDoNotDriveEachOtherUp(t *testing.T) {
	for _, size := range []struct{ nodes, pool int }{{4, 8}, {16, 32}} {
		for _, cancel := range []cancellation{heeded, unheard} {
			eachSeed(t, func(t *testing.T, seed uint64) {
				w := burst(seed, func(s *stream) { s.pool.size, s.rate = size.pool, min(s.rate, 400)*float64(size.pool)/8 })
				w.nodes, w.cancel = size.nodes, cancel
				assertUseful(t, w.play())
			}, size, cancel)
		}
	}
}

func TestAnOriginThatSlowsDownAndSoIsOverloaded(t *testing.T) {
	for _, slower := range []time.Duration{100 * ms, 200 * ms, 400 * ms} {
		for _, rate := range []float64{1000, 8000} { // the second is overloaded before it slows down
			eachSeed(t, func(t *testing.T, seed uint64) {
				p := &pool{size: 64}
				r := world{seed: seed, lasts: 20 * second, streams: []stream{
					{rate: rate, to: 6 * second, pool: p, patience: 800 * ms, service: about(10*ms).from(5*second, about(slower))},
					{rate: 1000, from: 6 * second, pool: p, patience: 800 * ms, service: about(slower)},
				}}.play()
				assert.Greater(t, r.all().useful(p, 12*second, 20*second), 0.9)
			}, slower, rate)
		}
	}
}

func TestAClassThatHangsUnderTheLimitIsLetGo(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := burst(seed, func(*stream) {})
		w.streams = append(w.streams, stream{Target: class("new"), rate: 100, from: burstFrom, to: burstTo, patience: 800 * ms, service: hangs})
		hung := w.play().byStream[3]
		assert.Positive(t, hung.held())
		assert.Zero(t, hung.between(burstFrom+5*second, forever).held())
	})
}

func TestAnOverloadEnds(t *testing.T) {
	w := burst(0, func(s *stream) { s.Target = sched.Target{Origin: "shop", Class: "/search"} })
	w.prepare = func(r *run) {
		r.clock.AfterFunc(burstTo, func() {
			state := r.nodes[0].State()
			assert.Equal(t, []sched.Congestion{{Origin: "shop", Class: "/search", Limit: state.Limit, Queued: state.Queued}}, state.Congested)
		})
		r.clock.AfterFunc(burstTo+3*second, func() { assert.Empty(t, r.nodes[0].State().Congested) })
	}
	w.play()
}

func TestTheLimitCanBeTurnedOff(t *testing.T) {
	w := burst(0, func(*stream) {})
	w.config.DisableAdaptiveLimit = true
	assert.Zero(t, w.play().all().held())
}
