package httpcache

import (
	"context"
	"io"

	"github.com/xfetch/xfetch/internal/recording"
)

// Record writes what the cache does to w until ctx ends, for xfetch sim and xfetch tune to
// replay. It holds no URL or response, but the names of routes: see [xfetch.Cache.Record].
func (c *Cache) Record(ctx context.Context, w io.Writer) error {
	return c.loads.Record(ctx, w, recording.Header{Start: c.now(), HTTP: true})
}
