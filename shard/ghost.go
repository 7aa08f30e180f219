package shard

import (
	"math/bits"
	"slices"
)

// ghosts remembers keys that were evicted lately, in four bytes each. It is
// lossy both ways: it forgets, and one lookup in thousands finds another key's
// ghost. That costs a little hit ratio, and never a wrong value.
//
//	bits 0-15   a time, in units of 1<<shift
//	bit  16     set if the key left the main queue
//	bits 17-31  a fingerprint of the key, never zero
type ghosts struct {
	sets  [][ghostWays]uint32 // the newest ghost of a set is first
	shift int
}

const (
	ghostWays = 4
	// ghostsPerEntry trades memory for how long a loop can be recognised.
	ghostsPerEntry = 2
	// ghostTimeBits is the precision of a time, as a fraction of the shard's size.
	// The other bits make it wrap only after ghosts are long overwritten.
	ghostTimeBits = 9

	leftMain         = 1 << 16
	fingerprintShift = 17
)

// ghost is what is remembered of a key.
type ghost struct {
	time     uint32
	fromMain bool
}

// fit sizes the table for a shard of the given size, and forgets everything if
// that has changed much, as it can under a bound on bytes.
func (g *ghosts) fit(entries int) {
	want := entries*ghostsPerEntry/ghostWays + 1
	if want > len(g.sets)*2 || want < len(g.sets)/4 {
		g.sets = make([][ghostWays]uint32, want)
		g.shift = max(0, bits.Len(uint(entries))-ghostTimeBits)
	}
}

func (g *ghosts) locate(hash uint64) (set *[ghostWays]uint32, fingerprint uint32) {
	// The low bits chose the shard, so they are the same for all its keys.
	return &g.sets[(hash>>32)*uint64(len(g.sets))>>32], max(1, uint32(hash)>>fingerprintShift)
}

func (g *ghosts) add(hash uint64, gh ghost) {
	set, fingerprint := g.locate(hash)
	word := fingerprint<<fingerprintShift | uint32(uint16(gh.time>>g.shift))
	if gh.fromMain {
		word |= leftMain
	}
	*set = [ghostWays]uint32{word, set[0], set[1], set[2]}
}

// has reports whether a key has a ghost.
func (g *ghosts) has(hash uint64) bool {
	if len(g.sets) == 0 {
		return false
	}
	set, fingerprint := g.locate(hash)
	return slices.ContainsFunc(set[:], func(word uint32) bool { return word>>fingerprintShift == fingerprint })
}

// take finds and forgets a key.
func (g *ghosts) take(hash uint64) (ghost, bool) {
	if len(g.sets) == 0 {
		return ghost{}, false
	}
	set, fingerprint := g.locate(hash)
	for i, word := range set {
		if word>>fingerprintShift == fingerprint {
			copy(set[i:], set[i+1:])
			set[ghostWays-1] = 0
			return ghost{time: uint32(uint16(word)) << g.shift, fromMain: word&leftMain != 0}, true
		}
	}
	return ghost{}, false
}

// since returns now minus a ghost's time, which has lost its high bits.
func (g *ghosts) since(gh ghost, now uint32) uint32 {
	return uint32(uint16((now-gh.time)>>g.shift)) << g.shift
}
