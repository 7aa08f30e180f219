package clock

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// ceilingSlack is how far a ceiling lies ahead of the reading it came from.
	ceilingSlack = time.Millisecond
	// trustedPerSecond makes a ceiling last for a quarter of its slack at most.
	trustedPerSecond = uint64(4 * time.Second / ceilingSlack)
	// minSuspension is the least by which the calendar must leap ahead to be counted. It is far
	// more than the two clocks drift apart between readings, or than NTP usually steps.
	minSuspension = time.Second
)

// Stopwatch measures monotonic time on a [Clock], and any time for which the machine sleeps.
// It is a building block of the cache, and may change.
//
// Reading the real clock costs more than the rest of a cache hit. A time cached
// by a ticker would be cheaper, but after the process is frozen the first
// readers would run before the ticker, and serve expired values. So the
// Stopwatch keeps its last real reading with the processor's cycle counter
// beside it. The counter runs on through a freeze, and while it has barely
// moved, the time is known to be below a ceiling.
type Stopwatch struct {
	clock   Clock
	start   time.Time
	real    bool
	trusted uint64 // cycles for which a ceiling holds; 0 if the counter is of no use

	// Any goroutine may renew these. ceiling only rises, and is written before
	// cyclesAt and read after it, so it is never older than cyclesAt.
	cyclesAt atomic.Uint64
	ceiling  atomic.Int64

	checkedAt atomic.Int64 // the monotonic time at which countSuspension last ran
	suspended atomic.Int64 // written before checkedAt, and read after it
	checking  sync.Mutex
	lead      time.Duration // of the calendar over monotonic time, when last checked
}

// Start returns a Stopwatch that reads zero now.
func Start(c Clock) *Stopwatch {
	s := &Stopwatch{clock: c, start: c.Now()}
	_, s.real = c.(Real)
	if s.real && !InBubble() { // a bubble's time ignores the processor
		s.trusted = minCyclesPerSecond() / trustedPerSecond
		s.Renew()
	}
	return s
}

// Now reads the clock.
func (s *Stopwatch) Now() Instant {
	if s.real {
		elapsed := time.Since(s.start) // half the cost of time.Now
		if elapsed-time.Duration(s.checkedAt.Load()) > ceilingSlack {
			s.countSuspension(s.readBoth)
		}
		return Instant(elapsed) + Instant(s.suspended.Load())
	}
	return Instant(s.clock.Now().Sub(s.start))
}

// countSuspension adds the time for which the machine has slept. Go's monotonic clock stands
// still meanwhile on Linux and macOS, so values would outlive their expiry. Only the calendar
// shows it, by leaping ahead. If that was set forward instead, values merely expire early.
func (s *Stopwatch) countSuspension(read func() (monotonic, calendar time.Duration)) {
	s.checking.Lock()
	defer s.checking.Unlock()
	monotonic, calendar := read()
	if (calendar - monotonic - s.lead).Abs() >= minSuspension {
		monotonic, calendar = read() // the process may have been frozen between the two clocks
	}
	if leap := calendar - monotonic - s.lead; leap >= minSuspension {
		s.suspended.Add(int64(leap))
	}
	s.lead = calendar - monotonic
	s.checkedAt.Store(int64(monotonic))
}

func (s *Stopwatch) readBoth() (monotonic, calendar time.Duration) {
	now := time.Now()
	return now.Sub(s.start), now.Round(0).Sub(s.start)
}

// HasCeiling reports whether Ceiling may be called next. If not, call Renew. The
// two are apart so that both are inlined.
func (s *Stopwatch) HasCeiling() bool {
	// Unsigned, so that a counter that went backwards is not trusted either.
	return cycles()-s.cyclesAt.Load() < s.trusted
}

// Ceiling returns, without reading the clock, an instant that is no earlier than
// the call of HasCeiling and at most a millisecond later than now.
func (s *Stopwatch) Ceiling() Instant { return Instant(s.ceiling.Load()) }

// Recent returns the time to within a quarter of a millisecond, and at almost no
// cost, if HasCeiling has just held or Renew has just run.
func (s *Stopwatch) Recent() Instant {
	if s.trusted == 0 {
		return s.Now()
	}
	return s.Ceiling() - Instant(ceilingSlack)
}

// Renew reads the clock, and lets HasCeiling hold for a while if it can.
func (s *Stopwatch) Renew() Instant {
	if s.trusted == 0 {
		return s.Now()
	}
	at := cycles() // before the clock: a pause in between then only shortens the trust
	now := s.Now()
	for ceiling := int64(now.Add(ceilingSlack)); ; {
		if old := s.ceiling.Load(); old >= ceiling || s.ceiling.CompareAndSwap(old, ceiling) {
			break
		}
	}
	s.cyclesAt.Store(at)
	return now
}

// InstantOf converts a time on the clock to a reading. It goes by how far off t
// is now, because the calendar may have been reset since the stopwatch started.
func (s *Stopwatch) InstantOf(t time.Time) Instant {
	now := s.clock.Now()
	return (Instant(now.Sub(s.start)) + Instant(s.suspended.Load())).Add(t.Sub(now))
}

// At calls f when the stopwatch reads t.
func (s *Stopwatch) At(t Instant, f func()) Timer { return s.clock.AfterFunc(t.Sub(s.Now()), f) }

// RealTime converts a reading to the time of package time, if the clock is [Real].
func (s *Stopwatch) RealTime(t Instant) (_ time.Time, ok bool) {
	if !s.real {
		return time.Time{}, false
	}
	return s.start.Add(time.Duration(t) - time.Duration(s.suspended.Load())), true
}

// InBubble reports whether the goroutine runs under testing/synctest, whose time has no
// monotonic reading. Like the Stopwatch, it is a building block that may change.
func InBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore the monotonic reading
}
