package redistier

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/internal/tier"
)

const (
	// pollInterval is the backstop for a notice that is lost.
	pollInterval = 250 * time.Millisecond
	// checkAfter is when a waiter first asks whether Redis is still there, so that
	// a pause delays it by this and one timeout, and not by a whole poll.
	checkAfter = 50 * time.Millisecond
	// maxHolders is how many loads a node waits through. Without a limit, a key
	// that is invalidated faster than it loads could starve one.
	maxHolders = 4
)

// claim is one key of an exchange. Only the atomic fields are shared.
type claim struct {
	tier.Want
	exchange *exchange
	index    int
	token    string // empty if it wants no lock

	decided bool
	awaited string    // the lock that it waits for, or last did
	seen    reading   // from the reply that named that lock
	lookAt  time.Time // zero at first
	holders int

	notice atomic.Pointer[notice] // the latest since it last looked
	lease  atomic.Pointer[lease]  // whoever takes it out settles it
}

func (c *claim) wake(n *notice) {
	c.notice.Store(n)
	signal(c.exchange.woken)
}

// exchange is one load's dealings with Redis.
type exchange struct {
	*session
	load      context.Context
	deadline  time.Time
	giveUpAt  time.Time
	checkAt   time.Time // zero until the first wait
	checked   bool
	all       []*claim
	undecided []*claim
	void      func(index int)
	woken     chan struct{}

	unwatch    func() bool
	unregister sync.Once
}

func (s *session) Begin(ctx context.Context, deadline time.Time, wants []tier.Want, void func(int)) tier.Exchange {
	now := time.Now()
	x := &exchange{
		session: s, load: ctx, deadline: deadline, void: void, woken: make(chan struct{}, 1),
		giveUpAt: now.Add(min(s.opts.MaxWait, deadline.Sub(now)/2)),
	}
	for i, want := range wants {
		x.all = append(x.all, &claim{Want: want, exchange: x, index: i, token: newToken()})
	}
	x.undecided = slices.Clone(x.all)
	s.claims.add(x.all)
	return x
}

func (x *exchange) Next(idle func()) (answers []tier.Answer) {
	for len(x.undecided) > 0 && x.load.Err() == nil {
		var due []*claim
		now, offline := time.Now(), !x.health.online()
		for _, c := range x.undecided {
			n := c.notice.Swap(nil)
			if answer, ok := c.heed(n); ok {
				answers = append(answers, x.decide(c, answer))
			} else if offline {
				answers = append(answers, x.bypass(c))
			} else if n != nil || !now.Before(c.lookAt) {
				due = append(due, c)
			}
		}
		answers = append(answers, x.look(due)...)
		x.undecided = slices.DeleteFunc(x.undecided, func(c *claim) bool { return c.decided })
		if len(answers) > 0 {
			break
		}
		idle()
		if !x.wait() {
			for _, c := range x.undecided {
				answers = append(answers, x.bypass(c))
			}
			x.undecided = nil
		}
	}
	return answers
}

// heed takes a notice at its word only if it is of the lock that the claim saw.
// Any other may have been published before an invalidation that this node has made.
func (c *claim) heed(n *notice) (_ tier.Answer, ok bool) {
	if n == nil || c.awaited == "" || n.lock != c.awaited {
		return tier.Answer{}, false
	}
	switch n.outcome {
	case "value", "unkept":
		answer := found(c.seen, n.lock, n.born, n.expiry, n.data)
		answer.Unkept = n.outcome == "unkept"
		return answer, true
	case "pass":
		return tier.Answer{Verdict: tier.Alone}, true
	}
	return tier.Answer{}, false
}

func (x *exchange) decide(c *claim, answer tier.Answer) tier.Answer {
	c.decided, answer.Index = true, c.index
	return answer
}

func (x *exchange) bypass(c *claim) tier.Answer {
	x.counts.bypasses.Add(1)
	return x.decide(c, tier.Answer{Verdict: tier.Alone})
}

func (x *exchange) Reject(answer tier.Answer) {
	c := x.all[answer.Index]
	c.Have = answer.Version
	c.holders++
	x.reopen(c)
}

func (x *exchange) Decline(granted []tier.Answer) {
	results := make([]tier.Result, len(granted))
	for i, answer := range granted {
		results[i] = tier.Result{Index: answer.Index, Kind: tier.Abandon}
		x.reopen(x.all[answer.Index])
	}
	x.Settle(results)
}

func (x *exchange) reopen(c *claim) {
	c.decided, c.lookAt = false, time.Time{}
	x.undecided = append(x.undecided, c)
}

// look asks Redis about claims, and answers those that need not wait.
func (x *exchange) look(claims []*claim) (answers []tier.Answer) {
	if len(claims) == 0 {
		return nil
	}
	sightings := x.lookUp(claims, x.leaseUntil(x.deadline))
	for i, c := range claims {
		if sightings[i].state == "" {
			answers = append(answers, x.bypass(c))
		} else if answer, ok := x.interpret(c, sightings[i]); ok {
			answers = append(answers, x.decide(c, answer))
		}
	}
	return answers
}

// interpret reports false if the claim must wait.
func (x *exchange) interpret(c *claim, seen sighting) (_ tier.Answer, ok bool) {
	switch seen.state {
	case "found":
		if c.holders <= maxHolders {
			return found(seen.reading, seen.id, seen.born, seen.number, seen.data), true
		}
	case "granted":
		x.hold(c, &lease{name: c.Name, lock: seen.id, granted: seen.reading, deadline: x.deadline, failures: int(seen.number)})
		return tier.Answer{Verdict: tier.Granted, Version: versionOf(seen.id)}, true
	case "backoff":
		return tier.Answer{Verdict: tier.BackOff, Until: seen.local(seen.number)}, true
	case "held":
		if c.awaited == "" {
			x.counts.waits.Add(1)
		}
		if c.awaited != seen.id {
			c.holders++
		}
		if c.holders <= maxHolders && seen.received.Before(x.giveUpAt) {
			leaseLeft := time.Duration(seen.number-seen.now) * time.Millisecond
			c.awaited, c.seen = seen.id, seen.reading
			c.lookAt = seen.received.Add(min(pollInterval, leaseLeft, x.giveUpAt.Sub(seen.received)))
			return tier.Answer{}, false
		}
		x.counts.waitTimeouts.Add(1)
	}
	return tier.Answer{Verdict: tier.Alone}, true
}

// wait returns when a claim may have something to do, or false if Redis has gone.
func (x *exchange) wait() bool {
	if x.checkAt.IsZero() {
		x.checkAt = time.Now().Add(checkAfter)
	}
	until := slices.MinFunc(x.undecided, func(a, b *claim) int { return a.lookAt.Compare(b.lookAt) }).lookAt
	checking := !x.checked && x.checkAt.Before(until)
	if checking {
		until = x.checkAt
	}
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-x.woken:
	case <-x.health.whenOffline():
	case <-x.load.Done():
	case <-timer.C:
		if checking {
			x.checked = true
			return x.pipe.run(command("exists", x.keys.record(x.undecided[0].Name))) == nil
		}
	}
	return true
}

func (x *exchange) hold(c *claim, l *lease) {
	x.leases.hold(l)
	c.lease.Store(l)
	if x.unwatch == nil { // for a loader that never returns
		x.unwatch = context.AfterFunc(x.load, x.finish)
	}
}

func (x *exchange) Settle(results []tier.Result) {
	var (
		calls   []*call
		held    []*lease
		settled []*tier.Result
	)
	online := x.health.online()
	for i := range results {
		r := &results[i]
		c := x.all[r.Index]
		l := c.lease.Swap(nil)
		if l == nil {
			continue
		}
		if !online {
			x.leases.orphan(l)
			continue
		}
		announcement := ""
		if c.Seize {
			announcement = x.announcement(invalidation{kind: keyMessage, name: c.Name})
		}
		x.admit(r)
		calls, held, settled = append(calls, x.settlement(l, r, announcement)), append(held, l), append(settled, r)
	}
	_ = x.pipe.run(calls...) // each call keeps its error
	for i, c := range calls {
		if c.err != nil {
			x.leases.orphan(held[i])
			continue
		}
		x.leases.drop(held[i])
		// A lock that has vanished is no sign of an invalidation, whose announcement
		// would come anyway. On a server that evicts locks, memory must still fill.
		settled[i].Void, settled[i].Stored = c.reply == "void", c.reply == "done" && settled[i].Kind == tier.Share
	}
}

func (x *exchange) End() {
	if x.unwatch != nil {
		x.unwatch()
	}
	x.finish()
}

// finish may run twice, and beside the exchange's own goroutine.
func (x *exchange) finish() {
	x.unregister.Do(func() { x.claims.remove(x.all) })
	kind := tier.Fail
	if errors.Is(x.load.Err(), context.Canceled) { // the cache is closing
		kind = tier.Abandon
	}
	var left []tier.Result
	for _, c := range x.all {
		if c.lease.Load() != nil {
			left = append(left, tier.Result{Index: c.index, Kind: kind})
		}
	}
	if len(left) > 0 {
		x.Settle(left)
	}
}
