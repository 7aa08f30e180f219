package redistier

import (
	"fmt"
	"sync"
	"time"

	"github.com/xfetch/xfetch/internal/tier"
)

// maxOrphans bounds a list that only saves time: a lock ends with its lease anyway.
const maxOrphans = 4096

// lease is a lock that this node holds. It does not change.
type lease struct {
	name     tier.Name
	lock     string // or only its token, if the reply never came
	granted  serverTime
	deadline time.Time // of the load
	failures int       // the fleet's, in a row, before this load
}

type leases struct {
	orphaned chan struct{} // wakes session.tendLeases

	mu      sync.Mutex
	held    map[*lease]struct{}
	orphans []*lease // locks that a fault may have left in Redis with no load behind them
}

func (ls *leases) hold(l *lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.held[l] = struct{}{}
}

func (ls *leases) drop(l *lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.held, l)
}

func (ls *leases) orphan(l *lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.held, l)
	if len(ls.orphans) < maxOrphans {
		ls.orphans = append(ls.orphans, l)
	}
	signal(ls.orphaned)
}

// orphanToken is for a request that may have been granted a lock unseen.
func (ls *leases) orphanToken(name tier.Name, token string) {
	ls.orphan(&lease{name: name, lock: token})
}

func (ls *leases) orphanAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range ls.held {
		ls.orphans = append(ls.orphans, l)
	}
	clear(ls.held)
}

func (s *session) freeOrphans() {
	s.leases.mu.Lock()
	orphans := s.leases.orphans
	s.leases.orphans = nil
	s.leases.mu.Unlock()
	calls := make([]*call, len(orphans))
	for i, l := range orphans {
		calls[i] = s.settlement(l, &tier.Result{Kind: tier.Abandon}, false)
	}
	_ = s.upkeep.run(calls...) // else their leases run out
	s.publishNotices(s.ctx, calls...)
}

// leaseUntil is the length in milliseconds of a lease that starts now.
func (s *session) leaseUntil(deadline time.Time) int64 {
	return max(1, millis(min(s.opts.Lease, time.Until(deadline))))
}

// tendLeases runs until the session closes. A lock survives one lost renewal. An
// orphan is freed at once, because other nodes' reads may be waiting for it.
func (s *session) tendLeases() {
	interval := s.opts.Lease / 4
	renewals := time.NewTicker(interval)
	defer renewals.Stop()
	for {
		select {
		case <-renewals.C:
			s.renewOlderThan(interval)
		case <-s.leases.orphaned:
			if !s.health.isOpen() { // else recovery frees them
				s.freeOrphans()
			}
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *session) renewOlderThan(age time.Duration) {
	if s.health.isOpen() {
		return
	}
	var calls []*call
	now := time.Now()
	s.leases.mu.Lock()
	for l := range s.leases.held {
		if now.Sub(l.granted.sent) >= age && now.Before(l.deadline) {
			calls = append(calls, s.step(l.name, nil, "renew", l.lock, s.leaseUntil(l.deadline)))
		}
	}
	s.leases.mu.Unlock()
	_ = s.upkeep.run(calls...) // a holder learns of a lost lock when it settles
}

// limitSize keeps a value that is too large from being shared.
func (s *session) limitSize(r *tier.Result) {
	if r.Kind == tier.Share && len(r.Data) > s.opts.MaxValueBytes {
		s.member.Unusable(fmt.Errorf("its %d bytes are more than MaxValueBytes (%d)", len(r.Data), s.opts.MaxValueBytes))
		r.Kind = tier.Unshared
	}
}

var kindNames = [...]string{
	tier.Abandon: "abandon", tier.Retry: "abandon", tier.Share: "share", tier.Unshared: "unshared",
	tier.Private: "private", tier.PrivateError: "privateError", tier.Fail: "fail",
}

// settlement is the call that frees a lock.
func (s *session) settlement(l *lease, r *tier.Result, reloaded bool) *call {
	var (
		born, until, grace int64
		data               []byte
		tags               []string
	)
	switch r.Kind {
	case tier.Share:
		born, until, data = l.granted.remote(time.Now()), l.granted.remote(r.Expires), r.Data
		grace = l.granted.remote(r.Expires.Add(r.Grace)) - until
		s.sizes.note(len(data))
		tags = tagHashes(r.Tags)
	case tier.Fail:
		until = millis(s.member.Backoff(l.failures + 1))
	}
	c := s.step(l.name, tags, "settle", l.lock, kindNames[r.Kind], s.keys.channel, reloaded, born, until, grace, data)
	c.bytes = len(data)
	return c
}
