package core

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/xfetch/xfetch/shard"
)

// countMiss counts a miss by its cause. Tally adds the causes up to Misses.
func (h *held[K, V]) countMiss(key K) { h.tally.count(h.causeOfMiss(key)) }

func (h *held[K, V]) causeOfMiss(key K) Counter {
	if h.present != nil {
		if h.present.Extra().Invalidated {
			return InvalidatedMisses
		}
		return ExpiredMisses
	}
	switch why, known := h.WhyAbsent(key, h.hash); {
	case !known:
		return ColdMisses
	case why == shard.Evicted:
		return EvictedMisses
	case why == shard.Expired:
		return ExpiredMisses
	}
	return InvalidatedMisses
}

// lookupMisses counts the misses of Use, which takes no lock. To find a cause takes one, so
// after the first few only a sample of them do, and the rest share the latest cause found.
type lookupMisses struct {
	byCause [missCauses]atomic.Uint64
	latest  atomic.Uint32
	sampled atomic.Bool
}

func (c *Core[K, V]) countLookupMiss(key K) {
	const exact, oneIn = 1024, 32
	m := &c.lookupMisses
	cause := m.latest.Load()
	if sampled := m.sampled.Load(); !sampled || rand.Uint32()%oneIn == 0 {
		h := c.lock(key, c.table.Hash(key))
		cause = uint32(h.causeOfMiss(key))
		h.Unlock()
		m.latest.Store(cause)
		m.sampled.Store(sampled || m.byCause[cause].Load() >= exact)
	}
	m.byCause[cause].Add(1)
}
