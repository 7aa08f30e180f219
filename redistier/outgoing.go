package redistier

import (
	"sync"
	"time"

	"github.com/xfetch/xfetch/internal/tier"
)

// Deleting tags costs over 70 commands, however many tags there are. So calls that
// overlap are gathered into a batch, which leaves once none has joined it for tagLull,
// or after maxTagDelay. A call that overlaps no other is sent at once.
const (
	tagLull     = 2 * time.Millisecond
	maxTagDelay = 8 * time.Millisecond
	// busyFor is how long after a batch of several calls more are expected.
	busyFor = 4 * maxTagDelay
)

// outgoing lists the invalidations that are on their way to Redis, to close this gap:
//
//  1. Delete removes the key from memory.
//  2. A Get misses, reads the old value from Redis, and stores it in memory.
//  3. Delete removes the key from Redis.
//
// An invalidation is listed before step 1, and a load waits for those that
// concern it before step 2. One that fails is pending before it leaves the list.
//
// Each channel is closed when its invalidation has ended.
type outgoing struct {
	mu        sync.Mutex
	byKey     map[tier.Name]chan struct{} // the key's latest
	byTag     map[string]chan struct{}    // the latest with a tag, by its hash
	clears    map[chan struct{}]struct{}
	gathering *tagBatch // nil unless one is waiting to be sent
	previous  *tagBatch // the last that was sent
}

// tagBatch is the tags of some calls. The first sends it, after the batch before.
type tagBatch struct {
	// Guarded by outgoing.mu.
	tags, hashes []string
	callers      int // that wait for it
	lastJoined   time.Time

	awaited chan struct{} // closed when the first such caller joins
	done    chan struct{}
	err     error // set before done is closed
}

func newOutgoing() *outgoing {
	previous := &tagBatch{done: make(chan struct{})}
	close(previous.done)
	return &outgoing{
		byKey: map[tier.Name]chan struct{}{}, byTag: map[string]chan struct{}{},
		clears: map[chan struct{}]struct{}{}, previous: previous,
	}
}

// concerning returns the end of each invalidation that may affect the keys' values,
// as far as their tags are known, and whether any tag at all is on its way.
func (o *outgoing) concerning(lookups []*lookup) (ends []chan struct{}, anyTag bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for end := range o.clears {
		ends = append(ends, end)
	}
	for _, l := range lookups {
		if end := o.byKey[l.name]; end != nil {
			ends = append(ends, end)
		}
		for _, tag := range l.tags {
			if end := o.byTag[tag]; end != nil {
				ends = append(ends, end)
			}
		}
	}
	return ends, len(o.byTag) > 0
}

func (o *outgoing) locked(do func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	do()
}

// key makes the writes of one key in the same order in Redis as in memory.
func (o *outgoing) key(name tier.Name, local func(), send func() error) error {
	var previous chan struct{}
	end := make(chan struct{})
	defer o.locked(func() {
		if o.byKey[name] == end {
			delete(o.byKey, name)
		}
		close(end)
	})
	o.locked(func() {
		previous, o.byKey[name] = o.byKey[name], end
		local()
	})
	if previous != nil {
		<-previous
	}
	return send()
}

func (o *outgoing) clear(local func(), send func() error) error {
	end := make(chan struct{})
	o.locked(func() { o.clears[end] = struct{}{} })
	defer o.locked(func() {
		delete(o.clears, end)
		close(end)
	})
	local()
	return send()
}

// tags adds tags to the next batch, and returns when that has been sent. With soon it returns
// at once, and the batch leaves when another call joins it, or after maxTagDelay.
func (o *outgoing) tags(tags []string, soon bool, local func(), send func(tags []string) error) error {
	b, previous, first, overlaps := o.join(tags, soon)
	lead := func() {
		defer o.end(b)
		select {
		case <-b.awaited:
			if overlaps {
				o.gather(b)
			}
		case <-time.After(maxTagDelay):
		}
		<-previous.done
		o.locked(func() { o.gathering, o.previous = nil, b })
		b.err = send(b.tags)
	}
	local()
	switch {
	case soon && first:
		go lead()
	case first:
		lead()
	}
	if soon {
		return nil
	}
	<-b.done
	return b.err
}

// join returns the batch that now has the tags, and the one before it.
func (o *outgoing) join(tags []string, soon bool) (b, previous *tagBatch, first, overlaps bool) {
	hashes := tagHashes(tags)
	o.mu.Lock()
	defer o.mu.Unlock()
	previous, first = o.previous, o.gathering == nil
	overlaps = !isClosed(previous.done) || previous.callers > 1 && time.Since(previous.lastJoined) < busyFor
	if first {
		o.gathering = &tagBatch{awaited: make(chan struct{}), done: make(chan struct{})}
	}
	b = o.gathering
	if !soon {
		if b.callers++; b.callers == 1 {
			close(b.awaited)
		}
	}
	b.lastJoined = time.Now()
	for i, hash := range hashes {
		if o.byTag[hash] != b.done {
			o.byTag[hash], b.tags, b.hashes = b.done, append(b.tags, tags[i]), append(b.hashes, hash)
		}
	}
	return b, previous, first, overlaps
}

// gather waits while calls keep joining a batch.
func (o *outgoing) gather(b *tagBatch) {
	limit := time.Now().Add(maxTagDelay)
	for pause := tagLull; pause > 0; {
		time.Sleep(pause)
		o.locked(func() { pause = min(time.Until(b.lastJoined.Add(tagLull)), time.Until(limit)) })
	}
}

func (o *outgoing) end(b *tagBatch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, hash := range b.hashes {
		if o.byTag[hash] == b.done {
			delete(o.byTag, hash)
		}
	}
	b.tags, b.hashes = nil, nil
	close(b.done)
}
