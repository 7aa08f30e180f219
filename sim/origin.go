package sim

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/xfetch/xfetch/clock"
)

var errOutage = errors.New("sim: the origin is down")

var errRateLimit = errors.New("sim: the origin's rate limit is used up")

// origin serves calls in order of arrival, on a pool of connections.
type origin struct {
	time             *timeline
	keys             *population
	sigma, slowdown  float64
	luck             luck
	pool             int // 0 if it serves all calls at once
	downFrom, downTo time.Duration

	rateLimit, taken int // calls in a minute: at most, and in this one
	minute           time.Duration
	calls, served    int     // under way, and of those the ones with a connection
	queue            []*call // may hold calls that were cancelled
}

// call is one call of the origin.
type call struct {
	began    time.Duration
	service  time.Duration // with a connection, on an origin that is not crowded
	answered func(error)
	timer    clock.Timer // set once it has a connection
	over     bool
}

func newOrigin(w *Workload, line *timeline, keys *population, seed uint64) origin {
	return origin{
		time: line, keys: keys, sigma: w.LoadSigma, slowdown: w.Slowdown, luck: newLuck(w.Keys, seed), pool: w.Pool,
		rateLimit: w.RateLimit, downFrom: w.at(w.Outage.From), downTo: w.at(w.Outage.To),
	}
}

// serviceTime is how long the load that r sets off takes, once it has a connection.
func (o *origin) serviceTime(r read) time.Duration {
	if r.LoadMicros > 0 {
		return time.Duration(r.LoadMicros) * time.Microsecond
	}
	return nanoseconds(float64(o.keys.median(r.Key)) * math.Exp(o.sigma*o.luck.next(r.Key)))
}

// SampleLoadTimes returns some of the times that the origin takes, in rising order. The
// workload must be that of a [Report] or a [Tuning].
func (w *Workload) SampleLoadTimes() []time.Duration { return sampleLoadTimes(w, newPopulation(w)) }

func sampleLoadTimes(w *Workload, keys *population) []time.Duration {
	const sampled = 10_000
	o, times := newOrigin(w, nil, keys, 0), make([]time.Duration, sampled)
	for i := range int64(sampled) {
		r := read{Key: key(i * int64(w.Keys) / sampled)}
		if w.Log != nil {
			r = w.Log.Requests[i*int64(len(w.Log.Requests))/sampled]
		}
		times[i] = o.serviceTime(r)
	}
	slices.Sort(times)
	return times
}

// begin starts c for the load that r sets off. Unless c is cancelled, answered follows.
func (o *origin) begin(c *call, r read, answered func(error)) {
	*c = call{began: o.time.Elapsed(), service: o.serviceTime(r), answered: answered}
	o.calls++
	if o.pool == 0 || o.served < o.pool {
		o.serve(c)
	} else {
		o.queue = append(o.queue, c)
	}
}

func (o *origin) serve(c *call) {
	o.served++
	if o.pool > 0 && o.calls > o.pool {
		c.service = nanoseconds(float64(c.service) * (1 + o.slowdown*math.Log2(float64(o.calls)/float64(o.pool))))
	}
	var err error
	if now := o.time.Elapsed(); now >= o.downFrom && now < o.downTo {
		err = errOutage
	} else if !o.takesCall(now) {
		err = errRateLimit
	}
	c.timer = o.time.AfterFunc(c.service, func() {
		o.end(c)
		c.answered(err)
	})
}

func (o *origin) takesCall(now time.Duration) bool {
	if minute := now.Truncate(time.Minute); minute != o.minute {
		o.minute, o.taken = minute, 0
	}
	o.taken++
	return o.rateLimit == 0 || o.taken <= o.rateLimit
}

// end frees what a call held. If it has not been answered, it never will be.
func (o *origin) end(c *call) {
	c.over = true
	o.calls--
	if c.timer != nil {
		c.timer.Stop()
		o.served--
	}
	for len(o.queue) > 0 && (o.queue[0].over || o.served < o.pool) {
		next := o.queue[0]
		o.queue[0], o.queue = nil, o.queue[1:]
		if !next.over {
			o.serve(next)
		}
	}
}
