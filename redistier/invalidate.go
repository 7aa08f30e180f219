package redistier

import (
	"context"
	"fmt"
	"slices"

	"github.com/xfetch/xfetch/internal/tier"
)

// invalidation is the removal of one key, of one tag, or of everything.
type invalidation struct {
	scope tier.Scope
	name  tier.Name
	tag   string
}

var clearAll = invalidation{scope: tier.AllKeys}

func keyInvalidation(name tier.Name) invalidation {
	return invalidation{scope: tier.OneKey, name: name}
}

func (s *session) Invalidate(ctx context.Context, inv tier.Invalidation, local func()) error {
	switch inv.Scope {
	case tier.OneKey:
		return s.outgoing.key(inv.Name, local, func() error { return s.attempt(ctx, keyInvalidation(inv.Name)) })
	case tier.SomeTags:
		return s.outgoing.tags(inv.Tags, inv.Soon, local, func(tags []string) error {
			var batch []invalidation
			for _, tag := range tags {
				if tag != tier.AnyTag || len(tags) == 1 {
					batch = append(batch, invalidation{scope: tier.SomeTags, tag: tag})
				}
			}
			return s.attempt(ctx, batch...)
		})
	}
	return s.outgoing.clear(local, func() error { return s.attempt(ctx, clearAll) })
}

// Set that fails is pending as a Delete, since its value may be outdated by the time it could be sent.
func (s *session) Set(ctx context.Context, name tier.Name, value tier.Result, local func(tier.Version)) error {
	s.limitSize(&value)
	if value.Kind != tier.Share {
		return s.Invalidate(ctx, tier.Invalidation{Scope: tier.OneKey, Name: name}, func() { local(0) })
	}
	inv, token := keyInvalidation(name), newToken()
	replace := func() error {
		take := s.step(name, nil, "replace", token, millis(s.opts.Lease))
		take.late = func() { s.leases.orphanToken(name, token) }
		_ = s.pipe.runFor(ctx, take) // the call keeps its error
		seen, err := take.lookReply()
		if err != nil {
			return err
		}
		// A node that hears of it before the value is stored finds the lock, and waits.
		store := s.settlement(&lease{name: name, lock: seen.id, granted: seen.serverTime}, &value, false)
		defer s.publishNotices(ctx, store)
		return s.announce(ctx, s.pipe, []invalidation{inv}, store)
	}
	return s.outgoing.key(name, func() { local(versionOf(token)) }, func() error { return s.orPending(replace, inv) })
}

// attempt sends invalidations, or leaves them pending.
func (s *session) attempt(ctx context.Context, invalidations ...invalidation) error {
	return s.orPending(func() error { return s.send(ctx, invalidations) }, invalidations...)
}

func (s *session) orPending(send func() error, invalidations ...invalidation) error {
	var err error
	if s.health.isOpen() {
		err = fmt.Errorf("the circuit breaker is open: %w", s.health.lastFault())
	} else {
		err = send()
	}
	if err == nil {
		return nil
	}
	s.health.addPending(invalidations...)
	return fmt.Errorf("%w; it will be sent again: %w", tier.ErrUnreachable, err)
}

// send applies invalidations to Redis, and only then announces them: otherwise a node
// that hears of one could fetch the old value again.
func (s *session) send(ctx context.Context, invalidations []invalidation) error {
	for some := range slices.Chunk(invalidations, maxBatch) {
		if err := s.upkeep.runFor(ctx, s.changes(some)...); err != nil {
			return err
		}
		if err := s.announce(ctx, s.upkeep, some); err != nil {
			return err
		}
	}
	return nil
}

// changes is the calls that apply invalidations. All tags go together.
func (s *session) changes(invalidations []invalidation) (calls []*call) {
	var tags []string
	for _, inv := range invalidations {
		switch inv.scope {
		case tier.OneKey:
			calls = append(calls, s.step(inv.name, nil, "delete"))
		case tier.SomeTags:
			tags = append(tags, inv.tag)
		case tier.AllKeys:
			calls = append(calls, s.clearing()...)
		}
	}
	if len(tags) == 0 {
		return calls
	}
	hashes := tagHashes(append(tags, tier.AnyTag))
	return append(calls, s.everywhere(func(partitions []int) *call {
		keys := s.keys.guardsOf(partitions)
		for _, partition := range partitions {
			keys = s.keys.appendTags(keys, partition, hashes)
		}
		return s.itemCall(keys, "droptags", len(partitions))
	})...)
}

// clearing is the calls that make every value invalid.
func (s *session) clearing() []*call {
	return s.everywhere(func(partitions []int) *call {
		args := []any{"del"}
		for _, guard := range s.keys.guardsOf(partitions) {
			args = append(args, guard)
		}
		return command(args...)
	})
}
