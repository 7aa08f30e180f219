package xfetch

import (
	"context"
	"io"

	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/recording"
)

// ErrRecording is the error of [Cache.Record] while another call of it is under way.
var ErrRecording = core.ErrRecording

// Record writes the cache's options, reads, load times and invalidations to w, until ctx
// ends. The commands xfetch sim and xfetch tune replay the result. It returns nil at the
// end of ctx, and otherwise w's error, [ErrRecording] or [ErrClosed].
//
// A recording holds no key or value, but only hashes under a secret that is thrown away,
// and the names of classes. A busy cache records a sample, of at most 100 MB in ten
// minutes. No read waits for w: if that falls far behind, events are lost, and both the
// recording and the log say so.
//
// To record a fleet, call Record on each node within the same minute.
func (c *Cache[K, V]) Record(ctx context.Context, w io.Writer) error {
	return c.engine.Record(ctx, w, recording.Header{Start: c.opts.Clock.Now()})
}
