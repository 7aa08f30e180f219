package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
)

// These limit the memory of a simulation whose origin cannot keep up.
const (
	maxLoadsInFlight = 1_000_000
	maxWaitingReads  = 20_000_000
)

// errMiss is how the engine answers a miss that it is not to coalesce.
var errMiss = errors.New("sim: miss")

// Values have no content: only their times matter.
type (
	answer  = core.Answer[key, struct{}]
	flight  = core.Flight[key, struct{}]
	outcome = core.Outcome[struct{}]
)

// world is one policy on one seed. It plays the part of package xfetch: it hands
// reads to the engine, and runs the loads that the engine begins.
type world struct {
	coalesces bool
	time      *timeline
	instances []instance
	routing   *rand.Rand
	origin    origin
	tier      *tier // nil if the instances share nothing
	loads     map[*flight]*load
	waiting   int // reads, over all loads
	tally     *tally
}

// instance is one process with a cache.
type instance struct {
	*core.Core[key, struct{}]
	refreshes int // in flight
}

// load is one of the engine's flights, with the reads that wait for it.
type load struct {
	*flight
	instance   *instance
	trigger    read
	background bool
	waiters    []time.Duration // when each arrived
}

func newWorld(w *Workload, keys *population, p Policy, seed uint64) *world {
	s := &world{
		coalesces: p.Strategy.coalesces(),
		time:      newTimeline(),
		instances: make([]instance, w.Instances),
		routing:   routingStream.random(seed),
		origin:    newOrigin(w, keys, seed),
		loads:     map[*flight]*load{},
		tally:     newTally(w, p, seed),
	}
	cfg := p.configure(w)
	cfg.Watch, cfg.Random = clock.Start(newEngineClock(s.time, w.TTL)), ruleStream.random(seed).Float64
	for i := range s.instances {
		s.instances[i].Core = core.New[key, struct{}](cfg)
	}
	if w.Tier != NoTier {
		s.tier = newTier(s, w.Tier == LockedTier && s.coalesces)
	}
	return s
}

// preload stores every key as if its load had just ended.
func (s *world) preload(ctx context.Context, keys int) {
	for k := key(0); k < key(keys) && ctx.Err() == nil; k++ {
		out := outcome{Took: min(loadTimeout, s.origin.serviceTime(read{Key: k}))}
		for i, in := range s.instances {
			a := in.BeginReload(k, 0)
			in.Finish(a.Flight, &out, 0)
			in.Collect(&a)
			e := a.Entry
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
	in := &s.instances[0]
	for _, r := range reads {
		if s.time.dueBy(r.At) {
			s.time.moveTo(r.At)
		}
		if len(s.instances) > 1 {
			in = &s.instances[s.routing.IntN(len(s.instances))]
		}
		var a answer
		if !s.coalesces {
			s.readUncoalesced(in, r)
		} else if in.Read(&a, r.Key, clock.Instant(r.At)); a.Entry == nil || a.Refresh || a.Stale {
			s.follow(in, r, a)
		}
	}
	if len(s.loads) > maxLoadsInFlight || s.waiting > maxWaitingReads {
		return fmt.Errorf("sim: %s has %d loads in flight with %d reads waiting, and the limits are %d and %d: lower the rate or the load time",
			s.tally.result.Label(), len(s.loads), s.waiting, maxLoadsInFlight, maxWaitingReads)
	}
	return nil
}

func (s *world) readUncoalesced(in *instance, r read) {
	now := clock.Instant(r.At)
	var a answer
	if in.ReadMemory(&a, r.Key, now, errMiss); a.Entry == nil || a.Refresh {
		s.follow(in, r, in.BeginUncoalesced(r.Key, now))
	}
}

// follow does what an answer asks for, if it is more than a plain hit.
func (s *world) follow(in *instance, r read, a answer) {
	if a.Flight != nil {
		if a.Leader {
			s.begin(&load{flight: a.Flight, instance: in, trigger: r})
		}
		l := s.loads[a.Flight]
		l.waiters = append(l.waiters, r.At)
		s.waiting++
		return
	}
	s.tally.countAnswer(r.At, a)
	if a.Refresh && in.refreshes < core.DefaultMaxRefreshes {
		if f := in.BeginRefresh(a.Entry, clock.Instant(r.At)); f != nil {
			in.refreshes++
			s.begin(&load{flight: f, instance: in, trigger: r, background: true})
		}
	}
}

func (s *world) begin(l *load) {
	s.time.moveTo(l.trigger.At)
	s.loads[l.flight] = l
	if s.tier != nil {
		s.tier.begin(l)
		return
	}
	s.callOrigin(l, s.store)
}

func (s *world) store(l *load, out outcome) {
	if a := s.finish(l, out); a.Loaded {
		var oldExpiry clock.Instant
		if l.Old != nil {
			oldExpiry = l.Old.Expiry
		}
		s.tally.countLife(l.trigger.At, oldExpiry, a.Entry.Expiry)
	}
}

// callOrigin calls done when the origin has answered.
func (s *world) callOrigin(l *load, done func(*load, outcome)) {
	now := s.time.Elapsed()
	end, err := s.origin.serve(l.trigger, now)
	leads := s.tally.beginLoad(l.flight, now)
	s.time.AfterFunc(end-now, func() {
		if leads {
			s.tally.endStampede(l.flight, now, end)
		}
		done(l, outcome{Err: err, Took: end - now})
	})
}

// finish hands a load's outcome to the engine, and returns what its readers get.
func (s *world) finish(l *load, out outcome) answer {
	now := s.time.now()
	if s.coalesces {
		l.instance.Finish(l.flight, &out, now)
	} else {
		l.instance.FinishUncoalesced(l.flight, &out, now)
	}
	if l.background {
		l.instance.refreshes--
	}
	delete(s.loads, l.flight)
	s.waiting -= len(l.waiters)

	// No result is private and nothing is invalidated, so all readers get the same.
	a := answer{Flight: l.flight}
	l.instance.Collect(&a)
	for _, arrived := range l.waiters {
		s.tally.countWait(arrived, time.Duration(now), a)
	}
	s.tally.result.PeakEntries = max(s.tally.result.PeakEntries, l.instance.Len())
	return a
}

// end lets the loads in flight finish, so that every wait is counted in full.
func (s *world) end() Result {
	for len(s.loads) > 0 {
		s.time.moveTo(s.time.due[0].at)
	}
	return s.tally.summary()
}
