//go:build linux

// Command batch reads single keys from a real PostgreSQL through each cache in turn, to show
// what Options.MaxBatch saves.
//
//	go run ./batch [-keys trace.txt.gz] [crowd] [lone] [fleet] [refresh]
//
// The targets for XFetch with MaxBatch are:
//
//	crowd    20 times fewer queries and 5 times the reads of otter; no fewer reads than with a dataloader
//	lone     a time within 5% of that with Load
//	refresh  20 times fewer queries than with Load
//
// The fleet needs redis-server.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/xfetch/xfetch/internal/testrig/postgres"
)

var (
	poolSize = flag.Int("pool", 8, "connections to PostgreSQL, for each node")
	callers  = flag.Int("callers", 1000, "that read at once, in the crowd and in the fleet")
	maxBatch = flag.Int("batch", 100, "the most keys in a query")
	runTime  = flag.Duration("time", time.Second, "of each run")
	rounds   = flag.Int("rounds", 5, "runs of each contender, in turn, whose median is given")
	keyFile  = flag.String("keys", "", "a gzipped file with a key on each line, for the crowd to read in order; otherwise every key is cold")
)

var scenarios = []struct {
	name string
	run  func(url string) error
}{{"crowd", crowd}, {"lone", lone}, {"fleet", fleet}, {"refresh", refresh}}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	db, err := postgres.Start(createTable...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Stop()) }()
	for _, s := range scenarios {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), s.name) {
			fmt.Printf("\n%s\n", s.name)
			if err := s.run(db.URL); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	return nil
}
