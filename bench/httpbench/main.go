//go:build unix

// Httpbench compares xfetch with nginx, Varnish, Souin and a bare net/http
// handler, on loopback. It needs wrk, nginx and varnishd on PATH.
//
//	go build -o xfetch.bin ./cmd/xfetch
//	go -C bench/souin build -o "$PWD/caddy.bin" .
//	go -C bench run ./httpbench -xfetch "$PWD/xfetch.bin" -caddy "$PWD/caddy.bin" SCENARIO...
//
// The scenarios are:
//
//	hits              hits a second
//	caddy             the same inside Caddy
//	graphql           hits on a GraphQL query, beside those on a GET
//	caddy-encode      hits under Caddy's encode
//	caddy-misses      misses and passes a second, against Caddy with no cache
//	caddy-neighbours  answers beside a hung site, long polls and a flood, in Caddy and nginx
//	misses            misses and passes a second
//	expiry            latency and staleness while a hot URL expires
//	overload          answers during and after a burst that the origin cannot serve
//	memory            resident memory under slow clients (Linux only)
//	app               hit ratios in front of a running application: see -app
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

var (
	xfetchPath  = flag.String("xfetch", "xfetch", "the xfetch binary")
	caddyPath   = flag.String("caddy", "caddy", "a Caddy binary with xfetch, and for the caddy and graphql scenarios with Souin")
	burst       = flag.Duration("burst", 30*time.Second, "overload and caddy-neighbours: length of the burst")
	only        = flag.String("only", "", "overload and caddy-neighbours: run only the server of this name")
	appURL      = flag.String("app", "", "app: the application's URL")
	appPaths    = flag.String("paths", "", "app: a file with one request's path on each line")
	appSession  = flag.String("session", "", "app: the Cookie header of a user who is logged in")
	appUser     = flag.String("user", "", "app: text that only that user's pages hold")
	connections = flag.Int("connections", 64, "wrk's connections")
	threads     = flag.Int("threads", 1, "wrk's threads")
	rounds      = flag.Int("rounds", 5, "throughput: turns that each server takes with each kind of request")
	turn        = flag.Duration("turn", time.Second, "throughput: length of a turn, in whole seconds")
	watch       = flag.Duration("watch", 10*time.Second, "expiry: time on each server, in whole seconds")
	workDir     = flag.String("dir", "/dev/shm", "a folder on tmpfs, where Varnish may run programs: for its log, and nginx's cache")
	child       = flag.String("child", "", "serve as this Go server, on -listen (used by the benchmark itself)")
	listen      = flag.String("listen", "", "see -child")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *child != "" {
		log.Fatal(serveChild(*child, *listen))
	}
	if err := run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(scenarios []string) error {
	if len(scenarios) == 0 {
		return errors.New("name a scenario: hits, caddy, caddy-encode, caddy-misses, caddy-neighbours, graphql, misses, expiry, overload, memory or app")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	rig, err := newRig()
	if err != nil {
		return err
	}
	defer rig.close()
	for _, name := range scenarios {
		scenario, ok := map[string]func(context.Context) error{
			"hits": rig.hits, "caddy": rig.caddyHits, "graphql": rig.graphQLHits, "misses": rig.misses,
			"caddy-encode": rig.caddyEncode, "caddy-misses": rig.caddyMisses, "caddy-neighbours": rig.caddyNeighbours,
			"expiry": rig.expiry, "overload": rig.overload, "memory": rig.memory, "app": rig.app,
		}[name]
		if !ok {
			return fmt.Errorf("there is no scenario %q", name)
		}
		if err := scenario(ctx); err != nil {
			return err
		}
	}
	return nil
}
