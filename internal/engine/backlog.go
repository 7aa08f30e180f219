package engine

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/internal/core"
)

const (
	// maxWorkers is how many goroutines run callbacks in the background. It keeps up with
	// 2,500 loads a second whose OnLoad makes a call of 100 ms.
	maxWorkers = 256
	// maxWaiting is how many keys' loads may wait to be reported, and as many removals.
	maxWaiting = 1024
)

var errBehind = fmt.Errorf("%w: OnLoad, OnRemove or Trace is too slow for the rate of loads", core.ErrOverloaded)

// backlog holds the callbacks that run in the background, and bounds their goroutines.
//
// None may be dropped, so their memory can only be bounded by slowing what causes them.
// While too many wait, the backlog is behind: refreshes are put off, and see [Engine.Pace].
//
// Its lock is taken under a shard's, and leads to no other.
type backlog struct {
	behind atomic.Bool // written under mu

	mu                sync.Mutex
	reports, removals tasks
	held              int64 // the most that the cache has held since removals was empty
	promised          int   // jobs that have yet to add their reports
	workers           int
	hasSweeper        bool          // one of the workers was started for removals
	paced             list.List     // of chan struct{}: callers that wait for room, the oldest first
	idle              chan struct{} // nil unless somebody waits for it
	closed            bool
}

type tasks struct {
	queue []task
	size  int64
}

type task struct {
	run  func()
	size int64
}

func (ts *tasks) push(t task) {
	ts.queue = append(ts.queue, t)
	ts.size += t.size
}

func (ts *tasks) pop() (run func()) {
	if len(ts.queue) == 0 {
		return nil
	}
	t := ts.queue[0]
	ts.queue[0], ts.size = task{}, ts.size-t.size
	if ts.queue = ts.queue[1:]; len(ts.queue) == 0 {
		ts.queue = nil // a burst may have left it large
	}
	return t.run
}

// Behind reports whether too many callbacks wait. It takes no lock, and cb may be nil.
func (cb *Callbacks) Behind() bool { return cb != nil && cb.behind.Load() }

// AddRemoval queues the report of a value that has left. size is the value's, and held the
// whole cache's, both in entries or both in bytes. As much may wait as the cache held, so
// that no read is delayed because all its values expire together.
//
// Unless a job's report is about to follow, call Sweep.
func (b *backlog) AddRemoval(run func(), size, held int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.removals.push(task{run, size})
	b.held = max(b.held, held)
	b.update()
}

// Sweep makes sure that a goroutine will empty the backlog.
func (b *backlog) Sweep() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.hasSweeper {
		b.hasSweeper = true
		b.workers++
		go b.work(true)
	}
}

// promise keeps the backlog from being idle until addReport is called.
func (b *backlog) promise() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.promised++
}

// addReport keeps a promise, with nothing if run is nil. If it reports true, call work.
func (b *backlog) addReport(run func(), keys int) (isWorker bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.promised--
	if run != nil {
		b.reports.push(task{run, int64(keys)})
	}
	isWorker = b.workers < maxWorkers && b.reports.size+b.removals.size > 0
	if isWorker {
		b.workers++
	}
	b.update()
	return isWorker
}

// work hands over to another goroutine if a callback ends this one with Goexit.
func (b *backlog) work(sweeper bool) {
	emptied := false
	defer func() {
		if !emptied {
			go b.work(sweeper)
		}
	}()
	for run := b.next(sweeper); run != nil; run = b.next(sweeper) {
		run()
	}
	emptied = true
}

// next returns nil to end the worker. Each callback that it hands out makes room for one
// paced caller: letting them all go at once would put the backlog far behind again.
func (b *backlog) next(sweeper bool) (run func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if run = b.reports.pop(); run == nil {
		run = b.removals.pop()
	}
	if run == nil {
		b.workers, b.held = b.workers-1, 0
		b.hasSweeper = b.hasSweeper && !sweeper
		b.release(b.paced.Len())
	} else if !b.full() {
		b.release(1)
	}
	b.update()
	return run
}

func (b *backlog) full() bool {
	return !b.closed && (b.reports.size > maxWaiting || b.removals.size > maxWaiting+b.held)
}

func (b *backlog) release(callers int) {
	for range min(callers, b.paced.Len()) {
		close(b.paced.Remove(b.paced.Front()).(chan struct{}))
	}
}

func (b *backlog) update() {
	if behind := b.full() || b.paced.Len() > 0; behind != b.behind.Load() {
		b.behind.Store(behind)
	}
	if b.idle != nil && b.promised+b.workers == 0 {
		close(b.idle)
		b.idle = nil
	}
}

func (b *backlog) whenIdle() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.idle == nil {
		b.idle = make(chan struct{})
	}
	idle := b.idle
	b.update()
	return idle
}

// close lets the paced callers go, to learn that the cache is closed.
func (b *backlog) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.release(b.paced.Len())
	b.update()
}

// awaitRoom waits in line, if the backlog is behind.
func (b *backlog) awaitRoom(ctx context.Context) error {
	b.mu.Lock()
	if !b.behind.Load() {
		b.mu.Unlock()
		return nil
	}
	room := make(chan struct{})
	place := b.paced.PushBack(room)
	b.mu.Unlock()
	b.Sweep()

	err := await(ctx, room)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.paced.Remove(place)
	b.update()
	return err
}

// Pace holds back a caller who is about to cause more callbacks, while they are behind. Call
// it before a flight is led, or a callback that joined the flight would wait for itself. The
// error is ctx's, or wraps ErrOverloaded once the limit has passed.
//
// A loader goes on, since its own caller was paced. So does a callback.
func (e *Engine[K, V]) Pace(ctx context.Context, limit time.Duration) error {
	if !e.Callbacks.Behind() || e.CallingJob(ctx) != nil {
		return nil
	}
	return e.Callbacks.unlessNeeded(func() error {
		limited, cancel := context.WithCancel(ctx)
		defer cancel()
		defer e.Watch.At(e.Watch.Now().Add(limit), cancel).Stop()
		if e.Callbacks.awaitRoom(limited) == nil {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		e.Log.Warn("xfetch: callbacks are too slow for the rate of loads, so reads are shed")
		return errBehind
	})
}
