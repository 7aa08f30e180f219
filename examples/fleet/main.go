// Fleet runs four nodes that share one cache through Redis, sends them a burst of
// requests, changes a price, and exits. Without -redis it uses an in-memory stand-in.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/xfetch/xfetch/redistier"
	"github.com/xfetch/xfetch/xfetch"
)

func main() {
	addr := flag.String("redis", "", "host:port of a Redis or Valkey server")
	flag.Parse()
	if err := run(*addr); err != nil {
		log.Fatal(err)
	}
}

// database is the slow origin.
type database struct{ cents, queries atomic.Int64 }

func (db *database) price(context.Context, string) (int64, error) {
	db.queries.Add(1)
	time.Sleep(200 * time.Millisecond)
	return db.cents.Load(), nil
}

// newNode is what each process of a fleet does at start-up.
func newNode(client redis.UniversalClient, db *database) (*xfetch.Cache[string, int64], error) {
	tier, err := redistier.New(client, redistier.Options{Namespace: "example-prices"})
	if err != nil {
		return nil, err
	}
	return xfetch.New(xfetch.Options[string, int64]{TTL: 5 * time.Second, Load: db.price, Remote: tier})
}

func run(addr string) error {
	if addr == "" {
		standIn, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer standIn.Close()
		addr = standIn.Addr()
	}
	ctx, db := context.Background(), &database{}
	db.cents.Store(999)
	var nodes []*xfetch.Cache[string, int64]
	for range 4 {
		client := redis.NewClient(&redis.Options{Addr: addr})
		defer client.Close()
		node, err := newNode(client, db)
		if err != nil {
			return err
		}
		defer node.Close()
		nodes = append(nodes, node)
	}

	burst := func() error {
		var requests errgroup.Group
		prices := make([]int64, 500)
		for i := range prices {
			requests.Go(func() (err error) {
				prices[i], err = nodes[i%len(nodes)].Get(ctx, "teapot")
				return err
			})
		}
		err := requests.Wait()
		fmt.Printf("%d requests on %d nodes: prices %v, queries %d\n", len(prices), len(nodes), prices[:len(nodes)], db.queries.Swap(0))
		return err
	}
	if err := burst(); err != nil {
		return err
	}
	db.cents.Store(799)
	if err := nodes[0].Delete(ctx, "teapot"); err != nil {
		return err
	}
	fmt.Println("the price changes, and one node deletes the key")
	time.Sleep(20 * time.Millisecond) // the others hear of it a moment after Delete returns
	return burst()
}
