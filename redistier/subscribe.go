package redistier

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	errBehind      = errors.New("invalidations are published that the subscription does not deliver; it may be on a replica or a former master")
	errMasterMoved = errors.New("another server has become the channel's master")
	errLostData    = errors.New("the server has lost data")
)

// cluster is a client that may send commands to several servers, replicas among them.
type cluster interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ReloadState(ctx context.Context)
}

// subscribe keeps a subscription until the session closes. It calls answered whenever
// it has subscribed or been refused.
func (s *session) subscribe(answered func()) {
	first := true
	confirmed := func() error {
		if err := s.catchUp(true); err != nil {
			return err
		}
		s.loads.wakeAll() // for the notices that were missed
		if !first {
			s.member.Counts.Resubscribes.Add(1)
		}
		first = false
		s.hearing.Store(true)
		answered()
		return nil
	}
	for pause := firstProbePause; ; pause = min(2*pause, maxProbePause) {
		err := s.listen(confirmed)
		s.caughtUp.Store(false)
		if s.hearing.Swap(false) {
			pause = firstProbePause
		} else if s.ctx.Err() == nil && !s.health.isOpen() {
			_ = s.catchUp(false) // the journal stands in for a subscription that cannot be made
		}
		s.warn("xfetch: not subscribed to Redis; other nodes' invalidations arrive late or not at all", err)
		if isRefusal(err) {
			answered()
		}
		s.findMasters()
		if !s.sleep(pause) {
			return
		}
	}
}

// findMasters has a cluster's client read the slots again, in the background. It does not
// always do so by itself: a former master answers a script with READONLY, and not with MOVED.
func (s *session) findMasters() {
	if c, ok := s.client.(cluster); ok && s.ctx.Err() == nil {
		c.ReloadState(s.ctx)
	}
}

// channelMaster returns the client to subscribe with. Left to itself, a client that reads
// from replicas would subscribe on one, and hear nothing once replication breaks.
func (s *session) channelMaster(ctx context.Context) (redis.UniversalClient, error) {
	if c, ok := s.client.(cluster); ok {
		return c.MasterForKey(ctx, s.keys.channel)
	}
	return s.subscriber, nil
}

// listen applies the namespace's messages until the subscription fails.
func (s *session) listen(confirmed func() error) error {
	master, err := s.channelMaster(s.ctx)
	if err != nil {
		return err
	}
	l := listenOn(s.ctx, master, s.keys.channel)
	defer l.leave()
	select {
	case <-l.confirmed:
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	}
	if err := confirmed(); err != nil {
		return err
	}
	s.workers.Go(func() { l.end(s.watchJournal(l, master)) })
	l.each(func(message string) { s.position.advance(s.hear(message)) })
	return context.Cause(l.ctx)
}

// watchJournal returns when the subscription is alive, but not on the server to which
// the client sends its commands, or when that server has lost data.
func (s *session) watchJournal(l *listener, subscribedOn redis.UniversalClient) error {
	var lastHead, lastHeard int64
	for {
		turn, nextBeat := l.turn, (<-chan time.Time)(nil)
		if lastHeard < lastHead { // those messages have a heartbeat in which to arrive
			turn, nextBeat = nil, time.After(heartbeat)
		}
		select {
		case <-turn:
		case <-nextBeat:
		case <-l.ctx.Done():
			return nil
		}
		if master, err := s.channelMaster(l.ctx); err == nil && master != subscribedOn {
			return errMasterMoved
		}
		if s.health.isOpen() {
			continue
		}
		state, err := s.askJournal("state")
		if err != nil {
			continue // the subscription may be well, and the breaker has been told
		}
		idle := l.backlogBytes.Load() == 0
		heard, sameGeneration := s.position.observe(state)
		switch {
		case !sameGeneration || state.undone:
			return errLostData
		case idle && heard < lastHead && heard == lastHeard:
			l.feed.end(errBehind) // the connection is of no use to the other caches either
			return errBehind
		}
		lastHead, lastHeard = state.head, heard
	}
}
