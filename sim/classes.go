package sim

import (
	"strconv"
	"time"

	"github.com/xfetch/xfetch/internal/sched"
)

// ClassResult is what became of the reads of one of [Workload.Classes].
type ClassResult struct {
	Name     string // "noisy" for the class of the burst, and otherwise "class 1" and so on
	Reads    []int  // that arrived in each step of [Series]
	Answered []int  // those of them that got a value, in time
}

// classes deals a workload's keys out in turn. The first class also has all of the burst's.
type classes struct {
	names  []string // nil if there is one class
	keys   key
	hidden bool
}

func newClasses(w *Workload) classes {
	c := classes{keys: key(w.Keys), hidden: w.HideClasses}
	if w.Classes < 2 {
		return c
	}
	for i := range w.Classes {
		c.names = append(c.names, "class "+strconv.Itoa(i+1))
	}
	if w.Burst.To > w.Burst.From {
		c.names[0] = "noisy"
	}
	return c
}

func (c *classes) of(k key) int {
	if k >= c.keys {
		return 0
	}
	return int(k) % len(c.names)
}

// target is what the scheduler is told of a key's loads.
func (c *classes) target(k key) sched.Target {
	if c.names == nil || c.hidden {
		return sched.Target{}
	}
	return sched.Target{Class: c.names[c.of(k)]}
}

func (c *classes) newResults(steps time.Duration) (results []ClassResult) {
	for _, name := range c.names {
		results = append(results, ClassResult{name, make([]int, steps), make([]int, steps)})
	}
	return results
}
