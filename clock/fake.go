package clock

import (
	"container/heap"
	"sync"
	"sync/atomic"
	"time"
)

// Fake is a [Clock] that moves only when told to. It is safe for concurrent use.
type Fake struct {
	start   time.Time
	elapsed atomic.Int64 // written under mu

	mu      sync.Mutex
	pending timerHeap
	created uint64
}

// NewFake returns a clock that stands at start.
func NewFake(start time.Time) *Fake { return &Fake{start: start} }

// Now returns the clock's time.
func (f *Fake) Now() time.Time { return f.start.Add(f.Elapsed()) }

// Elapsed returns how far the clock has been advanced.
func (f *Fake) Elapsed() time.Duration { return time.Duration(f.elapsed.Load()) }

// AfterFunc arranges for Advance to call fn once d has passed.
func (f *Fake) AfterFunc(d time.Duration, fn func()) Timer {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.created++
	t := &fakeTimer{clock: f, due: f.after(d), order: f.created, fn: fn}
	heap.Push(&f.pending, t)
	return t
}

// Advance moves the clock forward by d. It calls the timers that fall due on
// its own goroutine, each at its own time, and in order of creation on a tie.
func (f *Fake) Advance(d time.Duration) {
	f.mu.Lock()
	end := f.after(d)
	for len(f.pending) > 0 && f.pending[0].due <= end {
		t := f.pending[0]
		heap.Pop(&f.pending)
		f.moveTo(t.due)
		f.mu.Unlock()
		t.fn()
		f.mu.Lock()
	}
	f.moveTo(end)
	f.mu.Unlock()
}

func (f *Fake) after(d time.Duration) Instant { return Instant(f.elapsed.Load()).Add(max(d, 0)) }

// moveTo ignores a time that a concurrent Advance has already passed.
func (f *Fake) moveTo(t Instant) { f.elapsed.Store(max(int64(t), f.elapsed.Load())) }

type fakeTimer struct {
	clock *Fake
	due   Instant
	order uint64
	fn    func()
	index int // in the heap, or -1; guarded by clock.mu
}

func (t *fakeTimer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	if t.index < 0 {
		return false
	}
	heap.Remove(&t.clock.pending, t.index)
	return true
}

type timerHeap []*fakeTimer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].order < h[j].order
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	t := x.(*fakeTimer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.index = nil, -1
	*h = (*h)[:last]
	return t
}
