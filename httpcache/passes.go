package httpcache

import (
	"hash/maphash"
	"sync/atomic"
	"time"
)

const (
	passSlots    = 1 << 16
	passLifetime = 2 * time.Minute
	// A key's first refusals may be chance, so the next request probes at once.
	// After that a probe, which may cost a lock in the shared tier, is rationed.
	freeProbes    = 3
	probeInterval = time.Second
	// passTick is coarse enough for a mark's time to last four centuries.
	passTick = 100 * time.Millisecond
)

// passes remembers the keys whose last response could not be shared, so that
// their requests go to the origin at once instead of waiting for a load that
// will give them nothing. One request at a time, the probe, still takes the
// usual way and finds out whether that has changed.
//
// It is a table beside the cache and not an entry in it: a mark must not
// displace a response, nor travel to other nodes. A lost mark costs one wait.
type passes struct {
	seed  maphash.Seed
	start time.Time
	slots [passSlots]atomic.Uint64 // of pass
}

// pass is a mark, or zero. It is one word, since a table of pointers would be
// scanned by every garbage collection. From the top, it holds 24 bits of its
// passID, whether a probe is out, its refusals, and when it was made.
type pass uint64

const (
	idBits        pass = 1<<64 - 1<<40
	probingBit    pass = 1 << 39
	refusalsShift      = 37                   // two bits, to hold freeProbes
	timeBits      pass = 1<<refusalsShift - 1 // in passTick
)

type passID uint64

// id keeps requests with credentials apart: that their responses cannot be
// shared says nothing about those of anonymous requests.
func (p *passes) id(key string, who audience) passID {
	return passID(maphash.String(p.seed, key)+uint64(who)) | 1<<63 // so that no mark is zero
}

func (p *passes) slot(id passID) *atomic.Uint64 { return &p.slots[id%passSlots] }

func (p *passes) find(id passID) pass {
	if found := pass(p.slot(id).Load()); found&idBits == pass(id)&idBits {
		return found
	}
	return 0
}

func (p *passes) mark(id passID, refusals int, now time.Time) {
	p.slot(id).Store(uint64(pass(id)&idBits | pass(refusals)<<refusalsShift | p.stamp(now)))
}

func (p *passes) stamp(now time.Time) pass { return pass(max(now.Sub(p.start), 0) / passTick) }

// age is zero for a mark that was made after now was read.
func (p *passes) age(mark pass, now time.Time) time.Duration {
	return time.Duration(max(p.stamp(now), mark&timeBits)-mark&timeBits) * passTick
}

// refuse marks a key whose response could not be stored.
func (p *passes) refuse(id passID, now time.Time) {
	refusals := 1
	if last := p.find(id); last != 0 && !p.expired(last, now) {
		refusals = min(last.refusals()+1, freeProbes)
	}
	p.mark(id, refusals, now)
}

// revalidate marks a key whose response is stored but must be validated for
// each request. Its probes do that, and are never rationed.
func (p *passes) revalidate(id passID, now time.Time) { p.mark(id, 0, now) }

func (p *passes) forget(id passID) { p.slot(id).CompareAndSwap(uint64(p.find(id)), 0) }

func (p *passes) expired(mark pass, now time.Time) bool { return p.age(mark, now) >= passLifetime }

func (mark pass) refusals() int { return int(mark >> refusalsShift & 3) }

// startProbe reports whether the caller is now the probe, and must call endProbe.
func (p *passes) startProbe(id passID, mark pass, now time.Time) bool {
	due := mark.refusals() < freeProbes || p.age(mark, now) >= probeInterval
	return due && mark&probingBit == 0 && p.slot(id).CompareAndSwap(uint64(mark), uint64(mark|probingBit))
}

func (p *passes) endProbe(id passID, mark pass) {
	p.slot(id).CompareAndSwap(uint64(mark|probingBit), uint64(mark))
}
