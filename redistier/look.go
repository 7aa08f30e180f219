package redistier

import (
	"errors"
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

// clearToRead waits until Redis has this node's invalidations of the claims, and
// reports false if it may not.
func (s *session) clearToRead(claims []*claim) bool {
	for _, end := range s.ledger.concerning(claims) {
		select {
		case <-end:
		case <-s.health.whenOffline():
			return false
		}
	}
	return s.health.online()
}

// lookUp returns what Redis says of each claim, or a zero sighting after a fault.
func (s *session) lookUp(claims []*claim, leaseMillis int64) []sighting {
	sightings := make([]sighting, len(claims))
	if !s.clearToRead(claims) {
		return sightings
	}
	calls, room := make([]*call, len(claims)), s.sizes.room()
	for i, c := range claims {
		calls[i] = s.lookCall(c, leaseMillis, room)
	}
	_ = s.pipe.run(calls...) // each call keeps its error

	var again []*call
	for i, c := range calls {
		if sightings[i] = s.sight(c); sightings[i].state == "large" {
			s.sizes.note(int(sightings[i].number))
			calls[i] = s.lookCall(claims[i], leaseMillis, 2*int(sightings[i].number))
			again = append(again, calls[i])
		}
	}
	_ = s.pipe.run(again...)
	for i, c := range calls {
		if sightings[i].state == "large" {
			sightings[i] = s.sight(c)
		}
	}
	return sightings
}

func (s *session) lookCall(c *claim, leaseMillis int64, room int) *call {
	mode := "first"
	switch {
	case c.token == "":
		mode = "read"
	case c.Seize:
		mode = "seize"
	case c.awaited != "":
		mode = "again"
	}
	maxAge := maxLife
	if !c.BornAfter.IsZero() {
		maxAge = time.Since(c.BornAfter)
	}
	look := s.keys.step(c.Name, "look", s.types, c.token, leaseMillis, mode, formatVersion(c.Have), maxAge.Milliseconds(), room)
	if look.bytes = room; c.token != "" {
		look.late = func() { s.leases.orphanToken(c.Name, c.token) }
	}
	return look
}

func (s *session) sight(look *call) sighting {
	seen, err := look.sighting()
	switch {
	case err != nil && look.late != nil:
		look.late() // it may have taken the lock all the same
	case seen.corrupt:
		s.Unusable(errCorrupt)
	case seen.state == "found":
		s.sizes.note(len(seen.data))
	}
	return seen
}

func found(r reading, version string, born, expiry int64, data string) tier.Answer {
	// If Redis's clock has been set back, the life is still no longer than it was at birth.
	ahead := max(born-r.now-time.Since(r.sent).Milliseconds()-1, 0)
	return tier.Answer{
		Verdict: tier.Found, Version: versionOf(version), Data: []byte(data),
		Born: r.local(born - ahead), Until: r.local(expiry - ahead),
	}
}

func (s *session) Read(names []tier.Name) []tier.Answer {
	answers, claims := make([]tier.Answer, len(names)), make([]*claim, len(names))
	for i, name := range names {
		claims[i] = &claim{Want: tier.Want{Name: name}}
	}
	sightings := s.lookUp(claims, 0)
	dropIsDue := s.dropIsDue.Load()
	for i, seen := range sightings {
		if seen.state == "found" {
			answers[i] = found(seen.reading, seen.id, seen.born, seen.number, seen.data)
		} else if seen.state != "" || !dropIsDue {
			answers[i].Verdict = tier.Absent
		}
		answers[i].Index = i
	}
	return answers
}
