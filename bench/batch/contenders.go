//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/vikstrous/dataloadgen"

	"github.com/xfetch/xfetch/xfetch"
)

const capacity = 100_000

type reader = func(ctx context.Context, id int64) (string, error)

// setting is what a scenario gives a cache.
type setting struct {
	*origin
	ttl    time.Duration
	remote xfetch.Remote // nil outside a fleet; the peers have no use for it
}

type contender struct {
	name string
	open func(setting) (_ reader, closeCache func(), _ error)
}

var (
	plainOtter = contender{"otter", func(s setting) (reader, func(), error) { return withOtter(s, s.one) }}

	xfetchLoad = contender{"xfetch, Load", func(s setting) (reader, func(), error) {
		return withXFetch(s, xfetch.Options[int64, string]{Load: s.one})
	}}
	// xfetchLoadAny tells what the cache adds to a lone miss from what the wider query does.
	xfetchLoadAny = contender{"xfetch, Load with ANY", func(s setting) (reader, func(), error) {
		return withXFetch(s, xfetch.Options[int64, string]{Load: s.oneByAny})
	}}
	xfetchBatch = contender{"xfetch, MaxBatch", func(s setting) (reader, func(), error) {
		return withXFetch(s, xfetch.Options[int64, string]{LoadMany: s.many, MaxBatch: *maxBatch})
	}}
)

// otterWithDataloader leaves the caching to otter, since the dataloader's own has no bound and no
// expiry. Its default wait is 16 ms.
func otterWithDataloader(wait time.Duration) contender {
	return contender{fmt.Sprint("otter, dataloadgen ", wait), func(s setting) (reader, func(), error) {
		loader := dataloadgen.NewMappedLoader(s.many, dataloadgen.WithBatchCapacity(*maxBatch), dataloadgen.WithWait(wait), dataloadgen.WithoutCache())
		return withOtter(s, loader.Load)
	}}
}

func withOtter(s setting, load otter.LoaderFunc[int64, string]) (reader, func(), error) {
	cache, err := otter.New(&otter.Options[int64, string]{MaximumSize: capacity, ExpiryCalculator: otter.ExpiryWriting[int64, string](s.ttl)})
	return func(ctx context.Context, id int64) (string, error) { return cache.Get(ctx, id, load) }, func() { cache.StopAllGoroutines() }, err
}

func withXFetch(s setting, opts xfetch.Options[int64, string]) (reader, func(), error) {
	opts.TTL, opts.MaxEntries, opts.Remote = s.ttl, capacity, s.remote
	cache, err := xfetch.New(opts)
	return cache.Get, func() { _ = cache.Shutdown(context.Background()) }, err
}
