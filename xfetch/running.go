package xfetch

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/xfetch/xfetch/clock"
)

// running lists the jobs that have not ended, to time them out and to close them.
// All have the same timeout, so the list is in order of deadline and one timer
// serves it. The timer is left to run out when its job ends, because stopping and
// starting it would be a tenth of the cost of a miss.
type running[K comparable, V any] struct {
	watch   *clock.Stopwatch
	timeout time.Duration

	mu          sync.Mutex
	first, last *job[K, V]
	timer       clock.Timer // due no later than first; nil if none is pending
	closed      bool
}

// add lists a job and sets its deadline, unless the cache is closed.
func (r *running[K, V]) add(j *job[K, V], began clock.Instant) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false
	}
	j.due, j.prev, j.listed = began.Add(r.timeout), r.last, true
	if r.last == nil {
		r.first = j
	} else {
		j.due = max(j.due, r.last.due) // callers may arrive out of order
		r.last.next = j
	}
	r.last = j
	if r.timer == nil {
		r.timer = r.watch.At(j.due, r.timeOutDue)
	}
	return true
}

// remove reports whether j was listed, and so is the caller's to end.
func (r *running[K, V]) remove(j *job[K, V]) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !j.listed {
		return false
	}
	r.unlink(j)
	return true
}

func (r *running[K, V]) unlink(j *job[K, V]) {
	if j.prev == nil {
		r.first = j.next
	} else {
		j.prev.next = j.next
	}
	if j.next == nil {
		r.last = j.prev
	} else {
		j.next.prev = j.prev
	}
	j.prev, j.next, j.listed = nil, nil, false
}

// grantSlot records that j has taken a slot, unless it has ended.
func (r *running[K, V]) grantSlot(j *job[K, V]) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if j.listed {
		j.holdsSlot = true
	}
	return j.listed
}

// revokeSlot reports whether j had a slot, which is then the caller's to give back.
func (r *running[K, V]) revokeSlot(j *job[K, V]) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !j.listed || !j.holdsSlot {
		return false
	}
	j.holdsSlot = false
	return true
}

// takeDue unlists the jobs that are due by t, and sets the timer for the rest.
func (r *running[K, V]) takeDue(t clock.Instant) (due []*job[K, V]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.first != nil && r.first.due <= t {
		due = append(due, r.first)
		r.unlink(r.first)
	}
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
	if r.first != nil {
		r.timer = r.watch.At(r.first.due, r.timeOutDue)
	}
	return due
}

func (r *running[K, V]) timeOutDue() {
	for _, j := range r.takeDue(r.watch.Now()) {
		j.timeOut()
	}
}

func (r *running[K, V]) timeoutError() error {
	return fmt.Errorf("xfetch: load exceeded LoadTimeout (%v): %w", r.timeout, context.DeadlineExceeded)
}

func (r *running[K, V]) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	for _, j := range r.takeDue(clock.Never) {
		j.fail(ErrClosed, context.Canceled)
	}
}
