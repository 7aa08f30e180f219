package redistier

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/internal/throttle"
	"github.com/xfetch/xfetch/internal/tier"
)

// startupWait lets a healthy server connect before the first read, even over TLS.
const startupWait = 250 * time.Millisecond

// session is one cache's membership of a tier.
//
// Lock order: outgoing.mu, then the cache's own locks. No other two are held together.
type session struct {
	*Tier
	member tier.Member
	log    *throttle.Log
	node   string // marks this session's announcements
	// These are the member's, in hex.
	types, formerTypes, naming string

	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once

	pipe     *pipe // for loads
	upkeep   *pipe // for all else, so that neither queues behind the other
	health   health
	outgoing *outgoing
	leases   leases
	loads    loadIndex
	sizes    valueSizes
	position position

	started   time.Time
	oneServer atomic.Bool // one call can reach every partition
	joined    atomic.Bool // Join has returned, so the cache may hold values
	hearing   atomic.Bool // the subscription is up
	caughtUp  atomic.Bool // the member has been told of any gap in it
}

// Join is for package xfetch, which calls it from New.
func (t *Tier) Join(member tier.Member) (tier.Session, error) {
	if t == nil || t.client == nil {
		return nil, errors.New("the tier was not made by redistier.New")
	}
	s := &session{
		Tier: t, member: member,
		node: newNodeID(), started: time.Now(),
		types: fmt.Sprintf("%016x", member.Fingerprint), formerTypes: fmt.Sprintf("%016x", member.FormerFingerprint), naming: fmt.Sprintf("%016x", member.Naming),
		log: throttle.New(member.Logger.With(slog.String("namespace", t.opts.Namespace)), time.Now),
	}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(t.opts.PipelineContext(nil)))
	s.pipe, s.upkeep = s.newPipe(), s.newPipe()
	s.leases = leases{held: map[*lease]struct{}{}, orphaned: make(chan struct{}, 1)}
	s.outgoing = newOutgoing()
	s.loads.byName = map[tier.Name][]*keyLoad{}
	s.health.init()

	subscribed, probed := make(chan struct{}), make(chan struct{})
	s.workers.Go(func() { s.subscribe(sync.OnceFunc(func() { close(subscribed) })) })
	s.workers.Go(func() { s.recover(sync.OnceFunc(func() { close(probed) })) })
	s.workers.Go(s.tendLeases)
	s.await(subscribed, probed)
	s.joined.Store(true)
	return s, nil
}

// await waits for events, but not for long: go-redis cannot be interrupted while it connects.
func (s *session) await(events ...chan struct{}) {
	limit := time.NewTimer(max(s.opts.Timeout, startupWait))
	defer limit.Stop()
	for _, event := range events {
		select {
		case <-event:
		case <-limit.C:
			return
		}
	}
}

// sleep reports false if the session is closed first.
func (s *session) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}

func (s *session) Close() (err error) {
	s.closing.Do(func() {
		s.cancel()
		s.leases.orphanAll()
		_ = s.sendPending() // whether or not this fails, a request that was under way may have
		if lost := s.health.countPending(); lost > 0 {
			err = fmt.Errorf("%w, and the cache has closed with %d to send: %w", tier.ErrUnreachable, lost, s.health.lastFault())
		}
		stopped := make(chan struct{})
		go func() {
			s.workers.Wait()
			close(stopped)
		}()
		s.await(stopped)
	})
	return err
}

func (s *session) Health() tier.Health {
	return tier.Health{Pending: s.health.countPending(), BreakerOpen: s.health.isOpen(), Subscribed: s.hearing.Load()}
}

// warn logs an error, which may name a key's hash but never a key.
func (s *session) warn(message string, err error) {
	if s.ctx.Err() == nil {
		s.log.Warn(message, slog.String("error", err.Error()))
	}
}
