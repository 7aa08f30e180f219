//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/redistier"
	"github.com/xfetch/xfetch/xfetch"
)

// timed runs tasks at a steady rate, each on a goroutine of its own, and returns how long each took.
func timed(d time.Duration, perSecond int, task func(n int)) []time.Duration {
	var tasks sync.WaitGroup
	took := make([]time.Duration, int(d.Seconds()*float64(perSecond)))
	pace(d, perSecond, func(n int) {
		tasks.Go(func() {
			start := time.Now()
			task(n)
			took[n] = time.Since(start)
		})
	})
	tasks.Wait()
	return took
}

func spread(took []time.Duration) string {
	return fmt.Sprintf("median %s, p99 %s", ms(quantile(took, 0.5)), ms(quantile(took, 0.99)))
}

func (b *bench) posts() error {
	const length = 3 * time.Second
	fmt.Println("POSTs through one httpcache node (targets at 2,000 a second: 15 Redis commands each, lookups not held up)")
	tier, err := redistier.New(b.admin, redistier.Options{Namespace: "posts"})
	if err != nil {
		return err
	}
	handler, err := httpcache.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		if r.Method == http.MethodPost {
			w.Header().Set("Location", r.URL.Path+"/new")
			w.WriteHeader(http.StatusCreated)
		}
	}), httpcache.Options{Remote: tier, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer handler.Close()
	requests := func(method, prefix string, perSecond int) []time.Duration {
		return timed(length, perSecond, func(n int) {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, fmt.Sprint(prefix, n), nil))
		})
	}
	fmt.Printf("  cold GETs alone: %s\n", spread(requests(http.MethodGet, "/alone/", 200)))
	for _, perSecond := range []int{100, 2000} {
		commands, spent := b.commands(), b.processorTime()
		took := requests(http.MethodPost, "/items/", perSecond)
		fmt.Printf("  %d POSTs a second, each with a Location: %.1f commands and %v of Redis's time each; %s\n", perSecond,
			float64(b.commands()-commands)/float64(len(took)), (b.processorTime()-spent)/time.Duration(len(took)), spread(took))
	}
	var posting sync.WaitGroup
	posting.Go(func() { requests(http.MethodPost, "/items/", 2000) })
	fmt.Printf("  cold GETs beside the 2,000: %s\n", spread(requests(http.MethodGet, "/beside/", 200)))
	posting.Wait()
	return nil
}

func (b *bench) unrelated() error {
	const keys, loadTime = 500, 5 * time.Second
	fmt.Printf("%d loads of %v with 3 tags each, while other tags are deleted 1,000 times a second (target: all are stored)\n", keys, loadTime)
	ctx := context.Background()
	n, err := b.startNodes(3, options{TTL: time.Hour}, always(0))
	defer n.stop()
	if err != nil {
		return err
	}
	var loaders sync.WaitGroup
	for _, key := range numberedKeys(keys) {
		loaders.Go(func() {
			_, _, _ = n.caches[0].Fetch(ctx, key, func(context.Context, string, *string) (xfetch.Result[string], error) {
				time.Sleep(loadTime)
				return xfetch.Result[string]{Tags: []string{"a" + key, "b" + key, "c" + key}}, nil
			})
		})
	}
	timed(loadTime+time.Second, 1000, func(i int) { _ = n.caches[1].DeleteTag(ctx, "other"+strconv.Itoa(i)) })
	loaders.Wait()
	_, err = n.caches[2].GetMany(ctx, numberedKeys(keys))
	fmt.Printf("  %d deletions heard; %d values in memory, %d in Redis\n",
		n.caches[0].Stats().Remote.Invalidations, n.caches[0].Len(), n.caches[2].Stats().Remote.Hits)
	return err
}

func (b *bench) slow() error {
	const keys = 4000
	fmt.Printf("%d slow keys at once on each of %d nodes (target: about %[1]d loads)\n", keys, instances)
	for _, loadTime := range []time.Duration{time.Second, 5 * time.Second} {
		n, err := b.startNodes(instances, options{TTL: time.Hour}, always(loadTime))
		var (
			readers sync.WaitGroup
			failed  atomic.Int64
		)
		start := time.Now()
		for _, key := range numberedKeys(keys) {
			for _, c := range n.caches {
				readers.Go(func() {
					if _, err := c.Get(context.Background(), key); err != nil {
						failed.Add(1)
					}
				})
			}
		}
		readers.Wait()
		fmt.Printf("  loads of %v: %d loads, %d without Redis, %d reads failed, all done in %s\n",
			loadTime, n.loads.Load(), n.sum(bypasses), failed.Load(), ms(time.Since(start)))
		if n.stop(); err != nil {
			return err
		}
	}
	return nil
}

// steady plays the simulator's scenario "fleet", with every time divided by b.speed.
func (b *bench) steady() error {
	const (
		nodeCount, keyCount, rate = 10, 500, 10_000
		ttl, loadTime, sigma      = 30 * time.Second, 100 * time.Millisecond, 0.5
		warmLives, lives          = 3, 6
	)
	life := ttl / time.Duration(b.speed)
	fmt.Printf("%d nodes, %d keys, Zipf 1, for %d lives of %v (targets: 300 times fewer waits, 8%% more loads)\n", nodeCount, keyCount, lives, life)
	keys, popularity := numberedKeys(keyCount), make([]float64, keyCount)
	total := 0.0
	for i := range popularity {
		total += 1 / float64(i+1)
		popularity[i] = total
	}
	pick := func(int, int) string {
		i, _ := slices.BinarySearch(popularity, rand.Float64()*total)
		return keys[i]
	}
	took := func() time.Duration {
		return time.Duration(float64(loadTime) / float64(b.speed) * math.Exp(sigma*rand.NormFloat64()))
	}

	// The two fleets run at once, each in a namespace of its own.
	var (
		playing       sync.WaitGroup
		waited, loads [2]float64
		errs          [2]error
	)
	var fleets [2]*nodes
	for i, opts := range []options{{TTL: life, Refresh: xfetch.Never}, {TTL: life}} {
		fleets[i], errs[i] = b.startNodes(nodeCount, opts, took)
		defer fleets[i].stop()
	}
	for i, n := range fleets {
		playing.Go(func() {
			n.readFor(warmLives*life, rate*b.speed/nodeCount, pick)
			waitsBefore, loadsBefore := n.sum(waits), n.loads.Load()
			if failed := n.readFor(lives*life, rate*b.speed/nodeCount, pick); failed > 0 {
				errs[i] = fmt.Errorf("%d reads failed", failed)
			}
			waited[i], loads[i] = float64(n.sum(waits)-waitsBefore), float64(n.loads.Load()-loadsBefore)
		})
	}
	playing.Wait()
	fmt.Printf("  coalescing alone: %.0f waits, %.0f loads; default: %.0f waits, %.0f loads; %.0f times fewer waits, %.1f%% more loads\n",
		waited[0], loads[0], waited[1], loads[1], waited[0]/max(waited[1], 1), 100*(loads[1]/loads[0]-1))
	return errors.Join(errs[:]...)
}
