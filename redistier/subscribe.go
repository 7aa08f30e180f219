package redistier

import (
	"context"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/xfetch/xfetch/internal/tier"
)

const (
	// heartbeat is how long a subscription may be silent before it is pinged.
	heartbeat = time.Second
	// maxSilentBeats is lenient, because subscribing again empties the cache.
	maxSilentBeats = 4
)

// subscribe keeps a subscription until the session closes.
func (s *session) subscribe(subscribed func()) {
	first := true
	confirmed := func() {
		// Anything in memory, or on its way there, may have been invalidated unheard.
		s.dropIsDue.Store(false)
		s.member.DropAll()
		s.claims.wakeAll()
		if !first {
			s.counts.resubscribes.Add(1)
		}
		first = false
		s.hearing.Store(true)
		subscribed()
	}
	for pause := firstProbePause; ; pause = min(2*pause, maxProbePause) {
		err := s.listen(confirmed)
		s.dropIsDue.Store(true)
		if s.hearing.Swap(false) {
			pause = firstProbePause
		}
		s.warn(&s.subscriptionLog, "xfetch: not subscribed to Redis; other nodes' invalidations do not arrive", err)
		if !s.sleep(pause) {
			return
		}
	}
}

// listen reads one connection until it fails. PubSub.Channel would not do: it
// hides the failure, and drops messages when its reader is slow.
func (s *session) listen(confirmed func()) error {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	sub := s.client.Subscribe(ctx)
	var silentBeats atomic.Int32
	s.workers.Go(func() {
		defer sub.Close()
		beats := time.NewTicker(heartbeat)
		defer beats.Stop()
		for {
			select {
			case <-beats.C:
			case <-ctx.Done():
				return
			}
			if silent := silentBeats.Add(1); silent > maxSilentBeats || silent > 1 && sub.Ping(ctx) != nil {
				return
			}
		}
	})
	if err := sub.Subscribe(ctx, s.keys.channel); err != nil {
		return err
	}
	for {
		received, err := sub.Receive(ctx)
		if err != nil {
			return err
		}
		silentBeats.Store(0)
		switch m := received.(type) {
		case *redis.Subscription:
			confirmed()
		case *redis.Message:
			s.hear(m.Payload)
		}
	}
}

// hear acts on a message. It passes over any that it does not understand.
func (s *session) hear(message string) {
	if len(message) <= nodeDigits {
		return
	}
	kind, node, subject := message[0], message[1:1+nodeDigits], message[1+nodeDigits:]
	foreign := node != s.node // this node applied its own before it sent them
	switch kind {
	case noticeMessage:
		if name, n := parseNotice(message[1:]); n != nil {
			for _, c := range s.claims.of(name) {
				c.wake(n)
			}
		}
		return
	case keyMessage:
		name, ok := parseName(subject)
		if !ok {
			return
		}
		// The cache comes first: a load that registers later finds the change in Redis.
		if foreign {
			s.member.DropKey(name)
		}
		for _, c := range s.claims.of(name) {
			if foreign {
				c.exchange.void(c.index)
			}
			c.wake(lookAgain)
		}
	case tagMessage:
		if foreign {
			s.member.DropTag(subject)
		}
	case clearMessage:
		if foreign {
			s.member.DropAll()
		}
		s.claims.wakeAll()
	default:
		return
	}
	if foreign {
		s.counts.invalidations.Add(1)
	}
}

func parseName(text string) (name tier.Name, ok bool) {
	raw, err := hex.DecodeString(text)
	return name, copy(name[:], raw) == len(name) && err == nil
}

// notice tells the nodes that wait for a lock how its load ended. A small value
// comes with it, to save each of them a round trip.
type notice struct {
	lock         string
	outcome      string // value, unkept, pass or retry
	born, expiry int64
	data         string
}

var lookAgain = &notice{outcome: "retry"}

func parseNotice(text string) (tier.Name, *notice) {
	fields := strings.SplitN(text, " ", 6)
	name, ok := parseName(fields[0])
	if !ok || len(fields) < 6 {
		return name, nil
	}
	born, badBorn := strconv.ParseInt(fields[3], 10, 64)
	expiry, badExpiry := strconv.ParseInt(fields[4], 10, 64)
	if badBorn != nil || badExpiry != nil {
		return name, nil
	}
	return name, &notice{lock: fields[1], outcome: fields[2], born: born, expiry: expiry, data: fields[5]}
}

// registry finds the loads that a message concerns.
type registry struct {
	mu     sync.Mutex
	byName map[tier.Name][]*claim // a slice is replaced, never changed
}

func (r *registry) add(claims []*claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName == nil {
		r.byName = map[tier.Name][]*claim{}
	}
	for _, c := range claims {
		r.byName[c.Name] = append(slices.Clip(r.byName[c.Name]), c)
	}
}

func (r *registry) remove(claims []*claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range claims {
		if all := r.byName[c.Name]; len(all) > 1 {
			r.byName[c.Name] = slices.DeleteFunc(slices.Clone(all), func(other *claim) bool { return other == c })
		} else {
			delete(r.byName, c.Name)
		}
	}
}

func (r *registry) of(name tier.Name) []*claim {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byName[name]
}

func (r *registry) wakeAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, claims := range r.byName {
		for _, c := range claims {
			c.wake(lookAgain)
		}
	}
}
