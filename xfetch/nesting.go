package xfetch

import (
	"slices"
	"sync"

	"github.com/xfetch/xfetch/internal/core"
)

// nesting records which loads wait for which, when loaders read the cache. It
// prevents two deadlocks: a load that waits for itself, however indirectly, and a
// load that queues for the slot of a loader that is waiting for it. Other calls
// never touch it, unless they queue.
type nesting[K comparable, V any] struct {
	mu      sync.Mutex
	waitsOn map[*core.Flight[K, V]][]*core.Flight[K, V]
	awaited map[*core.Flight[K, V]][]*job[K, V] // by the loaders of these jobs
	queued  map[*core.Flight[K, V]]*job[K, V]
}

// loan is a job's part in the lending of slots. A loader that waits for queued
// loads lends its slot to them, one at a time.
type loan[K comparable, V any] struct {
	granted          chan struct{} // closed once there is a lender; made by the job's goroutine
	lender, borrower *job[K, V]    // guarded by nesting.mu
}

func (n *nesting[K, V]) lock() {
	n.mu.Lock()
	if n.waitsOn == nil {
		n.waitsOn = map[*core.Flight[K, V]][]*core.Flight[K, V]{}
		n.awaited = map[*core.Flight[K, V]][]*job[K, V]{}
		n.queued = map[*core.Flight[K, V]]*job[K, V]{}
	}
}

// enter records that parent's loader waits for f, unless that would close a cycle.
func (n *nesting[K, V]) enter(parent *job[K, V], f *core.Flight[K, V]) bool {
	n.lock()
	defer n.mu.Unlock()
	if n.reaches(f, parent, map[*core.Flight[K, V]]bool{}) {
		return false
	}
	for _, own := range parent.flights {
		n.waitsOn[own] = append(n.waitsOn[own], f)
	}
	n.awaited[f] = append(n.awaited[f], parent)
	n.lend(parent, f)
	return true
}

func (n *nesting[K, V]) leave(parent *job[K, V], f *core.Flight[K, V]) {
	n.lock()
	defer n.mu.Unlock()
	for _, own := range parent.flights {
		removeOnce(n.waitsOn, own, f)
	}
	removeOnce(n.awaited, f, parent)
}

func removeOnce[K, E comparable](lists map[K][]E, key K, element E) {
	i := slices.Index(lists[key], element)
	if lists[key] = slices.Delete(lists[key], i, i+1); len(lists[key]) == 0 {
		delete(lists, key)
	}
}

func (n *nesting[K, V]) reaches(from *core.Flight[K, V], to *job[K, V], seen map[*core.Flight[K, V]]bool) bool {
	if seen[from] || isClosed(from.Done) {
		return false
	}
	seen[from] = true
	return slices.Contains(to.flights, from) ||
		slices.ContainsFunc(n.waitsOn[from], func(next *core.Flight[K, V]) bool { return n.reaches(next, to, seen) })
}

// enqueue returns a channel that is closed once j has been lent a slot.
func (n *nesting[K, V]) enqueue(j *job[K, V]) <-chan struct{} {
	n.lock()
	defer n.mu.Unlock()
	if j.loan.granted == nil {
		j.loan.granted = make(chan struct{})
	}
	for _, f := range j.flights {
		n.queued[f] = j
		for _, parent := range n.awaited[f] {
			n.lend(parent, f)
		}
	}
	return j.loan.granted
}

func (n *nesting[K, V]) dequeue(j *job[K, V]) {
	n.lock()
	defer n.mu.Unlock()
	for _, f := range j.flights {
		delete(n.queued, f)
	}
}

// lend gives parent's slot to the job of f, if the one is free and the other queued.
func (n *nesting[K, V]) lend(parent *job[K, V], f *core.Flight[K, V]) {
	if j := n.queued[f]; j != nil && j.loan.lender == nil && parent.loan.borrower == nil {
		j.loan.lender, parent.loan.borrower = parent, j
		close(j.loan.granted)
	}
}

// repay passes a slot that j was lent on to the next load that its lender waits for.
func (n *nesting[K, V]) repay(j *job[K, V]) {
	if j.loan.granted == nil {
		return
	}
	n.lock()
	defer n.mu.Unlock()
	if lender := j.loan.lender; lender != nil {
		lender.loan.borrower = nil
		for _, f := range n.waitsOn[lender.flights[0]] {
			n.lend(lender, f)
		}
	}
}
