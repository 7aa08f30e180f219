package sched_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/sched"
)

const (
	ms      = time.Millisecond
	second  = time.Second
	timeout = 30 * second
	forever = 1000 * time.Hour
)

// cancellation is what becomes of a call whose context ends.
type cancellation int

const (
	heeded  cancellation = iota // the loader returns, and the origin drops the call
	ignored                     // both go on
	unheard                     // the loader returns, and the origin goes on
)

func (c cancellation) String() string { return []string{"heeded", "ignored", "unheard"}[c] }

// service draws the time of a call that the origin begins now.
type service func(random *rand.Rand, now time.Duration) time.Duration

func logNormal(mean time.Duration, sigma float64) service {
	return func(random *rand.Rand, _ time.Duration) time.Duration {
		return time.Duration(float64(mean) * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2))
	}
}

func about(mean time.Duration) service { return logNormal(mean, 0.1) }

func hangs(*rand.Rand, time.Duration) time.Duration { return forever }

// mixed draws a share of its times from other.
func (s service) mixed(share float64, other service) service {
	return func(random *rand.Rand, now time.Duration) time.Duration {
		if random.Float64() < share {
			return other(random, now)
		}
		return s(random, now)
	}
}

// from draws from next, from a time on.
func (s service) from(at time.Duration, next service) service {
	return func(random *rand.Rand, now time.Duration) time.Duration {
		if now >= at {
			return next(random, now)
		}
		return s(random, now)
	}
}

// stalled holds the calls that begin in a span until it ends.
func (s service) stalled(from, to time.Duration) service {
	return func(random *rand.Rand, now time.Duration) time.Duration {
		if now >= from && now < to {
			return to - now + s(random, to)
		}
		return s(random, now)
	}
}

// pool is a number of connections that some streams share.
type pool struct {
	size  int
	order order
}

// order is how a pool serves the calls that wait.
type order int

const (
	inOrder  order = iota
	atRandom       // as database/sql does
	inSlices       // of time, as a processor does
)

func (o order) String() string { return []string{"in order", "at random", "in slices"}[o] }

// stream is reads of new keys, which arrive at random.
type stream struct {
	sched.Target
	classes  int // if set, each read is of one of so many classes
	rate     float64
	from, to time.Duration // to is the end of the world, if it is zero
	patience time.Duration
	service  service
	pool     *pool // nil where there is room for all
	passed   bool  // the call is cancelled when its caller leaves, as one that passes through is
}

// world is some streams, behind some nodes that each have a scheduler.
type world struct {
	streams []stream
	lasts   time.Duration
	cancel  cancellation
	nodes   int
	config  sched.Config
	seed    uint64
	prepare func(*run) // sets timers of its own
}

// read is a caller and its load.
type read struct {
	*run
	sched.Ticket
	stream *stream
	node   *sched.Scheduler // nil with no cache
	random *rand.Rand

	arrived, took, worked, waited      time.Duration
	awaited, answered, stored, delayed bool
	refused, calling, holdsConnection  bool
	finish                             clock.Timer
}

type reads []*read

func (rs reads) between(from, to time.Duration) reads {
	return slices.DeleteFunc(slices.Clone(rs), func(r *read) bool { return r.arrived < from || r.arrived >= to })
}

func (rs reads) share(is func(*read) bool) float64 {
	n := 0
	for _, r := range rs {
		if is(r) {
			n++
		}
	}
	return float64(n) / float64(len(rs))
}

func (rs reads) answered() float64 { return rs.share(func(r *read) bool { return r.answered }) }
func (rs reads) stored() float64   { return rs.share(func(r *read) bool { return r.stored }) }
func (rs reads) held() float64     { return rs.share(func(r *read) bool { return r.delayed || r.refused }) }

// useful is the share of a pool's time that went into the answered reads of a span.
func (rs reads) useful(p *pool, from, to time.Duration) float64 {
	var work time.Duration
	for _, r := range rs.between(from, to) {
		if r.answered && r.stream.pool == p {
			work += r.took
		}
	}
	return work.Seconds() / float64(p.size) / (to - from).Seconds()
}

// run is one playing of a world.
type run struct {
	*world
	clock    *clock.Fake
	watch    *clock.Stopwatch
	random   *rand.Rand
	nodes    []*sched.Scheduler
	busy     map[*pool]int
	backlog  map[*pool]reads
	byStream []reads

	calls, peak int
}

func (r *run) all() reads { return slices.Concat(r.byStream...) }

func (w world) play() *run { return w.playWith(cmp.Or(w.nodes, 1)) }

// playWithNoCache has the same reads, whose calls draw the same times.
func (w world) playWithNoCache() *run { return w.playWith(0) }

func (w *world) playWith(nodes int) *run {
	r := &run{
		world: w, clock: clock.NewFake(time.Unix(0, 0)), random: rand.New(rand.NewPCG(w.seed, 0)),
		busy: map[*pool]int{}, backlog: map[*pool]reads{}, byStream: make([]reads, len(w.streams)),
	}
	r.watch = clock.Start(r.clock)
	cfg := w.config
	cfg.Watch, cfg.Timeout = r.watch, timeout
	for range nodes {
		r.nodes = append(r.nodes, sched.New(cfg))
	}
	for i := range w.streams {
		s, random := &w.streams[i], rand.New(rand.NewPCG(w.seed, uint64(i+1)))
		gap := func() time.Duration { return time.Duration(random.ExpFloat64() / s.rate * float64(second)) }
		var arrive func()
		arrive = func() {
			if r.clock.Elapsed() < cmp.Or(s.to, w.lasts) {
				r.byStream[i] = append(r.byStream[i], r.read(s, rand.New(rand.NewPCG(random.Uint64(), 0))))
				r.clock.AfterFunc(gap(), arrive)
			}
		}
		r.clock.AfterFunc(s.from+gap(), arrive)
	}
	if w.prepare != nil {
		w.prepare(r)
	}
	r.clock.Advance(w.lasts + 2*timeout)
	return r
}

func (r *run) read(s *stream, random *rand.Rand) *read {
	l := &read{run: r, stream: s, random: random, arrived: r.clock.Elapsed(), awaited: true}
	l.Work, l.Target = l, s.Target
	if s.classes > 0 {
		l.Target.Class += strconv.Itoa(random.IntN(s.classes))
	}
	r.clock.AfterFunc(s.patience, l.leave)
	if len(r.nodes) == 0 {
		l.Start()
		return l
	}
	l.node = r.nodes[r.random.IntN(len(r.nodes))]
	l.node.Open(&l.Ticket, r.watch.Now())
	if l.node.StartOrQueue(&l.Ticket, r.watch.Now()) == sched.Started {
		l.Start()
	} else {
		l.delayed = true
	}
	return l
}

func (l *read) leave() {
	if !l.awaited {
		return
	}
	l.awaited = false
	if l.node != nil {
		l.node.Abandoned(&l.Ticket, l.stream.patience, l.watch.Now())
	}
	if l.node == nil || l.stream.passed {
		l.cancelCall()
	}
}

func (l *read) Awaited() bool { return l.awaited }

func (l *read) Start() {
	l.calling = true
	l.calls++
	l.peak = max(l.peak, l.calls)
	if p := l.stream.pool; p != nil {
		l.backlog[p] = append(l.backlog[p], l)
		l.serve(p)
	} else {
		l.begin()
	}
}

func (r *run) serve(p *pool) {
	for p != nil && r.busy[p] < p.size && len(r.backlog[p]) > 0 {
		waiting := r.backlog[p]
		if p.order == atRandom {
			i := r.random.IntN(len(waiting))
			waiting[0], waiting[i] = waiting[i], waiting[0]
		}
		r.backlog[p] = waiting[1:]
		if l := waiting[0]; l.calling || r.cancel != heeded {
			r.busy[p]++
			l.holdsConnection = true
			l.begin()
		}
	}
}

func (l *read) begin() {
	if l.worked == 0 {
		l.took = l.stream.service(l.random, l.clock.Elapsed())
	}
	p, slice := l.stream.pool, l.took-l.worked
	if p != nil && p.order == inSlices {
		slice = min(slice, 5*ms)
	}
	l.finish = l.clock.AfterFunc(slice, func() {
		if l.worked += slice; l.worked < l.took {
			l.backlog[p] = append(l.backlog[p], l)
		}
		l.release()
		if !l.calling || l.worked < l.took {
			return
		}
		l.stored = l.end(sched.Answered)
		if l.stored && l.awaited {
			l.awaited, l.answered, l.waited = false, true, l.clock.Elapsed()-l.arrived
		}
	})
}

func (l *read) release() {
	if l.holdsConnection {
		l.holdsConnection = false
		l.busy[l.stream.pool]--
		l.serve(l.stream.pool)
	}
}

func (l *read) end(call sched.Call) bool {
	l.calling = false
	l.calls--
	return l.node == nil || l.node.Done(&l.Ticket, call, l.watch.Now())
}

func (l *read) Stop(why sched.Reason, queued bool) {
	l.refused = l.awaited && why != sched.TimedOut
	l.awaited = false
	if !queued {
		l.cancelCall()
	}
}

func (l *read) cancelCall() {
	if !l.calling || l.cancel == ignored {
		return
	}
	l.end(sched.Failed)
	if l.cancel == heeded && l.finish != nil && l.finish.Stop() {
		l.release()
	}
}
