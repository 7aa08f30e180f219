// Package fleet joins a cache to the tier that it shares with other nodes. It
// turns keys and entries into the tier's hashes and bytes, and back.
package fleet

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/codec"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/own"
	"github.com/xfetch/xfetch/internal/throttle"
	"github.com/xfetch/xfetch/internal/tier"
)

// Node is one cache of a fleet.
type Node[K comparable, V any] struct {
	Cache[K, V]
	Counts tier.Counts

	session  tier.Session
	log      *throttle.Log
	watched  watchList[K]
	rechecks rechecks
	reloads  reloads[K]

	joined  chan struct{} // closed once session is set
	closed  chan struct{}
	closing sync.Once
}

// Cache is what a Node needs of its cache.
type Cache[K comparable, V any] struct {
	Core   *core.Core[K, V]
	Watch  *clock.Stopwatch
	Format *codec.EntryFormat[K, V]
	Logger *slog.Logger
	// Accept applies the cache's options to another node's outcome, and reports whether it may be used.
	Accept func(K, *core.Outcome[V]) bool
}

// Join makes a cache a node of the tier's fleet.
func Join[K comparable, V any](t tier.Tier, c Cache[K, V]) (_ *Node[K, V], err error) {
	n := &Node[K, V]{Cache: c, log: throttle.New(c.Logger, time.Now), joined: make(chan struct{}), closed: make(chan struct{})}
	defer close(n.joined)
	n.watched.keys = map[tier.Name]watchedKey[K]{}
	n.session, err = t.Join(tier.Member{
		Fingerprint: c.Format.Fingerprint(), FormerFingerprint: c.Format.FormerFingerprint(), Naming: c.Format.Naming(),
		Logger: c.Logger, Counts: &n.Counts,
		Invalidate: n.apply, Recheck: n.recheck, Unusable: n.unusable,
		Backoff: func(failures int) time.Duration { return core.Backoff(failures, rand.Float64()) },
	})
	return n, err
}

// apply takes another node's invalidation.
func (n *Node[K, V]) apply(inv tier.Invalidation) {
	switch inv.Scope {
	case tier.OneKey:
		// The list comes first: a load stores its entry before it leaves the list.
		if key, ok := n.watched.find(inv.Name); ok {
			n.Core.Drop(key)
		}
		n.Core.DeleteNamed(shortName(inv.Name))
	case tier.SomeTags:
		for _, tag := range inv.Tags {
			n.Core.DeleteTag(tag)
		}
		n.Core.DeleteTag(tier.AnyTag)
	case tier.AllKeys:
		n.Core.Clear()
	}
}

func (n *Node[K, V]) unusable(err error) {
	n.Counts.BadEntries.Add(1)
	n.log.Warn("xfetch: an entry could not be shared through Redis", slog.String("error", err.Error()))
}

// Set stores a value on every node. Whatever goes wrong, the old value does not survive it.
func (n *Node[K, V]) Set(ctx context.Context, key K, outcome core.Outcome[V]) error {
	out := &outcome // a copy, so that the outcome of a plain Set stays on its stack
	name, err := n.name(key)
	if err != nil {
		return errors.Join(n.Core.Set(key, out, n.Watch.Now()), err)
	}
	if !n.Core.Fits(out.Weight) {
		remoteErr := n.session.Invalidate(ctx, tier.Invalidation{Scope: tier.OneKey, Name: name}, func() { err = n.Core.Set(key, out, n.Watch.Now()) })
		return errors.Join(err, remoteErr)
	}
	value, encodeErr := n.share(key, out)
	remoteErr := n.session.Set(ctx, name, value, func(version tier.Version) {
		label(out, name, version)
		err = n.Core.Set(key, out, n.Watch.Now())
	})
	return errors.Join(err, encodeErr, remoteErr)
}

// Delete removes a key from every node.
func (n *Node[K, V]) Delete(ctx context.Context, key K) error {
	name, err := n.name(key)
	if err != nil {
		n.Core.Delete(key)
		return err
	}
	return n.session.Invalidate(ctx, tier.Invalidation{Scope: tier.OneKey, Name: name}, func() { n.Core.Delete(key) })
}

// DeleteTags removes the tags' entries from every other node, and calls local to do so on this one.
func (n *Node[K, V]) DeleteTags(ctx context.Context, tags []string, local func()) error {
	return n.session.Invalidate(ctx, tier.Invalidation{Scope: tier.SomeTags, Tags: own.Strings(tags)}, local)
}

// Clear empties every node.
func (n *Node[K, V]) Clear(ctx context.Context) error {
	return n.session.Invalidate(ctx, tier.Invalidation{Scope: tier.AllKeys}, n.Core.Clear)
}

// AgreeOnSecret is that of tier.Session.
func (n *Node[K, V]) AgreeOnSecret(ctx context.Context, offer tier.Secret) tier.Secret {
	return n.session.AgreeOnSecret(ctx, offer)
}

// Health returns the state of the node's link to the tier.
func (n *Node[K, V]) Health() tier.Health { return n.session.Health() }

// Close frees the node's locks, and reports invalidations that are now lost.
func (n *Node[K, V]) Close() error {
	n.closing.Do(func() { close(n.closed) })
	n.stopReloads()
	return n.session.Close()
}
