//go:build linux

// Command fleet measures the Redis tier on a real Redis, which it starts and stops itself.
// These have an instance in each process, and a real PostgreSQL:
//
//	go run ./fleet [-rounds 21] [burst] [unprotected] [forty] [hot] [outage] [delete]
//
// These have their nodes in one process:
//
//	go run ./fleet [-keys 100000] [-speed 1] [gap] [empty] [posts] [unrelated] [slow] [steady] [idle]
//
// Without names it runs them all. It prints each figure beside its target.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/xfetch/xfetch/internal/testrig/postgres"
	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

// bench is what the scenarios share.
type bench struct {
	rounds, keys, speed int

	dir      string
	fleets   int // of nodes, so far
	redis    *redistest.Server
	admin    *redis.Client
	postgres *postgres.Server // nil until a scenario needs it
}

type scenario struct {
	name string
	run  func(*bench) error
}

var scenarios = []scenario{
	{"burst", (*bench).burst}, {"unprotected", (*bench).unprotected}, {"forty", (*bench).forty},
	{"hot", (*bench).hot}, {"outage", (*bench).outage}, {"delete", (*bench).delete},
	{"gap", (*bench).gap}, {"empty", (*bench).empty}, {"posts", (*bench).posts},
	{"unrelated", (*bench).unrelated}, {"slow", (*bench).slow}, {"steady", (*bench).steady}, {"idle", (*bench).idle},
}

func main() {
	log.SetFlags(0)
	rounds := flag.Int("rounds", 21, "cold keys for each strategy")
	keys := flag.Int("keys", 100_000, "on each node, in gap")
	speed := flag.Int("speed", 1, "divides the times and multiplies the rate, in steady")
	instance := flag.Bool("instance", false, "be one instance, which takes orders on standard input")
	flag.Parse()
	b := &bench{rounds: max(*rounds, 1), keys: max(*keys, 2000), speed: max(*speed, 1)}
	run := func() error { return b.runScenarios(flag.Args()) }
	if *instance {
		run = serve
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) runScenarios(names []string) (err error) {
	for _, name := range names {
		if !slices.ContainsFunc(scenarios, func(s scenario) bool { return s.name == name }) {
			return fmt.Errorf("there is no scenario %q", name)
		}
	}
	if b.dir, err = os.MkdirTemp("", "fleet"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.redis, err = redistest.Launch(b.dir, nil); err != nil {
		return err
	}
	defer b.redis.Kill()
	b.admin = redis.NewClient(&redis.Options{Addr: b.redis.Addr})
	defer b.admin.Close()
	defer func() {
		if b.postgres != nil {
			err = errors.Join(err, b.postgres.Stop())
		}
	}()

	for _, s := range scenarios {
		if len(names) == 0 || slices.Contains(names, s.name) {
			if err := errors.Join(b.admin.FlushAll(context.Background()).Err(), s.run(b)); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	return nil
}
