package engine

import (
	"slices"
	"sync"

	"github.com/xfetch/xfetch/internal/core"
)

// nesting records which loads wait for which, when loaders read the cache. It
// prevents two deadlocks: a load that waits for itself, however indirectly, and a
// load that queues behind a loader that is waiting for it. For the second, a loader
// lends its turn at the origin to the queued loads that it waits for, one at a time.
//
// Its lock also guards each job's lender and borrower, and is taken before the scheduler's.
type nesting[K comparable, V any] struct {
	mu      sync.Mutex
	waitsOn map[*core.Flight[K, V]][]*core.Flight[K, V]
	awaited map[*core.Flight[K, V]][]*Job[K, V] // by the loaders of these jobs
}

func (n *nesting[K, V]) lock() {
	n.mu.Lock()
	if n.waitsOn == nil {
		n.waitsOn = map[*core.Flight[K, V]][]*core.Flight[K, V]{}
		n.awaited = map[*core.Flight[K, V]][]*Job[K, V]{}
	}
}

// enter records that parent's loader waits for f, unless that would close a cycle.
func (n *nesting[K, V]) enter(parent *Job[K, V], f *core.Flight[K, V]) bool {
	n.lock()
	defer n.mu.Unlock()
	if n.reaches(f, parent, map[*core.Flight[K, V]]bool{}) {
		return false
	}
	for _, own := range parent.Flights {
		n.waitsOn[own] = append(n.waitsOn[own], f)
	}
	n.awaited[f] = append(n.awaited[f], parent)
	lend(parent, f)
	return true
}

func (n *nesting[K, V]) leave(parent *Job[K, V], f *core.Flight[K, V]) {
	n.lock()
	defer n.mu.Unlock()
	for _, own := range parent.Flights {
		removeOnce(n.waitsOn, own, f)
	}
	removeOnce(n.awaited, f, parent)
}

// awaitsAny reports whether a loader waits for one of the flights.
func (n *nesting[K, V]) awaitsAny(flights []*core.Flight[K, V]) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.awaited) > 0 && slices.ContainsFunc(flights, func(f *core.Flight[K, V]) bool { return n.awaited[f] != nil })
}

func removeOnce[K, E comparable](lists map[K][]E, key K, element E) {
	i := slices.Index(lists[key], element)
	if lists[key] = slices.Delete(lists[key], i, i+1); len(lists[key]) == 0 {
		delete(lists, key)
	}
}

func (n *nesting[K, V]) reaches(from *core.Flight[K, V], to *Job[K, V], seen map[*core.Flight[K, V]]bool) bool {
	if seen[from] || from.IsDone() {
		return false
	}
	seen[from] = true
	return slices.Contains(to.Flights, from) ||
		slices.ContainsFunc(n.waitsOn[from], func(next *core.Flight[K, V]) bool { return n.reaches(next, to, seen) })
}

// borrow finds a turn for a job that has just been queued, if a loader waits for it.
func (n *nesting[K, V]) borrow(j *Job[K, V]) {
	n.lock()
	defer n.mu.Unlock()
	for _, f := range j.Flights {
		for _, parent := range n.awaited[f] {
			lend(parent, f)
		}
	}
}

// lend starts the job of f, if it is queued and parent has lent its turn to no other.
func lend[K comparable, V any](parent *Job[K, V], f *core.Flight[K, V]) {
	e, ticket := parent.engine, f.Ticket.Load()
	if ticket != nil && parent.borrower == nil && e.Sched.StartNow(ticket, e.Watch.Now()) {
		j := ticket.Work.(*Job[K, V])
		j.lender, parent.borrower = parent, j
		j.Start()
	}
}

// repay passes a turn that j was lent on to the next load that its lender waits for.
// Only j's goroutine may call it, and so it needs no lock to see that there is none.
func (n *nesting[K, V]) repay(j *Job[K, V]) {
	lender := j.lender
	if lender == nil {
		return
	}
	n.lock()
	defer n.mu.Unlock()
	j.lender, lender.borrower = nil, nil
	for _, f := range n.waitsOn[lender.Flights[0]] {
		lend(lender, f)
	}
}
