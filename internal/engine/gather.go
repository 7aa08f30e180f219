package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
)

// linger is the longest that a batch waits for a slow one ahead of it. Over a network, a
// quick query ends sooner, and a slow one is not made much slower.
const linger = 10 * time.Millisecond

// gatherer makes one job of the flights of separate readers, under Config.MaxBatch.
//
// It works as Nagle's algorithm does. While a lane has no job, flights start at once. Otherwise
// they gather in a batch, which starts when it is full, when the lane's jobs have ended, or
// after linger. So batches grow with the load, and a quiet cache delays nobody.
//
// A batch also stays open while a job of its lane queues for a turn: it would only queue too,
// and the fewer the turns, the more each must carry.
//
// Its lock guards all lanes and batches, and is taken before nesting's.
type gatherer[K comparable, V any] struct {
	mu    sync.Mutex
	lanes map[laneID]*lane[K, V] // those with a job
}

// laneID keeps refreshes apart from misses, since the scheduler treats them differently.
type laneID struct {
	target     sched.Target
	background bool
}

type lane[K comparable, V any] struct {
	laneID
	jobs   int            // that have not ended
	queued int            // of jobs
	open   *batch[K, V]   // or nil
	keys   map[K]struct{} // of open, once it has a second reader
}

type batch[K comparable, V any] struct {
	lane    *lane[K, V]
	flights []*core.Flight[K, V]
	values  context.Context // of the first reader
	patient clock.Instant   // the latest of any reader

	timer    clock.Timer // nil until it is left open
	lingered bool
	queued   bool // its job counts in lane.queued
	ended    bool
}

// gather adds the flights that a reader leads to its lane's batches.
func (e *Engine[K, V]) gather(caller context.Context, target sched.Target, flights []*core.Flight[K, V]) {
	e.busy.add()
	defer e.busy.done()
	var reader batch[K, V]
	own, returned := false, false
	defer func() {
		if !returned { // in the caller's context or Config.Values
			e.newJob(target, flights).fail(core.Outcome[V]{Err: newPanicError(recover())}, context.Canceled)
		}
	}()
	background := flights[0].Cause.InBackground()
	// A loader's own reads are kept apart, so that they run on its turn and wait for no others.
	own = e.busy.refuses() || !background && e.CallingJob(caller) != nil || slices.ContainsFunc(flights, isPersonal)
	if !own && !background {
		reader.patient = e.deadlineOf(caller)
	}
	if !own && e.Values != nil {
		reader.values = e.Values(caller)
	}
	returned = true
	if own {
		e.startApart(caller, target, flights)
		return
	}
	var room [2]*batch[K, V]
	for _, b := range e.addToLane(laneID{target, background}, &reader, flights, room[:0]) {
		e.startBatch(b)
	}
}

// isPersonal is true of a load that its leader needs for itself, or has asked for.
func isPersonal[K comparable, V any](f *core.Flight[K, V]) bool {
	return f.Cause != core.Miss && !f.Cause.InBackground()
}

// startApart runs flights in jobs that have no other reader's.
func (e *Engine[K, V]) startApart(caller context.Context, target sched.Target, flights []*core.Flight[K, V]) {
	size := e.MaxBatch
	if slices.ContainsFunc(flights, isPersonal) && e.CallingJob(caller) != nil {
		size = 1 // see Untangle
	}
	for ; len(flights) > 0; flights = flights[min(size, len(flights)):] {
		e.startOwn(caller, target, func(core.Cause) Loader[K, V] { return e.LoadMany }, flights[:min(size, len(flights))])
	}
}

// addToLane appends to ready the batches that must start now.
func (e *Engine[K, V]) addToLane(id laneID, reader *batch[K, V], flights []*core.Flight[K, V], ready []*batch[K, V]) []*batch[K, V] {
	g := &e.gatherer
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.lanes[id]
	idle := l == nil
	if idle {
		if g.lanes == nil {
			g.lanes = map[laneID]*lane[K, V]{}
		}
		l = &lane[K, V]{laneID: id}
		g.lanes[id] = l
	}
	guest := l.open != nil
	for _, f := range flights {
		// A key comes twice if it was invalidated in between. The tier would have the
		// second flight wait for the lock of the first.
		if guest && !l.admit(f.Key) {
			ready, guest = append(ready, l.seal()), false
		}
		if l.open == nil {
			e.busy.add()
			l.open = &batch[K, V]{lane: l, values: reader.values}
		}
		f.Guest = guest
		l.open.flights, l.open.patient = append(l.open.flights, f), max(l.open.patient, reader.patient)
		if len(l.open.flights) == e.MaxBatch {
			ready, guest = append(ready, l.seal()), false
		}
	}
	if b := l.open; b != nil && (idle || e.isReady(l)) {
		ready = append(ready, l.seal())
	} else if b != nil && b.timer == nil {
		b.timer = e.Watch.At(b.flights[0].Began.Add(linger), func() { e.review(l, func() { b.lingered = true }) })
	}
	return ready
}

// admit reports false if the open batch has the key already.
func (l *lane[K, V]) admit(key K) bool {
	if l.keys == nil {
		l.keys = map[K]struct{}{}
	}
	for _, f := range l.open.flights[len(l.keys):] {
		l.keys[f.Key] = struct{}{}
	}
	had := len(l.keys)
	l.keys[key] = struct{}{}
	return len(l.keys) > had
}

// seal returns the open batch, which the caller must start.
func (l *lane[K, V]) seal() *batch[K, V] {
	b := l.open
	if b.timer != nil {
		b.timer.Stop()
	}
	l.open = nil
	clear(l.keys)
	l.jobs++
	return b
}

// isReady reports whether the lane's open batch should start. One that a loader waits for
// must join the queue, where that loader can lend it a turn.
func (e *Engine[K, V]) isReady(l *lane[K, V]) bool {
	return l.jobs == 0 || l.open.lingered && (l.queued == 0 || e.nesting.awaitsAny(l.open.flights))
}

// review makes a change under the lock, and starts the lane's open batch if it is then ready.
// That takes a new goroutine, since a start runs a user's code, which must not delay or end this one.
func (e *Engine[K, V]) review(l *lane[K, V], change func()) {
	g := &e.gatherer
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
	if l.open != nil && e.isReady(l) {
		go e.startBatch(l.seal())
	} else if l.jobs == 0 && g.lanes[l.laneID] == l {
		delete(g.lanes, l.laneID)
	}
}

// hurry is for a loader that waits for f, which may be in an open batch.
func (e *Engine[K, V]) hurry(f *core.Flight[K, V]) {
	id := laneID{e.TargetOf(f.Key), f.Cause.InBackground()}
	e.gatherer.mu.Lock()
	l := e.gatherer.lanes[id]
	e.gatherer.mu.Unlock()
	if l != nil {
		e.review(l, func() {})
	}
}

func (e *Engine[K, V]) startBatch(b *batch[K, V]) {
	j := e.newJob(b.lane.target, b.flights)
	e.busy.done() // the job counts in the batch's place
	j.batch, j.values, j.ticket.Patient = b, b.values, b.patient
	now := e.Watch.Now()
	j.open(now, func() Loader[K, V] { return e.LoadMany })
	if !b.lane.background && !j.Awaited() { // its readers have left before the scheduler knew of it
		e.Sched.Abandoned(&j.ticket, now.Sub(b.flights[0].Began), now)
	}
}

// noteQueued tells the job's lane, if it has one, whether the job lacks a turn that it has asked for.
func (j *Job[K, V]) noteQueued(queued bool) {
	if b := j.batch; b != nil {
		j.engine.review(b.lane, func() { b.setQueued(queued && !b.ended) })
	}
}

// leaveLane is called once, before the job's readers are released: one who reads on must find the lane idle.
func (j *Job[K, V]) leaveLane() {
	if b := j.batch; b != nil {
		j.engine.review(b.lane, func() {
			b.setQueued(false)
			b.ended = true
			b.lane.jobs--
		})
	}
}

func (b *batch[K, V]) setQueued(queued bool) {
	if queued && !b.queued {
		b.lane.queued++
	} else if !queued && b.queued {
		b.lane.queued--
	}
	b.queued = queued
}
