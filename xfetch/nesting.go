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
	awaited map[*core.Flight[K, V]]int           // how many loaders wait for each
	queued  map[*core.Flight[K, V]]chan struct{} // a send lets its job skip the queue
}

func (n *nesting[K, V]) lock() {
	n.mu.Lock()
	if n.waitsOn == nil {
		n.waitsOn = map[*core.Flight[K, V]][]*core.Flight[K, V]{}
		n.awaited = map[*core.Flight[K, V]]int{}
		n.queued = map[*core.Flight[K, V]]chan struct{}{}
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
	n.awaited[f]++
	n.letRunIfAwaited(f)
	return true
}

func (n *nesting[K, V]) leave(parent *job[K, V], f *core.Flight[K, V]) {
	n.lock()
	defer n.mu.Unlock()
	for _, own := range parent.flights {
		i := slices.Index(n.waitsOn[own], f)
		if n.waitsOn[own] = slices.Delete(n.waitsOn[own], i, i+1); len(n.waitsOn[own]) == 0 {
			delete(n.waitsOn, own)
		}
	}
	if n.awaited[f]--; n.awaited[f] == 0 {
		delete(n.awaited, f)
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

// enqueue returns a channel that receives once a loader waits for j.
func (n *nesting[K, V]) enqueue(j *job[K, V]) <-chan struct{} {
	n.lock()
	defer n.mu.Unlock()
	needed := make(chan struct{}, 1)
	for _, f := range j.flights {
		n.queued[f] = needed
		n.letRunIfAwaited(f)
	}
	return needed
}

func (n *nesting[K, V]) dequeue(j *job[K, V]) {
	n.lock()
	defer n.mu.Unlock()
	for _, f := range j.flights {
		delete(n.queued, f)
	}
}

func (n *nesting[K, V]) letRunIfAwaited(f *core.Flight[K, V]) {
	if n.awaited[f] > 0 {
		select {
		case n.queued[f] <- struct{}{}:
		default: // not queued, or told already
		}
	}
}
