//go:build linux

package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	"github.com/xfetch/xfetch/bench/internal/failsafe"
	"github.com/xfetch/xfetch/xfetch"
)

const (
	ttl      = time.Hour
	capacity = 100_000
)

// reader is both a query and a cache in front of it.
type reader = func(ctx context.Context, key string) (string, error)

type contender struct {
	name string
	wrap func(query reader) (_ reader, closeCache func(), _ error)
}

// The peers pass each caller's context to the query, as their documentation does.
// That is their best: a query that outlived its caller would only add to the backlog.
var contenders = []contender{
	{"none", func(query reader) (reader, func(), error) { return query, func() {}, nil }},
	{"singleflight", withSingleflight},
	{"otter", withOtter},
	{"otter-failsafe", func(query reader) (reader, func(), error) { return withOtter(failsafe.Limit(query)) }},
	{"xfetch", func(query reader) (reader, func(), error) { return withXFetch(query, 0) }},
	{"xfetch-no-context", func(query reader) (reader, func(), error) {
		return withXFetch(func(_ context.Context, key string) (string, error) { return query(context.Background(), key) }, 0)
	}},
	{"xfetch-ceiling", func(query reader) (reader, func(), error) { return withXFetch(query, *poolSize) }},
}

func withSingleflight(query reader) (reader, func(), error) {
	var group singleflight.Group
	return func(ctx context.Context, key string) (string, error) {
		select {
		case result := <-group.DoChan(key, func() (any, error) { return query(ctx, key) }):
			return result.Val.(string), result.Err
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}, func() {}, nil
}

func withOtter(query reader) (reader, func(), error) {
	cache, err := otter.New(&otter.Options[string, string]{MaximumSize: capacity, ExpiryCalculator: otter.ExpiryWriting[string, string](ttl)})
	return func(ctx context.Context, key string) (string, error) {
		return cache.Get(ctx, key, otter.LoaderFunc[string, string](query))
	}, func() { cache.StopAllGoroutines() }, err
}

func withXFetch(query reader, ceiling int) (reader, func(), error) {
	cache, err := xfetch.New(xfetch.Options[string, string]{
		TTL: ttl, MaxEntries: capacity, Load: query, MaxConcurrentLoads: ceiling, Logger: slog.New(slog.DiscardHandler),
	})
	return cache.Get, func() { _ = cache.Close() }, err
}
