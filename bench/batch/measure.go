//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/xfetch/xfetch/xfetch"
)

// traffic has callers who each read one key after another. Every node reads all the keys.
type traffic struct {
	nodes   []*origin
	callers int // of each node
	key     func(n int64) (_ int64, ok bool)
	remotes func() ([]xfetch.Remote, error) // empty ones, for each node; nil outside a fleet
}

type result struct {
	readsASecond       float64
	queries, rows      float64 // for each 1,000 reads
	median, slowest1Pc time.Duration
}

// compare prints the median run of each contender, by its rate of reads.
func (t traffic) compare(contenders ...contender) error {
	results := make([][]result, len(contenders))
	for range *rounds {
		for i, c := range contenders {
			r, err := t.measure(c)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			results[i] = append(results[i], r)
		}
	}
	fmt.Printf("%-26s %9s %19s %14s %11s %10s %10s\n", "", "reads/s", "least, most", "queries/1,000", "rows/1,000", "median", "p99")
	for i, runs := range results {
		slices.SortFunc(runs, func(a, b result) int { return cmp.Compare(a.readsASecond, b.readsASecond) })
		r := runs[len(runs)/2]
		fmt.Printf("%-26s %9.0f %9.0f %9.0f %14.1f %11.0f %10v %10v\n", contenders[i].name, r.readsASecond, runs[0].readsASecond,
			runs[len(runs)-1].readsASecond, r.queries, r.rows, r.median.Round(100*time.Nanosecond), r.slowest1Pc.Round(time.Microsecond))
	}
	return nil
}

func (t traffic) measure(c contender) (r result, err error) {
	remotes := make([]xfetch.Remote, len(t.nodes))
	if t.remotes != nil {
		if remotes, err = t.remotes(); err != nil {
			return r, err
		}
	}
	readers := make([]reader, len(t.nodes))
	for i, node := range t.nodes {
		read, closeCache, err := c.open(setting{node, time.Hour, remotes[i]})
		if err != nil {
			return r, err
		}
		defer closeCache()
		readers[i] = read
	}
	runtime.GC()

	// A context that can end, as a request's can.
	ctx, cancel := context.WithTimeout(context.Background(), *runTime+time.Minute)
	defer cancel()
	var group errgroup.Group
	times, next, began := make([][]time.Duration, len(readers)*t.callers), make([]atomic.Int64, len(readers)), time.Now()
	for i := range times {
		group.Go(func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			for node, now := i%len(readers), time.Now(); now.Sub(began) < *runTime; {
				id, ok := t.key(next[node].Add(1) - 1)
				if !ok {
					break
				}
				if err := readRight(ctx, readers[node], id); err != nil {
					return err
				}
				asked := now
				now = time.Now()
				times[i] = append(times[i], now.Sub(asked))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return r, err
	}
	took, all := time.Since(began), slices.Concat(times...)
	slices.Sort(all)
	reads := float64(len(all))
	r = result{readsASecond: reads / took.Seconds(), median: all[len(all)/2], slowest1Pc: all[len(all)*99/100]}
	for _, node := range t.nodes {
		r.queries += float64(node.queries.Swap(0)) * 1000 / reads
		r.rows += float64(node.rows.Swap(0)) * 1000 / reads
	}
	return r, nil
}

func readRight(ctx context.Context, read reader, id int64) error {
	name, err := read(ctx, id)
	if err != nil {
		return err
	}
	if got, _ := strconv.ParseInt(strings.TrimPrefix(name, "user "), 10, 64); got != id || name == "" {
		return fmt.Errorf("user %d was given %q", id, name)
	}
	return nil
}
