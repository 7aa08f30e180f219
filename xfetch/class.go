package xfetch

import (
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/sched"
)

// eachClass calls do once for each class, with the items whose keys are in it.
func eachClass[K comparable, V, T any](c *Cache[K, V], items []T, keyOf func(T) K, do func(sched.Target, []T)) {
	if c.opts.Class == nil {
		if len(items) > 0 {
			do(sched.Target{}, items)
		}
		return
	}
	var targets []sched.Target
	byTarget := map[sched.Target][]T{}
	for _, item := range items {
		target := c.engine.TargetOf(keyOf(item))
		if byTarget[target] == nil {
			targets = append(targets, target)
		}
		byTarget[target] = append(byTarget[target], item)
	}
	for _, target := range targets {
		do(target, byTarget[target])
	}
}

// eachLoad calls do with each group of items that one call of GetMany's loader may take.
func eachLoad[K comparable, V, T any](c *Cache[K, V], items []T, keyOf func(T) K, do func(sched.Target, []T)) {
	if c.opts.LoadMany != nil {
		eachClass(c, items, keyOf, do)
		return
	}
	for i, item := range items {
		do(c.engine.TargetOf(keyOf(item)), items[i:i+1])
	}
}

func keyOfEntry[K comparable, V any](e *entry.Entry[K, V]) K  { return e.Key }
func keyOfFlight[K comparable, V any](f *core.Flight[K, V]) K { return f.Key }
