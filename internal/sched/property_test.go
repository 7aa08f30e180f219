package sched_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/internal/sched"
)

var mixes = flag.Uint64("mixes", 60, "how many random mixes of traffic to play")

// A mix has some trouble, which begins and ends at random within this span.
const troubleFrom, troubleTo, mixLasts = 20 * second, 55 * second, 85 * second

// mix is a random world.
type mix struct {
	world
	random       *rand.Rand
	about        []string        // each stream
	kinds        []string        // each stream's
	bursts       map[string]bool // by origin
	begins, ends time.Duration
}

func (m *mix) between(low, high float64) float64 { return low * math.Pow(high/low, m.random.Float64()) }

func (m *mix) times(d time.Duration, low, high float64) time.Duration {
	return time.Duration(float64(d) * m.between(low, high))
}

func (m *mix) add(s stream, kind string, format string, args ...any) {
	m.streams, m.kinds = append(m.streams, s), append(m.kinds, kind)
	m.about = append(m.about, fmt.Sprintf("%s %s (%.0f/s, waits %v, passed %v): ", s.Origin, s.Class, s.rate, s.patience.Round(ms), s.passed)+fmt.Sprintf(format, args...))
}

func randomMix(seed uint64) *mix {
	m := &mix{random: rand.New(rand.NewPCG(seed, 99)), bursts: map[string]bool{}}
	m.seed, m.lasts, m.cancel = seed, mixLasts, cancellation(m.random.IntN(3))
	from := troubleFrom + m.times(second, 0.1, 5)
	m.begins, m.ends = from, min(troubleTo, from+m.times(second, 5, 30))
	for origin := range 1 + m.random.IntN(3) {
		for class := range 1 + m.random.IntN(3) {
			m.addClass(sched.Target{Origin: fmt.Sprint("origin", origin), Class: fmt.Sprint("class", class, "-")}, from)
		}
		if m.random.IntN(2) == 0 {
			m.addPool(fmt.Sprint("origin", origin), from)
		}
	}
	return m
}

// addClass adds one for which the origin has room, whatever else is wrong with it.
func (m *mix) addClass(target sched.Target, from time.Duration) {
	took, sigma := m.times(ms, 1, 2000), 0.5*m.random.Float64()
	patience := min(10*second, max(200*ms, m.times(took, 4, 50)))
	s := stream{Target: target, rate: m.between(2, 80), patience: patience, service: logNormal(took, sigma), passed: m.random.IntN(3) == 0}
	kind, after := "healthy", m.times(patience, 0.05, 0.8)
	switch m.random.IntN(10) {
	case 0:
		kind, s.service = "hangs", s.service.from(from, hangs).from(m.ends, s.service)
	case 1:
		kind, s.service = "stalls", s.service.stalled(from, m.ends)
	case 2:
		kind, s.service = fmt.Sprint("stalls, and then takes ", after), s.service.from(from, logNormal(after, sigma)).stalled(from, m.ends)
	case 3:
		kind, s.service = "slows down", s.service.from(from, logNormal(m.times(patience, 0.5, 4), sigma)).from(m.ends, s.service)
	case 4:
		kind, s.patience, s.passed, s.service = "polls", m.times(second, 10, 25), true, logNormal(m.times(second, 10, 100), 1)
	case 5:
		kind, s.from, s.to, s.patience = "has impatient callers", from, m.ends, m.times(took, 0.1, 0.9)
	}
	m.add(s, kind, "takes %v, sigma %.2f, and %s", took.Round(ms), sigma, kind)
}

// addPool adds light classes on a pool, and a burst that it may not bear.
func (m *mix) addPool(origin string, from time.Duration) {
	p := &pool{size: int(m.between(4, 40)), order: order(m.random.IntN(2))}
	capacity, sigma := m.between(40, 150), 0.5*m.random.Float64()
	took := time.Duration(float64(p.size) / capacity * float64(second))
	s := stream{pool: p, patience: min(5*second, m.times(took, 5, 30)), service: logNormal(took, sigma), passed: m.random.IntN(3) == 0}
	about := fmt.Sprintf("a pool of %d served %v, capacity %.0f/s, sigma %.2f", p.size, p.order, capacity, sigma)

	s.Target, s.rate = sched.Target{Origin: origin, Class: "light"}, capacity*m.between(0.05, 0.3)
	m.bursts[origin] = true
	m.add(s, "light", "%s", about)
	s.Class, s.classes, s.rate, s.from, s.to = "burst", int(m.between(1, 5000)), capacity*m.between(0.5, 6), from, m.ends
	if m.random.IntN(2) == 0 {
		s.classes = 1
	}
	m.add(s, "burst", "%s; %d classes", about, s.classes)
}

// Promise 11. Each stream is compared with the same reads of the same origins with no cache.
func TestNoClassFaresWorseThanWithNoCache(t *testing.T) {
	seeds := []uint64{80, 140, 217, 243, 270} // each needs a rule that the first 60 do not
	for seed := range *mixes {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := randomMix(seed)
			t.Logf("cancelled calls are %v, and the trouble ends at %v\n%s", m.cancel, m.ends, strings.Join(m.about, "\n"))
			ours, without := m.play(), m.playWithNoCache()
			for i := range m.streams {
				m.compare(t, i, ours.byStream[i], without.byStream[i])
				if m.kinds[i] == "burst" {
					m.assertPoolIsUseful(t, i, ours)
				}
			}
		})
	}
}

func (m *mix) compare(t *testing.T, i int, got, want reads) {
	s, about := m.streams[i], m.about[i]
	margin, from := 0.01, time.Duration(0)
	switch {
	case m.kinds[i] == "healthy":
		assert.Zero(t, got.held(), "a healthy class is held back: %s", about)
	case s.pool != nil && s.pool.order == atRandom: // a few abandoned loads go on, and take their turns
		margin = 0.1 + 1/math.Sqrt(float64(len(got)))
	case s.pool != nil: // once one read has been held back, chance gives the turns to others
		margin = 0.03 + 1/math.Sqrt(float64(len(got)))
	case m.bursts[s.Origin]: // it began to lose its callers just as its origin did, and may be limited too
		from = m.ends + 25*second
	}
	for _, from := range []time.Duration{from, max(from, m.ends)} {
		if got, want := got.between(from, forever), want.between(from, forever); len(got) > 0 {
			assert.GreaterOrEqual(t, got.answered(), want.answered()-margin, "fewer are answered from %v on: %s", from, about)
		}
	}
}

// assertPoolIsUseful is for a heavy burst, once the limit has had the time to settle.
func (m *mix) assertPoolIsUseful(t *testing.T, burst int, ours *run) {
	s := m.streams[burst]
	from := m.begins + 8*s.patience
	asked := s.rate * s.service(m.random, 0).Seconds() / float64(s.pool.size)
	if m.cancel == heeded && s.pool.order == inOrder && asked > 2.5 && m.ends-from > 5*second {
		assert.Greater(t, ours.all().useful(s.pool, from, m.ends), 0.8, "little of its capacity is of use: %s", m.about[burst])
		assert.Greater(t, ours.byStream[burst-1].between(from, m.ends).answered(), 0.9, "a light class is crowded out: %s", m.about[burst])
	}
}
