//go:build linux

// Command overload asks a real PostgreSQL for more than it can answer, through each
// cache in turn, and counts the reads that are answered in time.
//
//	go run ./overload [-burst 30s] [-keys trace.txt.gz] [NAME...]
//
// The targets for XFetch are 90% of the origin's capacity, or 75% if the loader
// ignores its context, and every read from 2 s after the burst.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/xfetch/xfetch/bench/internal/trace"
	"github.com/xfetch/xfetch/internal/testrig/postgres"
)

var (
	poolSize  = flag.Int("pool", 8, "connections to PostgreSQL")
	queryTime = flag.Duration("query", 40*time.Millisecond, "how long a query takes")
	patience  = flag.Duration("deadline", 800*time.Millisecond, "how long a caller waits")
	excess    = flag.Float64("times", 4.5, "reads during the burst, as a multiple of the origin's capacity")
	burst     = flag.Duration("burst", 30*time.Second, "how long the burst lasts")
	keyFile   = flag.String("keys", "", "a gzipped file with a key on each line, to read in order; otherwise every key is new")
)

const (
	calm     = 0.5 // reads outside the burst, as a share of the origin's capacity
	recovery = 2 * time.Second
	watch    = 3 * time.Second
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	keys, err := trace.Keys(*keyFile)
	if err != nil {
		return err
	}
	db, err := postgres.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Stop()) }()

	fmt.Printf("%-18s %14s %15s %12s %14s\n", "", "reads answered", "capacity useful", "most at once", "answered after")
	for _, c := range contenders {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), c.name) {
			if err := measure(c, db.URL, keys); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return nil
}

// origin is a pool, and the calls that hold or wait for its connections.
type origin struct {
	pool *pgxpool.Pool

	mu               sync.Mutex
	calls, now, peak int
}

// query gives each call a value of its own, so that the calls whose results reached a caller can be counted.
func (o *origin) query(ctx context.Context, _ string) (value string, err error) {
	o.mu.Lock()
	o.calls, o.now, o.peak = o.calls+1, o.now+1, max(o.peak, o.now+1)
	call := strconv.Itoa(o.calls)
	o.mu.Unlock()
	err = o.pool.QueryRow(ctx, "select $1::text from pg_sleep($2)", call, queryTime.Seconds()).Scan(&value)
	o.mu.Lock()
	o.now--
	o.mu.Unlock()
	return value, err
}

// capacity measures the queries a second that the pool gives to as many patient callers.
func (o *origin) capacity() (float64, error) {
	const each = 25
	errs := make([]error, *poolSize)
	var began time.Time
	for range 2 { // the first round opens the connections
		began = time.Now()
		var callers sync.WaitGroup
		for i := range errs {
			callers.Go(func() {
				for n := 0; n < each && errs[i] == nil; n++ {
					_, errs[i] = o.query(context.Background(), "")
				}
			})
		}
		callers.Wait()
	}
	return float64(each**poolSize) / time.Since(began).Seconds(), errors.Join(errs...)
}

// crowd sends reads at a steady rate, however many are still waiting.
type crowd struct {
	read    reader
	keys    []string
	sent    int
	callers sync.WaitGroup
	seen    sync.Map // values that have reached a caller
}

type phase struct {
	reads            int
	answered, useful atomic.Int64 // useful: with a value that no caller had yet
}

func (p *phase) percentAnswered() float64 { return 100 * float64(p.answered.Load()) / float64(p.reads) }

func (c *crowd) play(perSecond float64, d time.Duration) *phase {
	p, began := &phase{reads: int(perSecond * d.Seconds())}, time.Now()
	for i := range p.reads {
		time.Sleep(time.Until(began.Add(d * time.Duration(i) / time.Duration(p.reads))))
		key := strconv.Itoa(c.sent)
		if len(c.keys) > 0 {
			key = c.keys[c.sent%len(c.keys)]
		}
		c.sent++
		c.callers.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), *patience)
			defer cancel()
			if value, err := c.read(ctx, key); err == nil && ctx.Err() == nil {
				p.answered.Add(1)
				if _, seen := c.seen.LoadOrStore(value, true); !seen {
					p.useful.Add(1)
				}
			}
		})
	}
	return p
}

func measure(c contender, url string, keys []string) error {
	pool, err := pgxpool.New(context.Background(), fmt.Sprintf("%s&pool_max_conns=%d", url, *poolSize))
	if err != nil {
		return err
	}
	defer pool.Close()
	o := &origin{pool: pool}
	capacity, err := o.capacity()
	if err != nil {
		return err
	}
	read, closeCache, err := c.wrap(o.query)
	if err != nil {
		return err
	}
	defer closeCache()

	callers := &crowd{read: read, keys: keys}
	callers.play(calm*capacity, time.Second)
	during := callers.play(*excess*capacity, *burst)
	callers.play(calm*capacity, recovery)
	after := callers.play(calm*capacity, watch)
	callers.callers.Wait()

	o.mu.Lock()
	defer o.mu.Unlock()
	useful := 100 * float64(during.useful.Load()) / (capacity * burst.Seconds())
	fmt.Printf("%-18s %13.1f%% %14.1f%% %12d %13.1f%%\n", c.name, during.percentAnswered(), useful, o.peak, after.percentAnswered())
	return nil
}
