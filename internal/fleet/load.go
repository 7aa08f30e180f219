package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/tier"
)

// Load settles with the other nodes who loads some keys. It goes in rounds: each
// takes the values that other nodes have, and names the keys that are this node's
// to load. A key that another node is loading waits for a later round.
//
// Only one goroutine at a time may use it.
type Load[K comparable, V any] struct {
	node     *Node[K, V]
	exchange tier.Exchange
	wants    []tier.Want
	flights  []*core.Flight[K, V] // by want

	// This round's keys to load.
	unshared       []*core.Flight[K, V] // those that have nothing to do with the tier
	granted, alone []tier.Answer        // with and without the fleet's lock
}

// Begin starts a load that has until due. It must be ended with End.
func (n *Node[K, V]) Begin(ctx context.Context, due clock.Instant, flights []*core.Flight[K, V]) *Load[K, V] {
	l := &Load[K, V]{node: n}
	for _, f := range flights {
		if want, ok := n.want(f); ok {
			n.Core.NameFlight(f, shortName(want.Name))
			n.watched.add(want.Name, f.Key)
			l.wants, l.flights = append(l.wants, want), append(l.flights, f)
		} else {
			l.unshared = append(l.unshared, f)
		}
	}
	deadline := time.Now().Add(due.Sub(n.Watch.Now()))
	l.exchange = n.session.Begin(ctx, deadline, l.wants)
	return l
}

// want reports false for a flight that has nothing to do with the tier.
func (n *Node[K, V]) want(f *core.Flight[K, V]) (_ tier.Want, ok bool) {
	if f.Cause == core.Alone {
		return tier.Want{}, false
	}
	name, err := n.name(f.Key)
	if err != nil {
		n.unusable(err)
		return tier.Want{}, false
	}
	want := tier.Want{Name: name, Reload: f.Cause == core.Reload, Stale: n.Core.LacksStale(f, n.Watch.Now())}
	if f.Old != nil {
		want.Have = f.Old.Extra().Version
	}
	if f.Cause == core.Early && f.Old != nil && want.Have == 0 {
		// The copy never was in the tier, which may well hold an older one.
		want.BornAfter = time.Now().Add(f.Old.Born.Sub(n.Watch.Now()))
	}
	if f.Cause == core.Outdated {
		want.BornAfter = time.Now().Add(f.Oldest.Sub(n.Watch.Now()))
	}
	return want, true
}

// Next begins a round. It returns the flights whose Outcome it has filled in, and
// those that this node must load and then Settle, or else Decline. It calls idle
// before it waits for another node.
func (l *Load[K, V]) Next(idle func()) (answered, toLoad []*core.Flight[K, V]) {
	if len(l.unshared)+len(l.alone) == 0 {
		for _, a := range l.exchange.Next(idle) {
			if l.take(a) {
				answered = append(answered, l.flights[a.Index])
			}
		}
	}
	toLoad = slices.Clone(l.unshared)
	for _, a := range slices.Concat(l.granted, l.alone) {
		toLoad = append(toLoad, l.flights[a.Index])
	}
	return answered, toLoad
}

// take acts on the tier's answer, and reports whether it gave the flight an outcome.
func (l *Load[K, V]) take(a tier.Answer) bool {
	n, f, name := l.node, l.flights[a.Index], l.wants[a.Index].Name
	switch a.Verdict {
	case tier.Found:
		out, ok := n.decode(f.Key, name, a)
		switch now := n.Watch.Now(); {
		case ok && (out.Expiry > now || a.BornExpired):
			f.Outcome = out
			n.Counts.Hits.Add(1)
			return true
		case ok && l.wants[a.Index].Stale && n.Core.KeepStale(f, &out, now):
			return true
		}
		l.exchange.Settle([]tier.Result{{Index: a.Index, Kind: tier.Retry}})
	case tier.BackOff:
		retryAt := n.Watch.Now().Add(max(time.Until(a.Until), 1))
		f.Outcome = core.Outcome[V]{Err: core.ErrFleetBackoff, Remote: true, RetryAt: retryAt}
		return true
	case tier.Granted:
		n.inheritTags(f, a.Data)
		l.granted = append(l.granted, a)
	default:
		l.alone = append(l.alone, a)
	}
	return false
}

// Decline puts off the round's keys, because this node has no room to load them
// now. It frees their locks: another node may have room, or a loader on this node
// may be waiting for a node that waits for one of them.
func (l *Load[K, V]) Decline() {
	results := make([]tier.Result, len(l.granted))
	for i, a := range l.granted {
		results[i] = tier.Result{Index: a.Index, Kind: tier.Retry}
	}
	l.granted = nil
	l.exchange.Settle(results)
}

// Settle tells the fleet how the round's loads ended.
func (l *Load[K, V]) Settle() {
	n, loaded := l.node, slices.Concat(l.granted, l.alone)
	n.Counts.Locks.Add(uint64(len(l.granted)))
	l.unshared, l.granted, l.alone = nil, nil, nil

	var results []tier.Result
	for _, a := range loaded {
		f, name := l.flights[a.Index], l.wants[a.Index].Name
		if a.Verdict == tier.Granted || f.Cause == core.Reload {
			result := n.resultOf(f)
			result.Index = a.Index
			results = append(results, result)
		}
		label(&f.Outcome, name, a.Version)
	}
	l.exchange.Settle(results)
	for _, result := range results {
		f := l.flights[result.Index]
		out := &f.Outcome
		out.NoStore = out.NoStore || result.Superseded
		if !result.Stored {
			out.Version = 0
		}
		// A read that did not join this reload may have fetched the old value from
		// the tier, and a node does not hear its own announcements.
		if f.Cause == core.Reload && result.Kind.Replaces() && n.Core.Superseded(f, out.Tags) {
			n.Core.Delete(f.Key)
		}
	}
}

func (n *Node[K, V]) resultOf(f *core.Flight[K, V]) tier.Result {
	out := &f.Outcome
	switch {
	case out.Private && out.Err != nil && !out.NotFound():
		return tier.Result{Kind: tier.PrivateError}
	case out.Private:
		return tier.Result{Kind: tier.Private}
	case out.Skipped:
		return tier.Result{Kind: tier.Abandon}
	case out.Failed():
		return tier.Result{Kind: tier.Fail}
	case out.NoStore:
		return tier.Result{Kind: tier.Unshared}
	case f.Old != nil && f.Cause != core.Reload && n.Core.Superseded(f, out.Tags):
		// The lock may be later than the invalidation, but the loader was shown the old value.
		return tier.Result{Kind: tier.Abandon}
	}
	result, _ := n.share(f.Key, out) // the callers still get a value that cannot be encoded
	return result
}

// End frees any locks that are left. Call it after the flights have finished.
func (l *Load[K, V]) End() {
	l.exchange.End()
	for _, want := range l.wants {
		l.node.watched.remove(want.Name)
	}
}
