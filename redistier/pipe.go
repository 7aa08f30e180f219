package redistier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxSenders leaves most of the client's pool to its owner.
	maxSenders = 4
	// maxBatch and maxBatchBytes keep a round trip well within the timeout.
	maxBatch      = 128
	maxBatchBytes = 1 << 20
	// maxQueueTimeouts bounds the wait for a sender, when Redis answers but cannot keep up.
	maxQueueTimeouts = 24
	// keysPerTimeout keys in flight earn a round trip one more timeout, up to maxTimeouts.
	// To give up in a burst, when Redis is only busy, would send the burst to the origin.
	keysPerTimeout = 256
	maxTimeouts    = 8
	// dialGrace lets a connection that is too slow for one batch be ready for the next.
	dialGrace = time.Second
)

var errOverloaded = errors.New("more requests are queued than Redis can answer in time")

// call is one command. Its results are set when pipe.run returns.
type call struct {
	args         []any
	script       *script // if args are its EVALSHA
	bytes        int     // of any value in args, or that the reply may hold
	late         func()  // if set, is called when go-redis returns after the timeout
	mayBeRefused bool    // an error in reply is an answer, and no fault

	reply          any
	err            error
	sent, received time.Time

	cause  context.Context // of the load or call that it serves, for its values; nil for upkeep
	queued time.Time
	done   *sync.WaitGroup
}

// pipe sends calls in pipelines, and gives up on them in time.
//
// go-redis ignores deadlines by default and cancellation always, so a batch is sent
// on a goroutine that can be left behind. Calls that find all senders busy go
// out together in the next batch. With a connection for each, a burst of misses
// would spend the timeout queueing for the pool, and be taken for an outage.
type pipe struct {
	client    redis.UniversalClient
	timeout   time.Duration
	valuesFor func(causes []context.Context) context.Context // see Options.PipelineContext
	report    func(error)                                    // is told how each batch ended
	inFlight  func() int                                     // the keys that this node is loading or waiting for
	closed    <-chan struct{}
	resume    chan struct{} // wakes the sender that has stayed
	staying   atomic.Bool

	mu      sync.Mutex
	queue   []*call
	senders int
}

func (s *session) newPipe() *pipe {
	return &pipe{
		client: s.client, timeout: s.opts.Timeout, valuesFor: s.opts.PipelineContext, report: s.report,
		inFlight: s.loads.len, closed: s.ctx.Done(), resume: make(chan struct{}),
	}
}

// run makes the calls, in no particular order, and returns the first error.
func (p *pipe) run(calls ...*call) error {
	var failure error
	// A large request takes turns with the others, and stops at a fault.
	for len(calls) > 0 {
		part := calls[:fitting(calls, 2)]
		calls = calls[len(part):]
		if failure == nil {
			p.enqueue(part).Wait()
		} else {
			for _, c := range part {
				c.err = failure
			}
		}
		if i := slices.IndexFunc(part, func(c *call) bool { return c.err != nil }); i >= 0 {
			failure = part[i].err
		}
	}
	return failure
}

// runFor is run for calls that a load or a caller has set off.
func (p *pipe) runFor(cause context.Context, calls ...*call) error {
	for _, c := range calls {
		c.cause = cause
	}
	return p.run(calls...)
}

// fitting returns how many of the first calls fill some batches.
func fitting(calls []*call, batches int) (n int) {
	for bytes := 0; n < min(len(calls), batches*maxBatch) && bytes < batches*maxBatchBytes; n++ {
		bytes += calls[n].bytes
	}
	return n
}

func (p *pipe) enqueue(calls []*call) *sync.WaitGroup {
	done, now := new(sync.WaitGroup), time.Now()
	done.Add(len(calls))
	for _, c := range calls {
		c.done, c.queued = done, now
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, calls...)
	for ; len(calls) > 0 && p.senders < maxSenders; calls = calls[fitting(calls, 1):] {
		p.senders++
		select {
		case p.resume <- struct{}{}:
		default:
			go p.work()
		}
	}
	return done
}

// take returns the next batch. If there is none, the sender has retired.
func (p *pipe) take() []*call {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := fitting(p.queue, 1)
	batch := slices.Clone(p.queue[:n])
	clear(p.queue[:n])
	if p.queue = p.queue[n:]; n == 0 {
		p.senders--
	}
	return batch
}

// work is a sender's goroutine. One at a time stays for the next call, since a new one
// would spend longer growing its stack than sending.
func (p *pipe) work() {
	for p.send(); !p.staying.Swap(true); p.send() {
		select {
		case <-p.resume:
			p.staying.Store(false)
		case <-p.closed:
			return
		}
	}
}

func (p *pipe) send() {
	for batch := p.take(); len(batch) > 0; batch = p.take() {
		sent := time.Now()
		if sent.Sub(batch[0].queued) > maxQueueTimeouts*p.timeout {
			p.fail(batch, errOverloaded)
			continue
		}
		// Whichever of the timer and the reply comes first owns the batch.
		var owned atomic.Bool
		timer := time.AfterFunc(p.timeout, func() { p.watch(batch, &owned) })
		cmds := p.exec(batch)
		timer.Stop()
		if owned.Swap(true) {
			for _, c := range batch {
				if c.late != nil {
					c.late()
				}
			}
			return
		}
		received := time.Now()
		var failure error
		for i, c := range batch {
			c.sent, c.received = sent, received
			if c.reply, c.err = cmds[i].Result(); c.err != nil && (!c.mayBeRefused || !isReply(c.err)) {
				failure = c.err
			}
		}
		p.report(failure)
		for _, c := range batch {
			c.done.Done()
		}
	}
}

// watch runs once a batch has taken one timeout. If it gives up on the batch, it retires
// the sender, and spares the queue from waiting as long again.
func (p *pipe) watch(batch []*call, owned *atomic.Bool) {
	waited := p.timeout
	for n := 1; n < maxTimeouts && n*keysPerTimeout <= p.inFlight() && !owned.Load(); n++ {
		time.Sleep(p.timeout)
		waited += p.timeout
	}
	if owned.Swap(true) {
		return
	}
	p.mu.Lock()
	queued := p.queue
	p.queue = nil
	p.senders--
	p.mu.Unlock()
	p.fail(slices.Concat(batch, queued), fmt.Errorf("no answer from Redis within %v", waited))
}

func (p *pipe) fail(calls []*call, err error) {
	p.report(err)
	for _, c := range calls {
		c.err = err
		c.done.Done()
	}
}

// exec reads nothing of the calls but their args and causes, which never change.
func (p *pipe) exec(batch []*call) []*redis.Cmd {
	var causes []context.Context
	for _, c := range batch {
		if c.cause != nil {
			causes = append(causes, c.cause)
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.valuesFor(causes)), maxTimeouts*p.timeout+dialGrace)
	defer cancel()
	cmds := make([]*redis.Cmd, len(batch))
	for i, c := range batch {
		cmds[i] = redis.NewCmd(ctx, c.args...)
	}
	p.process(ctx, cmds)

	// A server that has restarted or taken over does not know the script.
	var again []*redis.Cmd
	for i, cmd := range cmds {
		if redis.HasErrorPrefix(cmd.Err(), "NOSCRIPT") {
			cmds[i] = redis.NewCmd(ctx, append([]any{"eval", batch[i].script.source}, batch[i].args[2:]...)...)
			again = append(again, cmds[i])
		}
	}
	p.process(ctx, again)
	return cmds
}

// process leaves each command with its reply or its error.
func (p *pipe) process(ctx context.Context, cmds []*redis.Cmd) {
	if len(cmds) == 0 {
		return
	}
	pipeline := p.client.Pipeline()
	for _, cmd := range cmds {
		_ = pipeline.Process(ctx, cmd) // only queues it
	}
	// Where a hook fails the pipeline, go-redis leaves the commands with neither.
	if _, err := pipeline.Exec(ctx); err != nil {
		for _, cmd := range cmds {
			if cmd.Err() == nil && cmd.Val() == nil { // none of ours answers nil
				cmd.SetErr(err)
			}
		}
	}
}
