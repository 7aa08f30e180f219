package xfetch

import (
	"fmt"

	"github.com/xfetch/xfetch/internal/codec"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
	"github.com/xfetch/xfetch/internal/fleet"
	"github.com/xfetch/xfetch/internal/tier"
)

// Remote is a tier that the caches of a fleet share. Package redistier makes one,
// and no other package can.
type Remote interface{ tier.Tier }

// ErrRemote means that Set, Delete, DeleteTag or Clear took effect on this node,
// but has not reached [Options.Remote]. It is sent again until it does. From
// Close, it means that some never will.
var ErrRemote = tier.ErrUnreachable

// RemoteStats are a cache's counts for [Options.Remote], by key.
type RemoteStats struct {
	Hits          uint64 // loads that were spared, because another node had the value
	Locks         uint64 // loads that this node made for the fleet
	Waits         uint64 // loads that waited for another node's lock
	WaitTimeouts  uint64 // those that gave up waiting
	Bypasses      uint64 // loads that did without the tier, because of a fault
	Errors        uint64 // requests to the tier that failed or timed out
	BadEntries    uint64 // entries that were corrupt, too large, or refused by a codec
	Invalidations uint64 // received from other nodes
	Resubscribes  uint64 // times that the subscription was made again

	Pending     int  // invalidations that have yet to reach the tier
	BreakerOpen bool // the tier is left alone until a probe succeeds
	Subscribed  bool // other nodes' invalidations are arriving
}

func (c *Cache[K, V]) remoteStats() RemoteStats {
	n, link := &c.fleet.Counts, c.fleet.Health()
	return RemoteStats{
		Hits: n.Hits.Load(), Locks: n.Locks.Load(), Waits: n.Waits.Load(), WaitTimeouts: n.WaitTimeouts.Load(),
		Bypasses: n.Bypasses.Load(), Errors: n.Errors.Load(), BadEntries: n.BadEntries.Load(),
		Invalidations: n.Invalidations.Load(), Resubscribes: n.Resubscribes.Load(),
		Pending: link.Pending, BreakerOpen: link.BreakerOpen, Subscribed: link.Subscribed,
	}
}

func (c *Cache[K, V]) joinFleet() error {
	format, err := codec.NewEntryFormat(c.opts.KeyCodec, c.opts.Codec)
	if err == nil {
		c.fleet, err = fleet.Join(c.opts.Remote, fleet.Cache[K, V]{
			Core: c.core, Watch: c.watch, Format: format, Logger: c.opts.Logger, Accept: c.acceptShared,
		})
	}
	if err != nil {
		return fmt.Errorf("xfetch: Options.Remote: %w", err)
	}
	c.engine.Fleet = c.fleet
	return nil
}

// acceptShared is applyOptions for another node's value. If that lacks a tag that this node
// gives it, it is refused: the tier would keep it through a DeleteTag.
func (c *Cache[K, V]) acceptShared(key K, out *core.Outcome[V]) (ok bool) {
	defer engine.LogPanic(c.log, "Tags, Expires or Size") // it may run on a goroutine of the tier
	had := len(out.Tags)
	c.applyOptions(key, out)
	return len(out.Tags) == had
}

// shared reports whether an invalidation has a tier to go to.
func (c *Cache[K, V]) shared() bool { return c.fleet != nil && !c.core.Closed() }
