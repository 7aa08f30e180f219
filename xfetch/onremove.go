package xfetch

import (
	"sync"

	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/shard"
)

// Removal is why a value left the cache.
type Removal uint8

const (
	// RemovalReplaced is a value whose key got a new one, or a remembered not-found.
	RemovalReplaced = Removal(shard.Replaced)
	// RemovalDeleted is a value that Delete or DeleteTag removed, on this node or
	// another, or that a newer answer made out of date without being stored itself.
	RemovalDeleted = Removal(shard.Deleted)
	// RemovalEvicted is a value that made room, for another or for a smaller bound.
	RemovalEvicted = Removal(shard.Evicted)
	// RemovalExpired is a value that was past its expiry and its stale windows.
	RemovalExpired = Removal(shard.Expired)
	// RemovalCleared is a value that Clear removed, on this node or another.
	RemovalCleared = Removal(shard.Cleared)
	// RemovalClosed is a value that the cache held when it was closed.
	RemovalClosed = RemovalCleared + 1
)

var removalNames = [...]string{
	RemovalReplaced: "replaced", RemovalDeleted: "deleted", RemovalEvicted: "evicted",
	RemovalExpired: "expired", RemovalCleared: "cleared", RemovalClosed: "closed",
}

func (r Removal) String() string { return nameOf(removalNames[:], r) }

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return "unknown"
	}
	return names[value]
}

// removals delivers values to Options.OnRemove.
//
// A call such as Set or Delete delivers what it removed before it returns. A value is
// queued instead wherever a slow callback, or one that calls the cache, could hold
// something up: a load that has yet to release its callers, a read of a live value, the
// release of expired values, Close, and all work in a fleet, which runs under the tier's locks.
//
// Whatever adds values also empties the queue when it is done, or if it is a caller, once the
// queue is long. So a slow callback slows the writers, and the queue cannot grow without end.
type removals[K comparable, V any] struct {
	cache *Cache[K, V]

	mu        sync.Mutex // is taken under a shard's lock
	queue     []removal[K, V]
	hasWorker bool // a goroutine will empty the queue
}

type removal[K comparable, V any] struct {
	entry *entry.Entry[K, V]
	why   Removal
}

func (c *Cache[K, V]) observeRemovals() {
	r := &removals[K, V]{cache: c}
	c.removals = r
	observer := core.RemovalObserver[K, V]{Deferred: r.queueForWorker, ByLoad: r.queueForLoad}
	if c.opts.Remote == nil {
		observer.Unlocked = func(e *entry.Entry[K, V], why shard.Removal) { r.deliver(r.classify(e, why)) }
	}
	c.core.ObserveRemovals(observer)
}

func (r *removals[K, V]) classify(e *entry.Entry[K, V], why shard.Removal) removal[K, V] {
	switch c := r.cache; {
	case why == shard.Cleared && c.core.Closed():
		return removal[K, V]{e, RemovalClosed}
	case (why == shard.Replaced || why == shard.Deleted) && c.core.Spent(e):
		return removal[K, V]{e, RemovalExpired} // whether or not the timer had got to it
	}
	return removal[K, V]{e, Removal(why)}
}

// queueForLoad starts no worker, because the load's own goroutine is about to end, and
// will empty the queue.
func (r *removals[K, V]) queueForLoad(e *entry.Entry[K, V], why shard.Removal) {
	r.add(r.classify(e, why))
}

func (r *removals[K, V]) queueForWorker(e *entry.Entry[K, V], why shard.Removal) {
	r.add(r.classify(e, why))
	r.callWorker()
}

func (r *removals[K, V]) add(item removal[K, V]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = append(r.queue, item)
}

func (r *removals[K, V]) callWorker() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.hasWorker {
		r.hasWorker = true
		r.cache.callbacks.Begin()
		go r.work()
	}
}

// work hands over to another goroutine if the callback ends this one with Goexit.
func (r *removals[K, V]) work() {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.hasWorker = len(r.queue) > 0
		if r.hasWorker {
			go r.work()
		} else {
			r.cache.callbacks.End()
		}
	}()
	r.flush()
}

// flush delivers what is queued. Its caller must be between callbacks.Begin and end.
func (r *removals[K, V]) flush() {
	emptied := false
	defer func() {
		if !emptied { // the callback has called Goexit
			r.callWorker()
		}
	}()
	for item, ok := r.take(); ok; item, ok = r.take() {
		r.deliver(item)
	}
	emptied = true
}

// maxBacklog is how many removals may be queued before the callers that add values deliver them.
const maxBacklog = 1024

// help is flush for a caller of the cache, if the worker has fallen behind. Within a callback it
// would nest a call for each queued value. A cache without OnRemove has nil removals.
func (r *removals[K, V]) help() {
	if r != nil && r.backlog() > maxBacklog && !r.cache.callbacks.Inside() {
		r.cache.callbacks.Begin()
		defer r.cache.callbacks.End()
		r.flush()
	}
}

func (r *removals[K, V]) backlog() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.queue)
}

func (r *removals[K, V]) take() (item removal[K, V], ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		return item, false
	}
	item, r.queue[0] = r.queue[0], item
	r.queue = r.queue[1:]
	if len(r.queue) == 0 {
		r.queue = nil // a burst may have left it large
	}
	return item, true
}

func (r *removals[K, V]) deliver(item removal[K, V]) {
	c := r.cache
	c.callbacks.Call("OnRemove", func() { c.opts.OnRemove(c.core.CopyKey(item.entry.Key), item.entry.Value, item.why) })
}
