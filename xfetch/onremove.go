package xfetch

import (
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

// observeRemovals delivers values to Options.OnRemove.
//
// A call such as Set or Delete delivers what it removed before it returns. A value is
// queued instead wherever a slow callback, or one that calls the cache, could hold
// something up: a load that has yet to release its callers, a read of a live value, the
// release of expired values, Close, and all work in a fleet, which runs under the tier's locks.
func (c *Cache[K, V]) observeRemovals() {
	observer := core.RemovalObserver[K, V]{
		ByLoad: c.queueRemoval, // the load's own goroutine is about to end, and will deliver it
		Deferred: func(e *entry.Entry[K, V], why shard.Removal) {
			c.queueRemoval(e, why)
			c.callbacks.Sweep()
		},
	}
	if c.opts.Remote == nil {
		observer.Unlocked = func(e *entry.Entry[K, V], why shard.Removal) { c.deliverRemoval(e, c.classify(e, why)) }
	}
	c.core.ObserveRemovals(observer)
}

func (c *Cache[K, V]) classify(e *entry.Entry[K, V], why shard.Removal) Removal {
	switch {
	case why == shard.Cleared && c.core.Closed():
		return RemovalClosed
	case (why == shard.Replaced || why == shard.Deleted) && c.core.Spent(e):
		return RemovalExpired // whether or not the timer had got to it
	}
	return Removal(why)
}

func (c *Cache[K, V]) queueRemoval(e *entry.Entry[K, V], why shard.Removal) {
	size, held := int64(1), int64(c.core.Len())
	if c.opts.Size != nil {
		size, held = max(1, e.Weight()), c.core.Bytes()
	}
	reason := c.classify(e, why)
	c.callbacks.AddRemoval(func() { c.deliverRemoval(e, reason) }, size, held+size)
}

func (c *Cache[K, V]) deliverRemoval(e *entry.Entry[K, V], why Removal) {
	c.callbacks.Call("OnRemove", func() { c.opts.OnRemove(c.core.CopyKey(e.Key), e.Value, why) })
}
