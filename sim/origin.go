package sim

import (
	"errors"
	"math"
	"time"
)

// loadTimeout is the cache's default limit on one load.
const loadTimeout = 30 * time.Second

var (
	errOutage  = errors.New("sim: the origin is down")
	errTimeout = errors.New("sim: the load timed out")
)

// origin serves loads in order of arrival, on a pool of connections.
type origin struct {
	keys             *population
	sigma            float64
	luck             luck
	pool             int
	busyUntil        agenda // one for each connection that has been used
	downFrom, downTo time.Duration
}

func newOrigin(w *Workload, keys *population, seed uint64) origin {
	at := func(share float64) time.Duration { return w.Warmup + time.Duration(share*float64(w.Duration)) }
	return origin{
		keys: keys, sigma: w.LoadSigma, luck: newLuck(w.Keys, seed), pool: w.Pool,
		downFrom: at(w.Outage.From), downTo: at(w.Outage.To),
	}
}

// serviceTime is how long the load that r sets off takes, once it has a connection.
func (o *origin) serviceTime(r read) time.Duration {
	if r.LoadMicros > 0 {
		return time.Duration(r.LoadMicros) * time.Microsecond
	}
	return nanoseconds(float64(o.keys.median(r.Key)) * math.Exp(o.sigma*o.luck.next(r.Key)))
}

// serve returns when and how a load that arrives now will end. Later loads
// cannot overtake it, so that is known at once.
func (o *origin) serve(r read, now time.Duration) (end time.Duration, err error) {
	start := now
	full := o.pool > 0 && len(o.busyUntil) == o.pool
	if full {
		start = max(now, o.busyUntil[0].at)
	}
	end = start + o.serviceTime(r)
	switch {
	case end > now+loadTimeout:
		end, err = now+loadTimeout, errTimeout
	case start >= o.downFrom && start < o.downTo:
		err = errOutage
	}
	if full {
		o.busyUntil.replaceFirst(appointment{at: end})
	} else if o.pool > 0 {
		o.busyUntil.push(appointment{at: end})
	}
	return end, err
}
