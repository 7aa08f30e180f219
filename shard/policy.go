package shard

import "github.com/xfetch/xfetch/entry"

const (
	// The small queue's share of a shard: at first, and its limits.
	smallShareFirst = 0.02
	smallShareMin   = 0.01
	smallShareMax   = 0.9
	// maxCredit is how many turns of the hand past hits can buy.
	maxCredit = 3
	// maxHandSteps bounds the work of one miss when every entry has been hit.
	maxHandSteps = 64
	// recentGhostsDivisor makes "recent" mean within a tenth of the shard's size.
	recentGhostsDivisor = 10
)

// history is when a record was last known to be in use, in misses (30 bits),
// and its credit (2 bits).
type history uint32

func newHistory(stamp, credit uint32) history { return history(stamp<<2 | credit) }
func (h history) stamp() uint32               { return uint32(h) >> 2 }
func (h history) credit() uint32              { return uint32(h) & maxCredit }
func (h history) idle(now uint32) uint32      { return (now<<2 - uint32(h)&^maxCredit) >> 2 }

// policy chooses what to evict. It is a variant of S3-FIFO, chosen because a hit
// only bumps a saturating counter, where LRU and TinyLFU must record each one.
//
// A new key waits in the small queue, and moves to the main queue if it is hit
// there. Main is a CLOCK: its hand turns hits into credit, and evicts an entry
// that has neither. Time is counted in misses.
//
// The gate is what survives loops and scans: a key that was hit only once, or
// that comes back as a ghost, enters main only if it came back sooner than
// main's next victim has been idle.
type policy[K comparable, V any] struct {
	small, main   queue[K, V]
	ghosts        ghosts
	smallShare    float64
	misses        uint32
	mainEvictions uint32
}

func newPolicy[K comparable, V any]() policy[K, V] {
	return policy[K, V]{main: queue[K, V]{mark: inMain}, smallShare: smallShareFirst}
}

func (p *policy[K, V]) len() int { return p.small.len + p.main.len }

func (p *policy[K, V]) smallTarget() int { return max(1, int(p.smallShare*float64(p.len()))) }

func (p *policy[K, V]) queueOf(e *entry.Entry[K, V]) *queue[K, V] {
	if e.Slot.Load()&inMain != 0 {
		return &p.main
	}
	return &p.small
}

// destination counts a miss, and returns the queue that its key should join.
func (p *policy[K, V]) destination(hash uint64) *queue[K, V] {
	p.misses++
	g, found := p.ghosts.take(hash)
	switch {
	case !found:
	case g.fromMain:
		if int(p.ghosts.since(g, p.mainEvictions)) <= p.len()/recentGhostsDivisor {
			p.growSmall(-1) // a slightly larger main would have kept it
		}
	default:
		away := p.ghosts.since(g, p.misses)
		if !p.passesGate(away) {
			break
		}
		if int(away) <= p.small.len+p.len()/recentGhostsDivisor {
			p.growSmall(+1) // a slightly larger small queue would have kept it
		}
		return &p.main
	}
	return &p.small
}

func (p *policy[K, V]) growSmall(entries float64) {
	p.smallShare = min(max(p.smallShare+entries/float64(p.len()+1), smallShareMin), smallShareMax)
}

func (p *policy[K, V]) passesGate(cameBackAfter uint32) bool {
	return p.main.len == 0 || p.mainVictim().history.idle(p.misses) > cameBackAfter
}

// add queues a record as just used.
func (p *policy[K, V]) add(q *queue[K, V], r record[K, V], credit uint32) {
	r.history = newHistory(p.misses, credit)
	q.push(r)
}

// spill moves the small queue's excess to main, for a cache that has room.
func (p *policy[K, V]) spill() {
	if p.small.len > p.smallTarget() {
		r := p.small.take(p.small.front())
		hits := HitsOf(&r.entry.Life)
		p.main.push(r)
		r.entry.Slot.Or(hits)
	}
}

// mainVictim turns the hand until it points at an entry with no claim to stay.
func (p *policy[K, V]) mainVictim() *record[K, V] {
	for range maxHandSteps {
		front := p.main.front()
		hits, credit := HitsOf(&front.entry.Life), front.history.credit()
		switch {
		case hits > 0:
			p.add(&p.main, p.main.take(front), min(maxCredit, credit+hits-1))
		case credit > 0:
			front.history--
			p.main.push(p.main.take(front))
		default:
			return front
		}
	}
	return p.main.front()
}

// evict removes one entry from queues that are not empty, and returns it with
// the ghost that it should leave.
func (p *policy[K, V]) evict() (*entry.Entry[K, V], ghost) {
	p.ghosts.fit(p.len())
	for target := p.smallTarget(); p.small.len >= target; {
		r := p.small.take(p.small.front())
		hits := HitsOf(&r.entry.Life)
		if hits == 0 || hits == 1 && !p.passesGate(r.history.idle(p.misses)) {
			return r.entry, ghost{time: r.history.stamp()}
		}
		p.add(&p.main, r, 0)
	}
	p.mainEvictions++
	return p.main.take(p.mainVictim()).entry, ghost{time: p.mainEvictions, fromMain: true}
}
