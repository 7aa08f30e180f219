package redistier

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// heartbeat is how often a subscription is checked.
	heartbeat = time.Second
	// maxSilentBeats is how long it may answer no ping.
	maxSilentBeats = 4
	// turnsPerBeat is how many of a feed's caches check their journals in one heartbeat.
	// It bounds what idle caches cost, however many there are.
	turnsPerBeat = 4
	// maxBacklogBytes bounds the messages that wait for one cache, as Redis by default does for one connection.
	maxBacklogBytes = 32 << 20
)

var (
	errSilent       = errors.New("the subscription answers no ping")
	errUnsubscribed = errors.New("the server or the client changed the subscription")
	errBacklog      = errors.New("messages arrive faster than the cache applies them")
)

// feeds has the feed of each client that has one. Its lock comes before any feed's.
var feeds = struct {
	sync.Mutex
	byClient map[redis.UniversalClient]*feed
}{byClient: map[redis.UniversalClient]*feed{}}

// feed is one connection that carries the subscriptions of all the caches on a client. It
// lasts until it fails or its last listener leaves, and is never connected again.
//
// PubSub.Channel would not do: it hides a failure, and drops messages when its reader is slow.
type feed struct {
	client      redis.UniversalClient
	ctx         context.Context
	end         context.CancelCauseFunc
	workers     sync.WaitGroup
	asked       chan struct{} // wakes write
	silentBeats atomic.Int32

	mu        sync.Mutex
	listeners []*listener
	confirmed map[string][]*listener // by channel
	// Each request has one reply, and they come in order. That tells whose a refusal is.
	unsent, unanswered []request
}

// request is a SUBSCRIBE for a listener, an UNSUBSCRIBE of a channel, or with neither a PING.
type request struct {
	listener *listener
	channel  string
}

// listener is one cache's place on a feed. Its messages wait for it in a queue, so that
// a cache that is slow or catching up holds up no other.
type listener struct {
	feed    *feed
	channel string
	ctx     context.Context // ends when it will get no more
	end     context.CancelCauseFunc

	confirmed chan struct{} // closed once every later message will reach it
	arrived   chan struct{}
	turn      chan struct{} // tells it to check its journal

	queue        []string // guarded by feed.mu
	backlogBytes atomic.Int64
}

// listenOn subscribes to a channel, until ctx ends. The listener must then leave.
func listenOn(ctx context.Context, client redis.UniversalClient, channel string) *listener {
	feeds.Lock()
	defer feeds.Unlock()
	f := feeds.byClient[client]
	if f == nil || f.ctx.Err() != nil {
		f = startFeed(context.WithoutCancel(ctx), client)
		feeds.byClient[client] = f
	}
	l := &listener{feed: f, channel: channel, confirmed: make(chan struct{}), arrived: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
	l.ctx, l.end = context.WithCancelCause(f.ctx)
	unwatch := context.AfterFunc(ctx, func() { l.end(ctx.Err()) })
	context.AfterFunc(l.ctx, func() { unwatch() })
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners = append(f.listeners, l)
	f.ask(request{l, channel})
	return l
}

func startFeed(ctx context.Context, client redis.UniversalClient) *feed {
	f := &feed{client: client, asked: make(chan struct{}, 1), confirmed: map[string][]*listener{}}
	f.ctx, f.end = context.WithCancelCause(ctx)
	sub := client.Subscribe(f.ctx)
	context.AfterFunc(f.ctx, func() { _ = sub.Close() })
	f.workers.Go(func() { f.end(f.write(sub)) })
	f.workers.Go(func() { f.end(f.read(sub)) })
	f.workers.Go(func() { f.end(f.beat()) })
	return f
}

// leave gives up the listener's place. The last to leave closes the connection, and waits for that.
func (l *listener) leave() {
	l.end(nil)
	if l.feed.remove(l) {
		l.feed.workers.Wait()
	}
}

func (f *feed) remove(l *listener) (last bool) {
	feeds.Lock()
	defer feeds.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	isL := func(other *listener) bool { return other == l }
	f.listeners, f.confirmed[l.channel] = slices.DeleteFunc(f.listeners, isL), slices.DeleteFunc(f.confirmed[l.channel], isL)
	switch {
	case len(f.listeners) == 0:
		if f.end(nil); feeds.byClient[f.client] == f {
			delete(feeds.byClient, f.client)
		}
		return true
	case !slices.ContainsFunc(f.listeners, func(other *listener) bool { return other.channel == l.channel }):
		delete(f.confirmed, l.channel)
		f.ask(request{channel: l.channel})
	}
	return false
}

// ask needs mu.
func (f *feed) ask(r request) {
	f.unsent = append(f.unsent, r)
	signal(f.asked)
}

func (f *feed) write(sub *redis.PubSub) (err error) {
	for err == nil {
		select {
		case <-f.asked:
		case <-f.ctx.Done():
			return nil
		}
		f.mu.Lock()
		requests := f.unsent
		f.unsent, f.unanswered = nil, append(f.unanswered, requests...)
		f.mu.Unlock()
		for i := 0; i < len(requests) && err == nil; i++ {
			switch r := requests[i]; {
			case r.listener != nil:
				err = sub.Subscribe(f.ctx, r.channel)
			case r.channel != "":
				err = sub.Unsubscribe(f.ctx, r.channel)
			default:
				err = sub.Ping(f.ctx)
			}
		}
	}
	return err
}

func (f *feed) read(sub *redis.PubSub) error {
	for {
		received, err := sub.Receive(f.ctx)
		if err != nil && !isReply(err) {
			return err
		}
		f.silentBeats.Store(0)
		if m, ok := received.(*redis.Message); ok {
			f.deliver(m)
		} else if err := f.answer(received, err); err != nil {
			return err
		}
	}
}

func (f *feed) deliver(m *redis.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.confirmed[m.Channel] {
		if l.backlogBytes.Add(int64(len(m.Payload))) > maxBacklogBytes {
			l.end(errBacklog)
		}
		if l.ctx.Err() == nil {
			l.queue = append(l.queue, m.Payload)
			signal(l.arrived)
		}
	}
}

// answer takes a reply or a refusal. One that was not asked for ends the feed: a sharded
// channel's slot has moved, or go-redis has connected again and messages may have been lost.
func (f *feed) answer(reply any, refusal error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.unanswered) == 0 {
		return cmp.Or(refusal, errUnsubscribed)
	}
	r := f.unanswered[0]
	f.unanswered = slices.Delete(f.unanswered, 0, 1)
	change, changed := reply.(*redis.Subscription)
	switch l := r.listener; {
	case refusal != nil && l != nil:
		l.end(refusal)
	case refusal != nil && r.channel != "": // the channel's messages keep coming, and are dropped
	case refusal != nil:
		return refusal
	case changed != (r.channel != ""), changed && (change.Channel != r.channel || strings.HasSuffix(change.Kind, "unsubscribe") != (l == nil)):
		return errUnsubscribed
	case l != nil && l.ctx.Err() == nil:
		f.confirmed[l.channel] = append(f.confirmed[l.channel], l)
		close(l.confirmed)
	}
	return nil
}

// beat gives the listeners their turns, and returns when the connection is dead.
func (f *feed) beat() error {
	ticker := time.NewTicker(heartbeat / turnsPerBeat)
	defer ticker.Stop()
	for tick, next := 1, 0; ; tick++ {
		select {
		case <-ticker.C:
		case <-f.ctx.Done():
			return nil
		}
		silent := int32(0)
		if tick%turnsPerBeat == 0 {
			silent = f.silentBeats.Add(1)
		}
		if silent > maxSilentBeats {
			return errSilent
		}
		f.mu.Lock()
		if silent > 1 {
			f.ask(request{})
		}
		if next = (next + 1) % max(len(f.listeners), turnsPerBeat); next < len(f.listeners) {
			signal(f.listeners[next].turn)
		}
		f.mu.Unlock()
	}
}

// each calls apply with the listener's messages, and returns once it has ended and none is left.
func (l *listener) each(apply func(message string)) {
	for ended := false; !ended; {
		select {
		case <-l.arrived:
		case <-l.ctx.Done():
			ended = true
		}
		l.feed.mu.Lock()
		messages := l.queue
		l.queue = nil
		l.feed.mu.Unlock()
		for _, message := range messages {
			apply(message)
			l.backlogBytes.Add(-int64(len(message)))
		}
	}
}
