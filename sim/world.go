package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
)

// These limit the memory of a simulation whose origin cannot keep up.
const (
	maxLoadsInFlight = 1_000_000
	maxWaitingReads  = 20_000_000
)

// maxBaselineRefreshes is the scheduler's limit on refreshes, for the strategies that lack it.
const maxBaselineRefreshes = 256

// errMiss is how the engine answers a miss that it is not to coalesce.
var errMiss = errors.New("sim: miss")

// Values have no content: only their times matter.
type (
	answer  = core.Answer[key, struct{}]
	flight  = core.Flight[key, struct{}]
	stored  = entry.Entry[key, struct{}]
	outcome = core.Outcome[struct{}]
)

// world is one policy on one seed. It plays the part of package xfetch: it hands
// reads to the engine, and runs the loads that the engine begins.
type world struct {
	coalesces, keepsWarm bool
	deadline             time.Duration // of each caller, or 0
	ignoreCancel         bool

	time      *timeline
	instances []instance
	routing   *rand.Rand
	classes   *classes
	origin    origin
	tier      *tier   // nil if the instances share nothing
	player    *player // nil unless a recording is replayed
	loads     map[*flight]*load
	waiting   int  // reads, over all loads
	ended     bool // no refresh may begin
	tally     *tally
}

// instance is one process with a cache.
type instance struct {
	*core.Core[key, struct{}]
	sched     *sched.Scheduler // nil for a baseline
	refreshes int              // in flight
	lastReads lastReads
}

func newWorld(w *Workload, keys *population, p Policy, seed uint64) *world {
	line := newTimeline()
	s := &world{
		coalesces: p.Strategy.coalesces(), keepsWarm: p.Strategy == KeepWarm,
		deadline: w.Deadline, ignoreCancel: w.IgnoreCancel,
		time:      line,
		instances: make([]instance, w.Instances),
		routing:   routingStream.random(seed),
		classes:   &keys.classes,
		origin:    newOrigin(w, line, keys, seed),
		loads:     map[*flight]*load{},
		tally:     newTally(w, keys, p, seed),
	}
	cfg, exact := p.configure(w), clock.Start(line)
	cfg.Watch, cfg.Random = clock.Start(newEngineClock(line, w.TTL)), ruleStream.random(seed).Float64
	for i := range s.instances {
		in := &s.instances[i]
		in.Core = core.New[key, struct{}](cfg)
		if p.Strategy.scheduled() {
			in.sched = sched.New(sched.Config{Watch: exact, Timeout: loadTimeout})
			in.Drive(core.Driver[key, struct{}]{Alarm: exact, HasRoom: in.sched.MayRefresh, Start: s.starter(in, 0)})
		}
	}
	if r := w.Recording; r != nil {
		s.player = &player{Recording: r, world: s, pending: r.changes, random: unseenStream.random(seed)}
	}
	if w.Tier != NoTier {
		s.tier = newTier(s, w.Tier == LockedTier && s.coalesces)
	}
	return s
}

func (s *world) mayRefresh(in *instance, e *stored) bool {
	if in.sched == nil {
		return in.refreshes < maxBaselineRefreshes
	}
	target, now := s.classes.target(e.Key), s.time.now()
	return in.sched.MayRefreshFor(target) && (!e.Live(now) || in.sched.MayRefreshEarly(target, now))
}

// preload stores every key as if its load had just ended.
func (s *world) preload(ctx context.Context, keys int) {
	for k := key(0); k < key(keys) && ctx.Err() == nil; k++ {
		out := outcome{Took: min(loadTimeout, s.origin.serviceTime(read{Key: k}))}
		for i := range s.instances {
			in := &s.instances[i]
			a := in.BeginReload(k, 0)
			in.Finish(a.Flight, &out, 0)
			in.Collect(&a)
			e := a.Entry
			if s.keepsWarm {
				s.keepWarm(in, e)
			}
			if s.tier == nil || i == 0 {
				s.tally.countLife(-1, 0, e.Expiry)
			}
			if s.tier != nil {
				// The other instances take the first one's value from the tier.
				s.tier.values[k] = sharedValue{e.Born, e.Expiry, e.Delta()}
				out.Expiry, out.OwnExpiry = e.Expiry, true
			}
		}
	}
}

// play answers reads, which come in order of time.
func (s *world) play(reads []read) error {
	s.tally.countRequests(reads)
	if s.player != nil {
		s.player.play(reads)
	} else {
		s.deal(reads)
	}
	if loads := max(len(s.loads), s.origin.calls); loads > maxLoadsInFlight || s.waiting > maxWaitingReads {
		return fmt.Errorf("sim: %s has %d loads in flight with %d reads waiting, and the limits are %d and %d: lower the rate or the load time",
			s.tally.result.Label(), loads, s.waiting, maxLoadsInFlight, maxWaitingReads)
	}
	return nil
}

// deal gives each read to an instance at random.
func (s *world) deal(reads []read) {
	in := &s.instances[0]
	for _, r := range reads {
		if s.time.dueBy(r.At) {
			s.time.moveTo(r.At)
		}
		if len(s.instances) > 1 {
			in = &s.instances[s.routing.IntN(len(s.instances))]
		}
		s.read(in, r)
	}
}

func (s *world) read(in *instance, r read) {
	if !s.coalesces {
		s.readUncoalesced(in, r)
		return
	}
	if s.keepsWarm {
		in.lastReads.note(r)
	}
	var a answer
	in.Read(&a, r.Key, clock.Instant(r.At))
	if a.Entry == nil || a.Refresh || a.Stale || a.Book {
		s.follow(in, r, a)
	}
}

func (s *world) readUncoalesced(in *instance, r read) {
	now := clock.Instant(r.At)
	var a answer
	in.ReadMemory(&a, r.Key, now, errMiss)
	if a.Entry == nil || a.Refresh {
		s.follow(in, r, in.BeginUncoalesced(r.Key, now))
	}
}

// follow does what an answer asks for, if it is more than a plain hit.
func (s *world) follow(in *instance, r read, a answer) {
	s.time.moveTo(r.At)
	if a.Flight != nil {
		l := s.loads[a.Flight]
		if a.Leader {
			l = s.begin(in, a.Flight, r)
		} else if in.sched != nil && in.sched.AnyQueued() {
			in.sched.Joined(&l.ticket, clock.Instant(r.At))
		}
		s.tally.countArrival(l.flight, r.At, len(l.waiters), a.Leader)
		l.wait(r.At)
		return
	}
	s.tally.countAnswer(r.Key, r.At, a)
	if a.Book {
		var b core.Booking[key, struct{}]
		if r.LoadMicros > 0 {
			b.Start = s.starter(in, r.LoadMicros)
		}
		in.Book(a.Entry, b, clock.Instant(r.At))
	}
	if a.Refresh {
		s.refresh(in, r, a.Entry)
	}
}

// starter returns a function that starts a booked refresh, with the load time of the
// logged read that booked it, if any.
func (s *world) starter(in *instance, loadMicros uint32) func([]*stored) {
	return func(due []*stored) { s.refresh(in, read{Key: due[0].Key, LoadMicros: loadMicros}, due[0]) }
}

func (s *world) refresh(in *instance, trigger read, e *stored) {
	if s.ended || !s.mayRefresh(in, e) {
		return
	}
	if f := in.BeginRefresh(e, s.time.now()); f != nil {
		s.begin(in, f, trigger)
	}
}

// stored follows a load that has given its instance a new value.
func (s *world) stored(l *load, e *stored, fromTier bool) {
	if s.player != nil {
		s.player.stored(e)
	}
	if s.keepsWarm {
		s.keepWarm(l.instance, e)
	}
	if fromTier {
		return
	}
	var oldExpiry clock.Instant
	if s.tier != nil {
		oldExpiry = s.tier.values[e.Key].expiry
		s.tier.values[e.Key] = sharedValue{e.Born, e.Expiry, e.Delta()}
	} else if l.Old != nil {
		oldExpiry = l.Old.Expiry
	}
	s.tally.countLife(time.Duration(l.Began), oldExpiry, e.Expiry)
}

// end lets the loads in flight finish, so that every wait is counted in full.
func (s *world) end(w *Workload) Result {
	s.ended = true
	for len(s.loads) > 0 {
		s.time.moveTo(s.time.due[0].at)
	}
	return s.tally.summary(w)
}
