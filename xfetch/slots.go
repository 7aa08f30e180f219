package xfetch

import (
	"cmp"

	"github.com/xfetch/xfetch/internal/core"
)

// slots limits the jobs that run at once.
type slots struct {
	taken        chan struct{}
	limitsMisses bool
}

func newSlots(limit int) slots {
	return slots{taken: make(chan struct{}, cmp.Or(limit, core.DefaultMaxRefreshes)), limitsMisses: limit > 0}
}

func (s slots) tryTake() bool {
	select {
	case s.taken <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) give() { <-s.taken }

// queueForSlot waits until the job may run, and reports false if it ends first.
func (j *job[K, V]) queueForSlot() bool {
	c := j.cache
	if !c.slots.tryTake() {
		lent := c.nesting.enqueue(j)
		defer c.nesting.dequeue(j)
		select {
		case c.slots.taken <- struct{}{}:
		case <-lent:
			return j.Err() == nil
		case <-j.Done():
			return false
		}
	}
	return j.keepSlot()
}

// keepSlot makes a slot that was just taken the job's, or gives it back if the job has ended.
func (j *job[K, V]) keepSlot() bool {
	if !j.cache.running.grantSlot(j) {
		j.cache.slots.give()
		return false
	}
	return true
}
