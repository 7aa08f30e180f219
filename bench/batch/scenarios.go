//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/xfetch/xfetch/bench/internal/trace"
	"github.com/xfetch/xfetch/internal/testrig/redistest"
	"github.com/xfetch/xfetch/redistier"
	"github.com/xfetch/xfetch/xfetch"
)

var dataloaders = []contender{otterWithDataloader(16 * time.Millisecond), otterWithDataloader(time.Millisecond)}

func crowd(url string) error {
	key, err := keysOf(*keyFile)
	if err != nil {
		return err
	}
	node, err := connect(url)
	if err != nil {
		return err
	}
	defer node.pool.Close()
	return traffic{nodes: []*origin{node}, callers: *callers, key: key}.compare(plainOtter, dataloaders[0], dataloaders[1], xfetchLoad, xfetchBatch)
}

// keysOf gives each key of a trace a row of its own.
func keysOf(path string) (func(int64) (int64, bool), error) {
	lines, err := trace.Keys(path)
	if len(lines) == 0 {
		return coldKey, err
	}
	ids, rowOf := make([]int64, len(lines)), map[string]int64{}
	for i, line := range lines {
		if _, seen := rowOf[line]; !seen {
			rowOf[line], _ = coldKey(int64(len(rowOf)))
		}
		ids[i] = rowOf[line]
	}
	return func(n int64) (int64, bool) { return ids[n%int64(len(ids))], n < int64(len(ids)) }, err
}

func lone(url string) error {
	node, err := connect(url)
	if err != nil {
		return err
	}
	defer node.pool.Close()
	return traffic{nodes: []*origin{node}, callers: 1, key: coldKey}.compare(plainOtter, dataloaders[1], xfetchLoad, xfetchLoadAny, xfetchBatch)
}

// fleet has three nodes in this process, each with its own pool and client of Redis.
func fleet(url string) error {
	const nodes = 3
	dir, err := os.MkdirTemp("", "bench-redis")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := redistest.Launch(dir, nil)
	if err != nil {
		return err
	}
	defer server.Kill()

	t := traffic{callers: max(1, *callers/nodes), key: coldKey}
	var clients []*redis.Client
	for range nodes {
		node, err := connect(url)
		if err != nil {
			return err
		}
		defer node.pool.Close()
		client := redis.NewClient(&redis.Options{Addr: server.Addr})
		defer client.Close()
		t.nodes, clients = append(t.nodes, node), append(clients, client)
	}
	t.remotes = func() (remotes []xfetch.Remote, _ error) {
		for _, client := range clients {
			tier, err := redistier.New(client, redistier.Options{Namespace: "users"})
			if err != nil {
				return nil, err
			}
			remotes = append(remotes, tier)
		}
		return remotes, clients[0].FlushAll(context.Background()).Err()
	}
	return t.compare(plainOtter, dataloaders[1], xfetchLoad, xfetchBatch)
}

// refresh reads each key by itself, 20 times a life. The keys' lives begin at times that are
// spread evenly, so that no two fall due together by luck. It counts, and so runs both at once.
func refresh(url string) error {
	contenders := []contender{xfetchLoad, xfetchBatch}
	lines := make([]string, len(contenders))
	var group errgroup.Group
	for i, c := range contenders {
		group.Go(func() (err error) {
			lines[i], err = countRefreshes(url, c)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("%-26s %14s %9s\n", "", "keys loaded", "queries")
	for _, line := range lines {
		fmt.Println(line)
	}
	return nil
}

func countRefreshes(url string, c contender) (line string, err error) {
	const keys, ttl, lives, readsALife = 2000, 4 * time.Second, 3, 20
	node, err := connect(url)
	if err != nil {
		return "", err
	}
	defer node.pool.Close()
	read, closeCache, err := c.open(setting{origin: node, ttl: ttl})
	if err != nil {
		return "", err
	}
	defer closeCache()

	began := time.Now()
	var group errgroup.Group
	for id := range int64(keys) {
		group.Go(func() (err error) {
			time.Sleep(time.Duration(id) * ttl / keys)
			for ; err == nil && time.Since(began) < (1+lives)*ttl; time.Sleep(ttl / readsALife) {
				err = readRight(context.Background(), read, id)
			}
			return err
		})
	}
	time.Sleep(ttl)
	node.queries.Store(0) // those were the first loads
	node.rows.Store(0)
	err = group.Wait()
	return fmt.Sprintf("%-26s %14d %9d", c.name, node.rows.Load(), node.queries.Load()), err
}
