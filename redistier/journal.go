package redistier

// The journal.
//
// Pub/sub does not keep messages, so each announcement is also numbered and written to
// a journal, in the same step. A node knows the number of the last that it heard. After
// a gap in its subscription it replays the rest, and its other copies stay in memory.
//
// The journal also shows whether Redis has lost data. It has a random generation, and
// counts its calls as ticks. A call that finds it missing, or behind what that node has
// already seen, begins a new generation. The server has then restarted from nothing or
// from an older file, or a replica that was behind has taken over.
//
// If even the numbers went back, invalidations were undone, and Redis may hold values
// that they had removed. Nobody knows which, so all values there are made invalid.
//
// Each call also notes its node's naming, which is how it encodes keys: see clearNamings.

import (
	"strconv"
	"strings"
	"sync"

	"github.com/xfetch/xfetch/internal/tier"
)

const (
	// journalCapacity is how many invalidations are kept. They take about 5 MB.
	journalCapacity = 1 << 15
	// replayBatch keeps a round trip well within the timeout.
	replayBatch = 1024
)

// position is how far a node has followed the journal. Only the subscription's goroutine moves it.
type position struct {
	mu         sync.Mutex
	generation string // empty until Redis has first answered
	ticks      int64
	heard      int64 // every announcement up to this number has been applied
}

// advance notes an invalidation that the subscription delivered. After one that was
// lost it stands still, which watchJournal notices.
func (p *position) advance(sender string) {
	if sender == "" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if n, err := strconv.ParseInt(sender[nodeBytes:], 16, 64); err == nil && n == (p.heard+1)&numberMask {
		p.heard++
	}
}

func (p *position) observe(state journalState) (heard int64, sameGeneration bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if state.generation == p.generation {
		p.ticks = max(p.ticks, state.ticks)
	}
	return p.heard, state.generation == p.generation
}

// journalState is the reply to every step but entries.
type journalState struct {
	serverTime
	generation   string
	ticks        int64
	head         int64  // the latest announcement's number
	since, born  int64  // the head and the time when the generation began
	undone       bool   // invalidations were lost with it, and the values have yet to be made invalid
	otherNamings string // those of the nodes that encode keys in other ways, with spaces between
}

func (s *session) journalCall(step string, args ...any) *call {
	p := &s.position
	p.mu.Lock()
	known := []any{step, p.generation, p.ticks, p.heard, newToken(), journalCapacity, s.naming}
	p.mu.Unlock()
	return journalScript.call([]string{s.keys.journal}, append(known, args...)...)
}

func (s *session) askJournal(step string) (journalState, error) {
	c := s.journalCall(step)
	if err := s.upkeep.run(c); err != nil {
		return journalState{}, err
	}
	state := c.journalState()
	if state.generation == "" {
		return state, errBadReply
	}
	return state, nil
}

func (c *call) journalState() journalState {
	reply, _ := c.reply.([]any)
	return journalState{
		generation: element[string](reply, 0), ticks: element[int64](reply, 1), head: element[int64](reply, 2),
		since: element[int64](reply, 3), born: element[int64](reply, 4),
		serverTime: serverTime{element[int64](reply, 5), c.sent, c.received}, undone: element[int64](reply, 6) != 0,
		otherNamings: element[string](reply, 7),
	}
}

// repairedState returns the journal's state, once no undone invalidation has a value left in Redis.
func (s *session) repairedState() (journalState, error) {
	state, err := s.askJournal("state")
	if err != nil || !state.undone {
		return state, err
	}
	if err := s.upkeep.run(s.clearing()...); err != nil {
		return state, err
	}
	s.log.Warn("xfetch: Redis came back without its latest invalidations, so all its values were discarded")
	return s.askJournal("repaired")
}

// catchUp applies the announcements that the node has not heard, and tells the member
// of the gap. A node that is not yet subscribed tells only of one that the journal could not fill.
func (s *session) catchUp(subscribed bool) error {
	state, err := s.repairedState()
	if err != nil {
		return err
	}
	p := &s.position
	p.mu.Lock()
	generation, heard := p.generation, p.heard
	p.mu.Unlock()

	var (
		gap       tier.Gap
		notBefore int64 // on Redis's clock
		empty     = !s.joined.Load()
	)
	switch generation {
	case state.generation:
	case "":
		heard, notBefore = 0, state.remote(s.started)-1
		gap.DataLost = state.born > notBefore
	default:
		heard, gap.DataLost = min(heard, state.since), true
	}
	if !empty {
		complete, err := s.replay(heard, state.head, notBefore)
		if err != nil {
			return err
		}
		gap.Incomplete = !complete
	}

	p.mu.Lock()
	p.generation, p.ticks, p.heard = state.generation, state.ticks, state.head
	p.mu.Unlock()
	if !empty && (subscribed || gap != tier.Gap{}) {
		s.member.Recheck(gap)
	}
	s.caughtUp.Store(true)
	return nil
}

// replay applies the announcements after heard and up to head, unless they are older
// than notBefore. It reports whether the journal still had them all.
func (s *session) replay(heard, head, notBefore int64) (complete bool, err error) {
	first := max(heard, head-journalCapacity) + 1
	complete = first == heard+1
	for ; first <= head; first += replayBatch {
		c := s.journalCall("entries", first, min(first+replayBatch-1, head))
		if err := s.upkeep.run(c); err != nil {
			return false, err
		}
		entries, _ := c.reply.([]any)
		for i := range entries {
			when, message, _ := strings.Cut(element[string](entries, i), " ")
			switch at, err := strconv.ParseInt(when, 10, 64); {
			case err != nil: // it has been overwritten meanwhile
				complete = false
			case at < notBefore: // and so were any before it that are missing
				complete = true
			default:
				s.hear(message)
			}
		}
	}
	return complete, nil
}
