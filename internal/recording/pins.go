package recording

import (
	"cmp"
	"slices"
	"sync/atomic"
)

// maxPins are few enough to take a small part of the budget, once their reads are thinned.
const maxPins = 128

// pins are the hottest keys, which are recorded whether or not the sample has them. Their
// pile-ups can be most of a cache's waits, and a sample would have too few of those or far too many.
// A bucket has several slots, so that hot keys which share one are all pinned.
type pins [1 << 8][4]atomic.Uint32

func (p *pins) has(sample uint64) bool {
	bucket, tag := &p[sample>>56], tagOf(sample)
	return bucket[0].Load() == tag || bucket[1].Load() == tag || bucket[2].Load() == tag || bucket[3].Load() == tag
}

// choose must be called while every key is still recorded, so that the pinned ones have been from the start.
func (p *pins) choose(keys *hotKeys, tick uint32) {
	type candidate struct {
		heat
		place int
	}
	var hot []candidate
	for bucket := range keys {
		for i := range keys[bucket] {
			if h := heat(keys[bucket][i].Load()); h.thinning(tick) > 0 {
				hot = append(hot, candidate{h, bucket * len(p) / len(keys)})
			}
		}
	}
	slices.SortFunc(hot, func(a, b candidate) int { return cmp.Compare(b.warmth(tick), a.warmth(tick)) })
	for _, c := range hot[:min(len(hot), maxPins)] {
		for i := range p[c.place] {
			if p[c.place][i].CompareAndSwap(0, c.tag()) {
				break
			}
		}
	}
}

func (p *pins) clear() {
	for bucket := range p {
		for i := range p[bucket] {
			p[bucket][i].Store(0)
		}
	}
}
