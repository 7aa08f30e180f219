package redistier

import (
	"context"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/xfetch/xfetch/internal/tier"
)

// announce tells the other nodes of invalidations that Redis has. The calls of alongside
// share the round trip.
func (s *session) announce(ctx context.Context, p *pipe, invalidations []invalidation, alongside ...*call) error {
	messages, anyKey := make([]any, len(invalidations)), false
	for i, inv := range invalidations {
		switch inv.scope {
		case tier.OneKey:
			messages[i], anyKey = string(keyMessage)+hex.EncodeToString(inv.name[:]), true
		case tier.SomeTags:
			messages[i] = string(tagMessage) + inv.tag
		case tier.AllKeys:
			messages[i] = string(clearMessage)
		}
	}
	c := s.announcement(messages...)
	if err := p.runFor(ctx, append(alongside, c)...); err != nil {
		return err
	}
	if others := c.journalState().otherNamings; anyKey && others != "" {
		return s.clearNamings(ctx, strings.Fields(others))
	}
	return nil
}

// announcement is the call that publishes messages, and adds them to the journal.
func (s *session) announcement(messages ...any) *call {
	return s.journalCall("announce", slices.Concat([]any{s.keys.channel, s.node}, messages)...)
}

// clearNamings empties the caches that encode keys in other ways than this one, as during
// a deploy that changes the key's type. They know an invalidated key by another name,
// which nobody can work out.
func (s *session) clearNamings(ctx context.Context, namings []string) error {
	s.log.Warn("xfetch: the namespace has, or lately had, nodes with another type of key; each Delete, Set and Reload empties their caches")
	if err := s.upkeep.runFor(ctx, s.everywhere(func(partitions []int) *call {
		return s.itemCall(s.keys.guardsOf(partitions), "clearnamings", strings.Join(namings, " "))
	})...); err != nil {
		return err
	}
	return s.upkeep.runFor(ctx, s.announcement(string(clearMessage)+s.naming))
}
