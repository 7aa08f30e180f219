package redistier

import (
	"cmp"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// The breaker opens after three failures in a row, or when they keep being more
	// than one request in ten, as when one master of a Cluster is down.
	failureWeight = 10
	openAtScore   = 3 * failureWeight

	firstProbePause = 25 * time.Millisecond
	maxProbePause   = 500 * time.Millisecond

	// maxPending bounds the memory of an outage. More invalidations become one Clear.
	maxPending = 100_000
)

var errNoAnswerYet = errors.New("no answer from Redis yet")

// health says whether to use Redis.
//
// While the breaker is open, nothing is sent but a probe in the background. The
// usual half-open breaker would let a read through, and delay it by a timeout.
//
// While invalidations are pending, Redis may hold what they removed, so loads do
// without it. New invalidations are still tried, or the backlog might never shrink.
type health struct {
	trouble chan struct{} // wakes session.recover

	mu      sync.Mutex
	open    bool
	score   int
	fault   error                   // the latest
	pending map[invalidation]uint64 // each with the value of added when it last failed
	added   uint64
	offline chan struct{} // closed while loads must do without Redis
}

// init starts with the breaker open, so that a dead server delays no read at all.
func (h *health) init() {
	h.trouble, h.offline = make(chan struct{}, 1), make(chan struct{})
	h.change(func() { h.open, h.fault = true, errNoAnswerYet })
}

func (h *health) change(edit func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
	switch troubled := h.open || len(h.pending) > 0; {
	case troubled == isClosed(h.offline):
	case troubled:
		close(h.offline)
		signal(h.trouble)
	default:
		h.offline = make(chan struct{})
	}
}

// whenOffline returns a channel that is closed once loads must do without Redis.
func (h *health) whenOffline() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.offline
}

func (h *health) online() bool { return !isClosed(h.whenOffline()) }

func (h *health) isOpen() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.open
}

func (h *health) lastFault() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fault
}

func (h *health) countPending() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.pending)
}

func (h *health) addPending(invalidations ...invalidation) {
	h.change(func() {
		for _, inv := range invalidations {
			// A Clear that is sent later stands for everything.
			if _, clearing := h.pending[clearAll]; clearing || inv == clearAll || len(h.pending) >= maxPending {
				inv, h.pending = clearAll, nil
			}
			if h.pending == nil {
				h.pending = map[invalidation]uint64{}
			}
			h.added++
			h.pending[inv] = h.added
		}
	})
}

// somePending returns invalidations to send, and a function to call once they have arrived.
func (h *health) somePending() (some []invalidation, arrived func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	asOf := h.added
	for inv := range h.pending {
		if some = append(some, inv); len(some) == maxBatch {
			break
		}
	}
	return some, func() {
		h.change(func() {
			for _, inv := range some {
				if h.pending[inv] <= asOf {
					delete(h.pending, inv)
				}
			}
			if len(h.pending) == 0 {
				h.pending = nil
			}
		})
	}
}

// fullServer is in the error of a server at its maxmemory. Errors are known by their
// text, because Redis 6.2 wraps those of a script in another.
const fullServer = "OOM command not allowed"

// faults name the errors that will last until somebody changes the server or the client.
var faults = []struct{ text, message string }{
	{fullServer, "xfetch: Redis is full, so new values are not shared; give it a maxmemory-policy that evicts"},
	{"READONLY", "xfetch: the Redis client is connected to a replica; nothing is shared until it reaches the master"},
	{"MOVED ", "xfetch: Redis is a Cluster but the client does not follow its slots, so nothing is shared; use a ClusterClient"},
	{"NOPERM", refusedCommand}, {"user executing the script", refusedCommand}, {"ACL failure", refusedCommand},
	{"unknown command", "xfetch: the server lacks a command that the tier needs, so nothing is shared; it must have scripts and pub/sub"},
}

const refusedCommand = "xfetch: the Redis user may not do all that the tier needs; see the ACL rule in docs/redis.md"

// faultMessage returns the message of the fault that err is, or "".
func faultMessage(err error) string {
	for _, fault := range faults {
		if strings.Contains(err.Error(), fault.text) {
			return fault.message
		}
	}
	return ""
}

func describe(err error) string {
	return cmp.Or(faultMessage(err), "xfetch: a request to Redis failed; loads fall back to the origin")
}

// isRefusal reports whether Redis has answered with one of the faults, so that it is of no use to wait.
func isRefusal(err error) bool { return faultMessage(err) != "" }

// isReply reports whether Redis has answered with err, so that the connection is well.
func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// report takes the end of each round trip.
func (s *session) report(err error) {
	h := &s.health
	if err != nil {
		s.member.Counts.Errors.Add(1)
		s.warn(describe(err), err)
		s.findMasters()
	}
	h.change(func() {
		h.fault = cmp.Or(err, h.fault)
		// A full server refuses at once, and still serves values and invalidations.
		if err == nil || strings.Contains(err.Error(), fullServer) {
			h.score = max(h.score-1, 0)
		} else if h.score += failureWeight; h.score >= openAtScore {
			h.open = true
		}
	})
}

// recover brings the tier online, at the start and after each fault. It calls
// answered whenever it has succeeded or been refused.
func (s *session) recover(answered func()) {
	for starting := true; ; starting = false {
		select {
		case <-s.health.trouble:
		case <-s.ctx.Done():
			return
		}
		pause := firstProbePause
		for ; !s.health.online() && !s.tryToRecover(answered); pause = min(2*pause, maxProbePause) {
			if !s.sleep(pause) {
				return
			}
		}
		if !starting || pause != firstProbePause {
			s.log.Info("xfetch: Redis is in use again")
		}
		answered()
	}
}

func (s *session) tryToRecover(refused func()) bool {
	if s.health.isOpen() {
		if err := s.probe(); err != nil {
			if isRefusal(err) {
				refused()
			}
			return false
		}
		s.health.change(func() { s.health.open, s.health.score = false, 0 })
	}
	return s.sendPending() == nil && s.health.online()
}

// sendPending sends what faults have left undone.
func (s *session) sendPending() error {
	for some, arrived := s.health.somePending(); len(some) > 0; some, arrived = s.health.somePending() {
		if err := s.send(s.ctx, some); err != nil {
			return err
		}
		arrived()
	}
	s.freeOrphans()
	return nil
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
