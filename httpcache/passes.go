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
	slots [passSlots]atomic.Pointer[pass]
}

// pass is immutable, but for probing.
type pass struct {
	id       passID
	marked   time.Time
	refusals int
	probing  atomic.Bool
}

type passID uint64

// id keeps requests with credentials apart: that their responses cannot be
// shared says nothing about those of anonymous requests.
func (p *passes) id(key string, who audience) passID {
	return passID(maphash.String(p.seed, key) + uint64(who))
}

func (p *passes) find(id passID) *pass {
	if found := p.slots[id%passSlots].Load(); found != nil && found.id == id {
		return found
	}
	return nil
}

// refuse marks a key whose response could not be stored.
func (p *passes) refuse(id passID, now time.Time) {
	refusals := 1
	if last := p.find(id); last != nil && !last.expired(now) {
		refusals = min(last.refusals+1, freeProbes)
	}
	p.slots[id%passSlots].Store(&pass{id: id, marked: now, refusals: refusals})
}

// revalidate marks a key whose response is stored but must be validated for
// each request. Its probes do that, and are never rationed.
func (p *passes) revalidate(id passID, now time.Time) {
	p.slots[id%passSlots].Store(&pass{id: id, marked: now})
}

func (p *passes) forget(id passID) {
	if found := p.find(id); found != nil {
		p.slots[id%passSlots].CompareAndSwap(found, nil)
	}
}

func (p *pass) expired(now time.Time) bool { return now.Sub(p.marked) >= passLifetime }

// startProbe reports whether the caller is now the probe, and must call endProbe.
func (p *pass) startProbe(now time.Time) bool {
	due := p.refusals < freeProbes || now.Sub(p.marked) >= probeInterval
	return due && p.probing.CompareAndSwap(false, true)
}

func (p *pass) endProbe() { p.probing.Store(false) }
