// Package limits compares concurrency limits on fake time, where the origin is a model and
// every contender sees the same reads. Command overload does so on a real PostgreSQL.
//
//	go test ./limits -v
package limits

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/bench/internal/failsafe"
	"github.com/xfetch/xfetch/internal/testrig/overload"
	"github.com/xfetch/xfetch/xfetch"
)

type key struct {
	flow *overload.Flow
	n    int64
}

func (k key) class() string { return k.flow.Origin + k.flow.Class }

type reader = func(context.Context, key) (int, error)

func load(ctx context.Context, k key) (int, error) { return 0, k.flow.Call(ctx) }

var contenders = []struct {
	name string
	open func(*testing.T) reader
}{
	{"no cache", func(*testing.T) reader { return load }},
	{"otter, one limiter", func(t *testing.T) reader { return withOtter(t, func(key) string { return "" }) }},
	{"otter, one for each class", func(t *testing.T) reader { return withOtter(t, key.class) }},
	{"xfetch", func(t *testing.T) reader { return withXFetch(t, nil) }},
	{"xfetch with Class", func(t *testing.T) reader { return withXFetch(t, key.class) }},
}

func withOtter(t *testing.T, limiterOf func(key) string) reader {
	cache, err := otter.New(&otter.Options[key, int]{MaximumSize: 100_000})
	require.NoError(t, err)
	t.Cleanup(func() { cache.StopAllGoroutines() })
	var mu sync.Mutex
	limited := map[string]reader{}
	return func(ctx context.Context, k key) (int, error) {
		mu.Lock()
		name := limiterOf(k)
		if limited[name] == nil {
			limited[name] = failsafe.Limit(load)
		}
		loader := otter.LoaderFunc[key, int](limited[name])
		mu.Unlock()
		return cache.Get(ctx, k, loader)
	}
}

func withXFetch(t *testing.T, class func(key) string) reader {
	cache, err := xfetch.New(xfetch.Options[key, int]{TTL: time.Hour, Load: load, Class: class, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cache.Close()) })
	return cache.Get
}

func TestTheShareOfReadsThatIsAnswered(t *testing.T) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, c := range overload.Cases {
		fmt.Fprintf(table, "%s\n", c.Name)
		for _, contender := range contenders {
			synctest.Test(t, func(t *testing.T) {
				flows, read := c.Flows(), contender.open(t)
				overload.Send(flows, func(ctx context.Context, f *overload.Flow, n int64) error {
					_, err := read(ctx, key{f, n})
					return err
				})
				fmt.Fprintf(table, "  %s", contender.name)
				for _, f := range flows {
					fmt.Fprintf(table, "\t%s %s %.1f%%", f.Origin, f.Class, 100*f.Answered())
				}
				fmt.Fprintln(table)
				if contender.name == "xfetch with Class" {
					overload.AssertAnswered(t, flows)
				}
			})
		}
	}
	require.NoError(t, table.Flush())
}
