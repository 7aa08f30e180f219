package redistier

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/internal/tier"
)

const (
	// pollInterval is the backstop for a notice that is lost. It is that much longer for
	// each keysPerPoll keys in flight, or polls would crowd out the loads that they wait for.
	pollInterval = 250 * time.Millisecond
	keysPerPoll  = 128
	// checkAfter is when a waiter first asks whether Redis is still there, so that
	// a pause delays it by this and one timeout, and not by a whole poll.
	checkAfter = 50 * time.Millisecond
	// maxHolders is how many loads a node waits through. Without a limit, a key
	// that is invalidated faster than it loads could starve one.
	maxHolders = 4
	// ampleTimeouts is more than a request takes before the pipe itself gives up on it.
	ampleTimeouts = maxLooks * (maxQueueTimeouts + maxTimeouts)
)

// keyLoad is one key of an exchange. Only the atomic fields are shared.
type keyLoad struct {
	tier.Want
	exchange *exchange
	index    int
	token    string

	decided  bool
	verdict  tier.Verdict // of its latest answer
	version  tier.Version // likewise
	awaited  string       // the lock that it waits for, or last did
	seen     serverTime   // from the reply that named that lock
	mustLook bool         // a notice could bring a value whose tag this node has since deleted
	lookAt   time.Time    // zero at first
	holders  int

	notice atomic.Pointer[notice] // the latest since it last looked
	lease  atomic.Pointer[lease]  // whoever takes it out settles it
}

func (c *keyLoad) wake(n *notice) {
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
	all       []*keyLoad
	undecided []*keyLoad
	woken     chan struct{}

	unwatch    func() bool
	unregister sync.Once
}

func (s *session) Begin(ctx context.Context, deadline time.Time, wants []tier.Want) tier.Exchange {
	now := time.Now()
	x := &exchange{
		session: s, load: ctx, deadline: deadline, woken: make(chan struct{}, 1),
		giveUpAt: now.Add(min(s.opts.MaxWait, deadline.Sub(now)/2)),
	}
	for i, want := range wants {
		x.all = append(x.all, &keyLoad{Want: want, exchange: x, index: i, token: newToken()})
	}
	x.undecided = slices.Clone(x.all)
	s.loads.add(x.all)
	return x
}

func (x *exchange) Next(idle func()) (answers []tier.Answer) {
	for len(x.undecided) > 0 && x.load.Err() == nil {
		var due []*keyLoad
		now, offline := time.Now(), !x.health.online()
		for _, c := range x.undecided {
			n := c.notice.Swap(nil)
			if answer, ok := c.answerFrom(n); ok {
				answers = append(answers, x.decide(c, answer))
			} else if offline {
				answers = append(answers, x.bypass(c))
			} else if n != nil || !now.Before(c.lookAt) {
				due = append(due, c)
			}
		}
		answers = append(answers, x.look(due)...)
		x.undecided = slices.DeleteFunc(x.undecided, func(c *keyLoad) bool { return c.decided })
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

// answerFrom trusts a notice only if it is about the lock that the key is waiting for.
// Any other may have been published before an invalidation that this node has made.
func (c *keyLoad) answerFrom(n *notice) (_ tier.Answer, ok bool) {
	if n == nil || c.awaited == "" || n.lock != c.awaited {
		return tier.Answer{}, false
	}
	switch n.outcome {
	case "value", "unkept":
		if c.mustLook {
			break
		}
		answer := found(c.seen, n.lock, n.born, n.expiry, n.data)
		answer.BornExpired = n.outcome == "unkept"
		return answer, true
	case "pass":
		return tier.Answer{Verdict: tier.LoadLocally}, true
	}
	return tier.Answer{}, false
}

func (x *exchange) decide(c *keyLoad, answer tier.Answer) tier.Answer {
	c.decided, c.verdict, c.version, answer.Index = true, answer.Verdict, answer.Version, c.index
	return answer
}

func (x *exchange) bypass(c *keyLoad) tier.Answer {
	x.member.Counts.Bypasses.Add(1)
	return x.decide(c, tier.Answer{Verdict: tier.LoadLocally})
}

// retry makes a key undecided again.
func (x *exchange) retry(c *keyLoad) {
	if c.verdict == tier.Found {
		c.Have = c.version
		c.holders++
	}
	c.decided, c.lookAt = false, time.Time{}
	x.undecided = append(x.undecided, c)
}

// look asks Redis about loads, and answers those that need not wait.
func (x *exchange) look(loads []*keyLoad) (answers []tier.Answer) {
	if len(loads) == 0 {
		return nil
	}
	lookups := make([]*lookup, len(loads))
	for i, c := range loads {
		lookups[i] = &lookup{name: c.Name, mode: c.mode(), token: c.token, have: c.Have, bornAfter: c.BornAfter}
	}
	answered := x.promptly(func() { x.lookUp(x.load, lookups, x.leaseUntil(x.deadline)) }, func() {
		for _, c := range loads {
			x.leases.orphanToken(c.Name, c.token)
		}
	})
	for i, c := range loads {
		if !answered || lookups[i].reply.verdict == "" {
			answers = append(answers, x.bypass(c))
			continue
		}
		c.mustLook = c.mustLook || lookups[i].tagsWereOnWay
		if answer, ok := x.interpret(c, lookups[i].reply); ok {
			answers = append(answers, x.decide(c, answer))
		}
	}
	return answers
}

func (c *keyLoad) mode() string {
	switch {
	case c.Reload:
		return "reload"
	case c.awaited != "":
		return "waiting"
	case c.Stale:
		return "stale"
	}
	return "first"
}

// promptly makes a request, and reports false if it takes half the time that the
// load has left: with a short LoadTimeout, a paused Redis would fail the read. The
// request then goes on unwatched, and tooLate, if any, is called after it.
func (x *exchange) promptly(request, tooLate func()) bool {
	limit := time.Until(x.deadline) / 2
	if limit/ampleTimeouts > x.opts.Timeout {
		request()
		return true
	}
	answered, left := make(chan struct{}), make(chan struct{})
	go func() {
		request()
		select {
		case answered <- struct{}{}:
		case <-left:
			if tooLate != nil {
				tooLate()
			}
		}
	}()
	select {
	case <-answered:
		return true
	case <-time.After(limit):
		close(left)
		return false
	}
}

// interpret reports false if the key must wait.
func (x *exchange) interpret(c *keyLoad, seen lookReply) (_ tier.Answer, ok bool) {
	switch seen.verdict {
	case "found":
		if c.holders <= maxHolders {
			return found(seen.serverTime, seen.id, seen.born, seen.number, seen.data), true
		}
	case "granted":
		x.hold(c, &lease{name: c.Name, lock: seen.id, granted: seen.serverTime, deadline: x.deadline, failures: int(seen.number)})
		return tier.Answer{Verdict: tier.Granted, Version: versionOf(seen.id), Data: []byte(seen.data)}, true
	case "backoff":
		return tier.Answer{Verdict: tier.BackOff, Until: seen.local(seen.number)}, true
	case "held":
		if c.awaited == "" {
			x.member.Counts.Waits.Add(1)
		}
		if c.awaited != seen.id {
			c.holders++
		}
		if c.holders <= maxHolders && seen.received.Before(x.giveUpAt) {
			leaseLeft := time.Duration(seen.number-seen.now) * time.Millisecond
			poll := pollInterval * time.Duration(1+x.loads.len()/keysPerPoll)
			c.awaited, c.seen = seen.id, seen.serverTime
			c.lookAt = seen.received.Add(min(poll, leaseLeft, x.giveUpAt.Sub(seen.received)))
			return tier.Answer{}, false
		}
		x.member.Counts.WaitTimeouts.Add(1)
	}
	return tier.Answer{Verdict: tier.LoadLocally}, true
}

// wait returns when a key may have something to do, or false if Redis has gone.
func (x *exchange) wait() bool {
	if x.checkAt.IsZero() {
		x.checkAt = time.Now().Add(checkAfter)
	}
	until := slices.MinFunc(x.undecided, func(a, b *keyLoad) int { return a.lookAt.Compare(b.lookAt) }).lookAt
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
			check := command("del", x.keys.probe(partitionOf(x.undecided[0].Name))) // a write, so that it goes to the master
			return x.promptly(func() { _ = x.pipe.runFor(x.load, check) }, nil) && check.err == nil
		}
	}
	return true
}
