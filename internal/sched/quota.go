package sched

import (
	"time"

	"github.com/xfetch/xfetch/clock"
)

const (
	// A spell of refusals is so many failed reads, among so few loads.
	spellFailures, spellLoads = 8, 400
	// quotaWindow is about how long a rate limit takes to refuse calls again.
	quotaWindow = time.Minute
	// quotaPause is how long early refreshes then stop, or go on if stopping was of no use.
	quotaPause = 30 * time.Minute
)

// quota stops an origin's early refreshes while they take it past a rate limit. Errors do
// not say why a call failed, so it goes by their pattern: unlike an outage, a rate limit
// refuses reads and refreshes in one spell after another, and answers in between. An origin
// that fails at random does that too, so the pause ends unless fewer reads fail in it.
type quota struct {
	level         int // rises with failed reads and falls with answers; a spell begins at spellLoads
	answers       int // since the last spell
	refreshFailed bool

	since         clock.Instant // the first of the recent spells, or the start of the pause
	loads, failed int           // since then
	shareBefore   float64       // of loads that failed, before the pause

	pausedUntil, trustedUntil clock.Instant
}

func (q *quota) noteAnswer() {
	q.level = max(q.level-1, 0)
	q.answers++
	q.loads++
}

func (q *quota) noteFailure(background bool, now clock.Instant) {
	if q.loads++; background {
		q.refreshFailed = true
		return
	}
	q.failed++
	if q.level += spellLoads / spellFailures; q.level < spellLoads {
		return
	}
	answered := q.answers > spellFailures
	q.level, q.answers = 0, 0
	lasted, share := now.Sub(q.since), float64(q.failed)/float64(q.loads)
	switch {
	case !answered || now < q.trustedUntil:
	case now < q.pausedUntil:
		if lasted > 2*quotaWindow && share > q.shareBefore*3/4 {
			q.pausedUntil, q.trustedUntil = 0, now.Add(quotaPause)
		}
	case q.since == 0 || lasted > 3*quotaWindow:
		q.restart(now)
	case lasted > quotaWindow/2 && q.refreshFailed:
		q.pausedUntil, q.shareBefore = now.Add(quotaPause), share
		q.restart(now)
	}
}

func (q *quota) restart(now clock.Instant) {
	q.since, q.loads, q.failed, q.refreshFailed = now, 0, 0, false
}

func (s *Scheduler) noteFailure(t *Ticket, now clock.Instant) {
	c := t.class
	if now.Sub(c.pace.answeredAt) > quotaWindow/2 || c.pace.usual == 0 {
		return // the class is down, which is no reason to pause the others
	}
	q := &c.origin.quota
	q.noteFailure(t.Background, now)
	s.pausedUntil.Store(max(s.pausedUntil.Load(), int64(q.pausedUntil)))
}

// MayRefreshEarly reports whether live values may be refreshed, at the cost of more loads.
// It takes no lock unless some origin seems to be at its rate limit.
func (s *Scheduler) MayRefreshEarly(target Target, now clock.Instant) bool {
	if int64(now) >= s.pausedUntil.Load() {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return now >= s.classOf(&target, now).origin.quota.pausedUntil
}
