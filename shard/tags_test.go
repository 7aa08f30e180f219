package shard

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/entry"
)

// Entries come, go and replace each other, with tags that they keep, change and repeat.
func TestTheTagIndexListsEachCarrierOnce(t *testing.T) {
	random, names := rand.New(rand.NewPCG(1, 2)), []string{"a", "b", "c"}
	var s Shard[int, int]
	var held [6]*entry.Life
	for range 20_000 {
		key := random.IntN(len(held))
		var terms entry.Terms
		for range random.IntN(4) {
			terms.Tags = append(terms.Tags, names[random.IntN(len(names))])
		}
		old := held[key]
		held[key] = &new(entry.Extended[int, int]).Init(entry.Extra{}.WithTermsLike(old, terms)).Life
		switch {
		case old == nil:
			s.tagged.add(held[key])
		case random.IntN(4) == 0:
			s.tagged.remove(old)
			held[key] = nil
		default:
			s.tagged.replace(old, held[key])
		}
		for _, tag := range names {
			listed, carriers := s.Tagged(tag), 0
			for _, l := range held {
				if l != nil && slices.Contains(l.Tags(), tag) {
					carriers++
					require.True(t, slices.Contains(listed, entry.Of[int, int](l)))
				}
			}
			_, indexed := s.tagged[tag]
			require.Len(t, listed, carriers)
			require.Equal(t, carriers > 0, indexed)
		}
	}
}
