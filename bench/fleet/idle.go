//go:build linux

package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/xfetch/xfetch/redistier"
	"github.com/xfetch/xfetch/xfetch"
)

func (b *bench) idle() error {
	const caches, length = 50, 10 * time.Second
	fmt.Printf("%d idle caches on one client (targets: 5 connections, 31 commands a second)\n", caches)
	connections := func() int {
		n, _ := strconv.Atoi(b.admin.InfoMap(context.Background(), "clients").Item("Clients", "connected_clients"))
		return n
	}
	others, client := connections(), redis.NewClient(&redis.Options{Addr: b.redis.Addr})
	defer client.Close()
	for i := range caches {
		tier, err := redistier.New(client, redistier.Options{Namespace: "idle" + strconv.Itoa(i)})
		if err != nil {
			return err
		}
		c, err := xfetch.New(options{TTL: time.Hour, Remote: tier})
		if err != nil {
			return err
		}
		defer c.Close()
	}
	time.Sleep(2 * time.Second)
	before := b.commands()
	time.Sleep(length)
	commands := b.commands() - before - 1
	fmt.Printf("  %d connections, %.1f commands a second\n", connections()-others, float64(commands)/length.Seconds())
	return nil
}
