package sim

import (
	"time"

	"github.com/xfetch/xfetch/clock"
)

// tierRoundTrip is what asking a store in the same data centre takes.
const tierRoundTrip = 500 * time.Microsecond

// tier is a store that the instances share, such as Redis. It never fails.
type tier struct {
	world  *world
	values map[key]sharedValue
	// locks lists, for each key that is loading, the loads of other instances that
	// wait for it. It is nil for a tier without a lock.
	locks map[key][]*load
}

type sharedValue struct {
	born, expiry clock.Instant
	delta        time.Duration
}

func newTier(w *world, locked bool) *tier {
	t := &tier{world: w, values: map[key]sharedValue{}}
	if locked {
		t.locks = map[key][]*load{}
	}
	return t
}

func (t *tier) begin(l *load) { t.world.time.AfterFunc(tierRoundTrip, func() { t.ask(l) }) }

// ask adopts a value newer than the instance's own, waits for the lock's
// holder, or else goes to the origin.
func (t *tier) ask(l *load) {
	now := t.world.time.now()
	if v := t.values[l.Key]; now < v.expiry && (l.Old == nil || v.born > l.Old.Born) {
		t.world.finish(l, outcome{Remote: true, Took: v.delta, Age: now.Sub(v.born), Expiry: v.expiry, OwnExpiry: true})
		return
	}
	if now.Sub(l.Began) >= loadTimeout {
		t.world.finish(l, outcome{Remote: true, Err: errTimeout})
		return
	}
	if t.locks != nil {
		if queue, held := t.locks[l.Key]; held {
			t.locks[l.Key] = append(queue, l)
			return
		}
		t.locks[l.Key] = nil
	}
	t.world.callOrigin(l, t.publish)
}

func (t *tier) publish(l *load, out outcome) {
	if a := t.world.finish(l, out); a.Loaded {
		t.world.tally.countLife(l.trigger.At, t.values[l.Key].expiry, a.Entry.Expiry)
		t.values[l.Key] = sharedValue{a.Entry.Born, a.Entry.Expiry, a.Entry.Delta()}
	}
	for _, waiter := range t.locks[l.Key] {
		t.begin(waiter)
	}
	delete(t.locks, l.Key)
}
