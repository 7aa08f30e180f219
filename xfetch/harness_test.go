package xfetch_test

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

const (
	ttl = time.Minute
	// lastMoment is so close to expiry that any read there refreshes.
	lastMoment = ttl - time.Nanosecond
)

var errDown = errors.New("origin is down")

var long = flag.Bool("long", false, "run the tests of memory and of random operations for far longer")

type (
	textOptions = xfetch.Options[string, string]
	textResult  = xfetch.Result[string]
)

// inBubble runs a named test on synctest's fake time.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// open makes a quiet cache with the usual TTL, which the test's end closes.
func open[K comparable, V any](t testing.TB, opts xfetch.Options[K, V]) *xfetch.Cache[K, V] {
	t.Helper()
	if opts.TTL == 0 {
		opts.TTL = ttl
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	c, err := xfetch.New(opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

// elapse lets fake time pass, and everything that falls due in it happen.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// rig is a cache whose loads stand still until the test answers them, whatever
// their contexts say. That lets a test force any order of events.
type rig struct {
	*xfetch.Cache[string, string]
	t     *testing.T
	begun chan *heldLoad
	loads atomic.Int64
}

// heldLoad is one call of a loader.
type heldLoad struct {
	ctx    context.Context
	key    string
	old    *string
	answer chan func() (textResult, error)
}

func newRig(t *testing.T, opts textOptions) *rig {
	r := &rig{t: t, begun: make(chan *heldLoad, 4096)}
	opts.Load = func(ctx context.Context, key string) (string, error) {
		result, err := r.load(ctx, key, nil)
		return result.Value, err
	}
	r.Cache = open(t, opts)
	return r
}

func (r *rig) load(ctx context.Context, key string, old *string) (textResult, error) {
	l := &heldLoad{ctx: ctx, key: key, old: old, answer: make(chan func() (textResult, error))}
	r.loads.Add(1)
	r.begun <- l
	select {
	case answer := <-l.answer:
		return answer()
	case <-r.t.Context().Done():
		return textResult{}, errDown
	}
}

// next returns the oldest load that the test has not yet seen.
func (r *rig) next() *heldLoad {
	r.t.Helper()
	synctest.Wait()
	require.NotEmpty(r.t, r.begun, "a load should have begun")
	return <-r.begun
}

func (r *rig) requireNoLoad() {
	r.t.Helper()
	synctest.Wait()
	require.Empty(r.t, r.begun, "no load should have begun")
}

func (l *heldLoad) does(answer func() (textResult, error)) {
	l.answer <- answer
	synctest.Wait()
}

func (l *heldLoad) ends(r textResult, err error) {
	l.does(func() (textResult, error) { return r, err })
}
func (l *heldLoad) returns(value string) { l.ends(textResult{Value: value}, nil) }
func (l *heldLoad) fails(err error)      { l.ends(textResult{}, err) }

// call is a caller on a goroutine of its own.
type call struct {
	t     *testing.T
	done  atomic.Bool
	value string
	info  xfetch.Info
	err   error
}

// start returns once fn has returned or is blocked.
func (r *rig) start(fn func(*call)) *call {
	c := &call{t: r.t}
	go func() {
		fn(c)
		c.done.Store(true)
	}()
	synctest.Wait()
	return c
}

func (r *rig) getWith(ctx context.Context, key string) *call {
	return r.start(func(c *call) { c.value, c.err = r.Get(ctx, key) })
}

func (r *rig) get(key string) *call { return r.getWith(context.Background(), key) }

func (r *rig) fetch(key string) *call {
	return r.start(func(c *call) { c.value, c.info, c.err = r.Fetch(context.Background(), key, r.load) })
}

func (r *rig) reload(key string) *call {
	return r.start(func(c *call) { c.value, c.err = r.Reload(context.Background(), key) })
}

// fill loads a key that is missing.
func (r *rig) fill(key string, result textResult) {
	r.t.Helper()
	c := r.fetch(key)
	r.next().ends(result, nil)
	c.got(result.Value)
}

func (c *call) waits() *call {
	c.t.Helper()
	require.False(c.t, c.done.Load(), "the call should be waiting")
	return c
}

func (c *call) got(value string) *call {
	c.t.Helper()
	require.True(c.t, c.done.Load(), "the call should have returned")
	require.NoError(c.t, c.err)
	require.Equal(c.t, value, c.value)
	return c
}

func (c *call) failed(target error) *call {
	c.t.Helper()
	require.ErrorIs(c.t, c.error(), target)
	return c
}

func (c *call) error() error {
	c.t.Helper()
	require.True(c.t, c.done.Load(), "the call should have returned")
	require.Error(c.t, c.err)
	require.Empty(c.t, c.value)
	return c.err
}
