package core

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/sched"
)

// retryBudgets has a budget for each class that has failed lately, so that one which is down
// holds back no other's retries. Each origin has one too, for when all its classes are
// down, since thousands of budgets would together allow thousands of retries.
type retryBudgets struct {
	table atomic.Pointer[budgetTable] // nil until a load fails
}

// budgetTable is set-associative, so that it is bounded and a healthy load takes no lock.
type budgetTable [128][4]atomic.Pointer[retryBudget]

func budgetNames(target *sched.Target) (class, origin uint64) {
	origin = maphash.String(failureSeed, target.Origin)
	return maphash.String(failureSeed, target.Class) + 2*origin, origin
}

// of returns the budgets of a load that has failed.
func (bs *retryBudgets) of(target *sched.Target, now clock.Instant) (class, origin *retryBudget) {
	if bs.table.Load() == nil {
		bs.table.CompareAndSwap(nil, new(budgetTable))
	}
	className, originName := budgetNames(target)
	return bs.table.Load().place(className, now), bs.table.Load().place(originName, now)
}

// noteAnswer is told whether the key had been failing.
func (bs *retryBudgets) noteAnswer(target *sched.Target, recovered bool, now clock.Instant) {
	table := bs.table.Load()
	if table == nil {
		return
	}
	class, origin := budgetNames(target)
	for _, name := range [...]uint64{class, origin} {
		if b := table.find(name); b != nil {
			b.noteAnswer(recovered, now)
		}
	}
}

func (t *budgetTable) find(name uint64) *retryBudget {
	set := &t[name%uint64(len(t))]
	for i := range set {
		if b := set[i].Load(); b != nil && b.name == name {
			return b
		}
	}
	return nil
}

// place gives a new budget the place of the one with the fewest failures. So classes that
// a client makes up, and that fail once each, displace each other and not one that is down.
func (t *budgetTable) place(name uint64, now clock.Instant) *retryBudget {
	b := t.find(name)
	if b == nil {
		set := &t[name%uint64(len(t))]
		least := &set[0]
		for i := range set {
			if set[i].Load().recentFailures(now) < least.Load().recentFailures(now) {
				least = &set[i]
			}
		}
		b = &retryBudget{name: name}
		least.Store(b)
	}
	b.failedAt.Store(int64(now))
	return b
}

func (b *retryBudget) recentFailures(now clock.Instant) int32 {
	if b == nil || now.Sub(clock.Instant(b.failedAt.Load())) > time.Minute {
		return -1
	}
	return b.failuresInARow.Load()
}

// noTarget is that of every load of a driver that has no scheduler.
var noTarget sched.Target

func (f *Flight[K, V]) target() *sched.Target {
	if t := f.Ticket.Load(); t != nil {
		return &t.Target
	}
	return &noTarget
}

// count takes note of a key's latest failure. Only a class's first few count towards an
// outage of its origin, which therefore takes many classes.
func (f *failure) count() {
	f.origin.noteFailure(f, f.class.failuresInARow.Load() < freeFailures)
	f.class.noteFailure(f, true)
}

// mayRetry reports whether a key whose own pause is over may be retried. Once a budget has
// lost its place, no answer ends its outage, so the key goes by the one that has it now.
func (bs *retryBudgets) mayRetry(f *failure, ttl time.Duration, now clock.Instant) bool {
	table := bs.table.Load()
	if origin := table.find(f.origin.name); origin != nil && origin.down() && !origin.allow(f, ttl, now) {
		return false
	}
	class := table.find(f.class.name)
	return class == nil || class.allow(f, ttl, now)
}
