package redistier

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/internal/tier"
)

var errCorrupt = errors.New("a key of the namespace held something else, and was replaced")

// valueSizes guesses how much room a reply needs, so that no batch asks for more
// than can arrive within the timeout. A larger value takes a second round trip.
// An update lost in a race does no harm.
type valueSizes struct{ recent atomic.Int64 }

func (v *valueSizes) note(bytes int) {
	recent := v.recent.Load()
	v.recent.Store(max(int64(bytes), recent-recent/8))
}

func (v *valueSizes) room() int { return int(max(2*v.recent.Load(), maxBatchBytes/maxBatch)) }

// maxLooks bounds the round trips of a lookup whose value keeps changing its size or tags.
const maxLooks = 4

// lookup is one question to Redis about a key, with its answer.
type lookup struct {
	name      tier.Name
	mode      string // see item.lua
	token     string // empty if it wants no lock
	have      tier.Version
	bornAfter time.Time

	room int      // for the value, in bytes
	tags []string // the hashes of the value's tags, once Redis has named them

	reply         lookReply // zero after a fault
	tagsWereOnWay bool      // this node was deleting some tags when it first asked
}

// lookUp fills in each lookup's reply.
func (s *session) lookUp(ctx context.Context, lookups []*lookup, leaseMillis int64) {
	for _, l := range lookups {
		l.room = s.sizes.room()
	}
	for round := 0; round < maxLooks && len(lookups) > 0 && s.awaitOutgoing(lookups); round++ {
		calls := make([]*call, len(lookups))
		for i, l := range lookups {
			calls[i] = s.lookCall(l, leaseMillis)
		}
		_ = s.pipe.runFor(ctx, calls...) // each call keeps its error

		var again []*lookup
		for i, l := range lookups {
			reply := s.readReply(calls[i])
			if reply.verdict != "again" {
				l.reply = reply
				continue
			}
			s.sizes.note(int(reply.number))
			l.room, l.tags = max(l.room, 2*int(reply.number)), strings.Fields(reply.id)
			again = append(again, l)
		}
		lookups = again
	}
}

// awaitOutgoing waits until Redis has this node's invalidations of the keys, and
// reports false if it may not.
func (s *session) awaitOutgoing(lookups []*lookup) bool {
	ends, anyTag := s.outgoing.concerning(lookups)
	for _, l := range lookups {
		l.tagsWereOnWay = l.tagsWereOnWay || anyTag
	}
	for _, end := range ends {
		select {
		case <-end:
		case <-s.health.whenOffline():
			return false
		}
	}
	return s.health.online()
}

func (s *session) lookCall(l *lookup, leaseMillis int64) *call {
	maxAge := maxLife
	if !l.bornAfter.IsZero() {
		maxAge = time.Since(l.bornAfter)
	}
	look := s.step(l.name, l.tags, "look", s.formerTypes, l.token, leaseMillis, l.mode, formatVersion(l.have), maxAge.Milliseconds(), l.room)
	look.bytes = l.room
	if l.token != "" {
		look.late = func() { s.leases.orphanToken(l.name, l.token) }
	}
	return look
}

func (s *session) readReply(look *call) lookReply {
	seen, err := look.lookReply()
	switch {
	case err != nil && look.late != nil:
		look.late() // it may have taken the lock all the same
	case seen.corrupt:
		s.member.Unusable(errCorrupt)
	case seen.verdict == "found":
		s.sizes.note(len(seen.data))
	}
	return seen
}

func found(r serverTime, version string, born, expiry int64, data string) tier.Answer {
	// If Redis's clock has been set back, the life is still no longer than it was at birth.
	ahead := max(born-r.now-time.Since(r.sent).Milliseconds()-1, 0)
	return tier.Answer{
		Verdict: tier.Found, Version: versionOf(version), Data: []byte(data),
		Born: r.local(born - ahead), Until: r.local(expiry - ahead),
	}
}
