package redistier

import (
	"context"
	"errors"

	"github.com/xfetch/xfetch/internal/tier"
)

func (x *exchange) hold(c *keyLoad, l *lease) {
	x.leases.hold(l)
	c.lease.Store(l)
	if x.unwatch == nil { // for a loader that never returns
		x.unwatch = context.AfterFunc(x.load, x.finish)
	}
}

// ending is the call that tells Redis of one result.
type ending struct {
	*call
	result  *tier.Result
	name    tier.Name
	lease   *lease // nil if it has no lock
	reloads bool   // the old value must go, whatever becomes of the new one
}

func (x *exchange) Settle(results []tier.Result) {
	x.settle(results)
	if x.unwatch != nil && len(results) == len(x.all) { // no lock is left
		x.unwatch() // or the end of every load would start a goroutine
		x.unwatch = nil
	}
}

func (x *exchange) settle(results []tier.Result) {
	var endings []ending
	online := x.health.online()
	for i := range results {
		r := &results[i]
		c := x.all[r.Index]
		if r.Kind == tier.Retry {
			x.retry(c)
		}
		e := ending{result: r, name: c.Name, lease: c.lease.Swap(nil), reloads: c.Reload && r.Kind.Replaces()}
		switch {
		case e.lease != nil && online:
			x.limitSize(r)
			e.call = x.settlement(e.lease, r, e.reloads)
			endings = append(endings, e)
		case e.reloads && !x.health.isOpen():
			// Send the Delete now. If it were only queued, loads would go on bypassing Redis,
			// and each further Reload would queue another.
			e.call = x.step(c.Name, nil, "delete")
			endings = append(endings, e)
		default:
			x.leaveUndone(e)
		}
	}
	if len(endings) == 0 || !x.promptly(func() { x.deliver(endings) }, nil) {
		return
	}
	for _, e := range endings {
		// A lock that has vanished is no sign of an invalidation, whose announcement
		// would come anyway. On a server that evicts locks, memory must still fill.
		outcome, _ := e.settled()
		e.result.Superseded, e.result.Stored = outcome == "superseded", outcome == "done" && e.result.Kind == tier.Share
	}
}

// deliver leaves the results alone, because the load may have gone on without it.
func (x *exchange) deliver(endings []ending) {
	calls := make([]*call, len(endings))
	for i, e := range endings {
		calls[i] = e.call
	}
	_ = x.pipe.runFor(x.load, calls...) // each call keeps its error
	var reloaded []invalidation
	for _, e := range endings {
		if e.err != nil {
			x.leaveUndone(e)
			continue
		}
		x.leases.drop(e.lease)
		if e.reloads {
			reloaded = append(reloaded, keyInvalidation(e.name))
		}
	}
	x.publishNotices(x.load, calls...)
	if len(reloaded) > 0 {
		// A Reload does not report the tier's faults.
		_ = x.orPending(func() error { return x.announce(x.load, x.pipe, reloaded) }, reloaded...)
	}
}

// settled reads the reply to a settlement.
func (c *call) settled() (outcome, notice string) {
	reply, _ := c.reply.([]any)
	return element[string](reply, 0), element[string](reply, 1)
}

// publishNotices publishes what the scripts of some settlements were not allowed to.
func (s *session) publishNotices(ctx context.Context, settlements ...*call) {
	var calls []*call
	for _, c := range settlements {
		if _, notice := c.settled(); notice != "" {
			publish := command("publish", s.keys.channel, notice)
			publish.bytes = len(notice)
			calls = append(calls, publish)
		}
	}
	_ = s.pipe.runFor(ctx, calls...) // those that wait also poll
}

// leaveUndone hands an ending that cannot reach Redis to the background.
func (x *exchange) leaveUndone(e ending) {
	if e.lease != nil {
		x.leases.orphan(e.lease)
	}
	if e.reloads {
		x.health.addPending(keyInvalidation(e.name))
	}
}

func (x *exchange) End() {
	if x.unwatch != nil {
		x.unwatch()
	}
	x.finish()
}

// finish may run twice, and beside the exchange's own goroutine.
func (x *exchange) finish() {
	x.unregister.Do(func() { x.loads.remove(x.all) })
	kind := tier.Fail
	if errors.Is(x.load.Err(), context.Canceled) { // nobody wants it, or the cache is closing
		kind = tier.Abandon
	}
	var left []tier.Result
	for _, c := range x.all {
		if c.lease.Load() != nil {
			left = append(left, tier.Result{Index: c.index, Kind: kind})
		}
	}
	if len(left) > 0 {
		x.settle(left)
	}
}
