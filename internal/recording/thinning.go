package recording

import (
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
)

// Sampling by key does not bound a recording: one key may have a million reads a second.
// So a busy cache first thins the reads of its hot keys. It keeps about readsPerWindow of
// each, at random, and says of each how many it stands for.
const (
	// readsPerWindow is more than the usual burst of a cold key, which is then kept whole.
	readsPerWindow = 12
	maxWindow      = 2 * time.Second
	// windowsPerLife keeps the gaps between a key's recorded reads short beside its life.
	windowsPerLife = 4
	maxThinning    = 30

	ticksPerWindow = 16
)

// isKept picks one in 2^thinning of any series of counts. It does not use the secret's
// multiplier, since some multipliers would pick far too many or too few.
func isKept(serial uint64, thinning uint8) bool {
	const golden = 0x9e3779b97f4a7c15
	mixed := serial * golden
	return (mixed^mixed>>32)*golden>>(64-thinning) == 0
}

// hotKeys has room for several times the keys that the budget can follow. Only the
// recorder's lock holder writes it.
type hotKeys [1 << 12][8]atomic.Uint64

// heat is what is known of one key's rate. From the top, it holds 32 bits of the key's hash,
// the tick at which its window began, its thinning, and the reads kept in this window.
type heat uint64

const tickMask = 1<<20 - 1

func newHeat(sample uint64, tick uint32, thinning, kept uint8) heat {
	return heat(tagOf(sample))<<32 | heat(tick&tickMask)<<12 | heat(thinning)<<6 | heat(kept)
}

// tagOf leaves out the low bits, which are zero in every sampled key.
func tagOf(sample uint64) uint32 { return uint32(sample >> 20) }

func (h heat) tag() uint32           { return uint32(h >> 32) }
func (h heat) is(sample uint64) bool { return h.tag() == tagOf(sample) }
func (h heat) began() uint32         { return uint32(h>>12) & tickMask }
func (h heat) kept() uint8           { return uint8(h & 63) }

// windows returns how many have ended since h's began. A tick from just before it is none.
func (h heat) windows(tick uint32) uint32 {
	return (tick + 1 - h.began()) & tickMask / ticksPerWindow
}

// thinning halves after a window that did not fill. After two, the key has gone quiet.
func (h heat) thinning(tick uint32) uint8 {
	switch n := uint8(h >> 6 & 63); {
	case h.windows(tick) == 0:
		return n
	case h.windows(tick) == 1 && n > 0:
		return n - 1
	}
	return 0
}

// warmth orders keys by their rates.
func (h heat) warmth(tick uint32) int {
	if h.windows(tick) > 0 {
		return int(h.thinning(tick)) * readsPerWindow
	}
	return int(h.thinning(tick))*readsPerWindow + int(h.kept())
}

func (r *Recorder) tick(now clock.Instant) uint32 { return uint32(now >> r.tickShift) }

func (keys *hotKeys) bucket(sample uint64) *[8]atomic.Uint64 { return &keys[sample>>52] }

// thinning returns n if only one in 2^n of the key's reads is to be kept.
func (keys *hotKeys) thinning(sample uint64, tick uint32) uint8 {
	bucket := keys.bucket(sample)
	for i := range bucket {
		if h := heat(bucket[i].Load()); h.is(sample) {
			return h.thinning(tick)
		}
	}
	return 0
}

// count notes a read that was kept. A key that has no slot takes the coldest of its bucket.
func (keys *hotKeys) count(sample uint64, tick uint32) {
	bucket := keys.bucket(sample)
	coldest, least := 0, 1<<30
	for i := range bucket {
		h := heat(bucket[i].Load())
		began, thinning, kept := h.began(), h.thinning(tick), h.kept()
		if h.windows(tick) > 0 {
			began, kept = tick, 0
		}
		if h.is(sample) {
			if kept++; kept == readsPerWindow {
				began, thinning, kept = tick, min(thinning+1, maxThinning), 0
			}
			bucket[i].Store(uint64(newHeat(sample, began, thinning, kept)))
			return
		}
		if warmth := h.warmth(tick); warmth < least {
			coldest, least = i, warmth
		}
	}
	bucket[coldest].Store(uint64(newHeat(sample, tick, 0, 1)))
}
