package xfetch

import (
	"context"

	"github.com/xfetch/xfetch/internal/core"
)

// Loader is the loader of [Cache.Fetch].
type Loader[K comparable, V any] = func(ctx context.Context, key K, old *V) (Result[V], error)

// Cause is why a call sets off a load.
type Cause uint8

const (
	// CauseMiss is a call that has no value to return, and waits for the load.
	CauseMiss Cause = iota
	// CauseRefresh is a call that has a value, and returns without waiting.
	CauseRefresh
	// CauseAlone is a call that has waited for a result private to another. It
	// waits for a load of its own, which nobody joins and which is not stored.
	CauseAlone
	// CauseReload is a call of [Cache.ReloadWith], which waits for the load.
	CauseReload
)

// FetchWith is Fetch for a loader that needs something of the call, such as a
// copy of a request, which is too dear to make on every hit. choose runs on the
// caller's goroutine, before FetchWith returns, and only if the call may set off
// a load. It must be quick, and must return a loader, though that may never run.
func (c *Cache[K, V]) FetchWith(ctx context.Context, key K, choose func(Cause) Loader[K, V]) (V, Info, error) {
	if e := c.core.Hit(key); e != nil {
		return c.describeHit(e)
	}
	now := c.watch.Now()
	a := c.core.Read(key, now)
	if a.Refresh {
		c.refresh(ctx, resultLoader[K, V](choose(CauseRefresh)), now, a.Entry)
	}
	return c.resolveChosen(ctx, a, choose)
}

// ReloadWith is [Cache.Reload] with a loader chosen as for [Cache.FetchWith].
func (c *Cache[K, V]) ReloadWith(ctx context.Context, key K, choose func(Cause) Loader[K, V]) (V, Info, error) {
	if parent := c.callingJob(ctx); parent != nil && parent.loads(key) {
		return c.describe(core.Answer[K, V]{Err: errCycle})
	}
	return c.resolveChosen(ctx, c.core.BeginReload(key, c.watch.Now()), choose)
}

func (c *Cache[K, V]) resolveChosen(ctx context.Context, a core.Answer[K, V], choose func(Cause) Loader[K, V]) (V, Info, error) {
	return c.describe(c.resolveWith(ctx, a, func(f *core.Flight[K, V]) (chosen loader[K, V]) {
		defer func() {
			if chosen == nil { // choose panicked, and others may have joined f
				c.core.Finish(f, &core.Outcome[V]{Err: errNilLoader, Private: true}, c.watch.Now())
			}
		}()
		cause := CauseMiss
		switch f.Cause {
		case core.Alone:
			cause = CauseAlone
		case core.Reload:
			cause = CauseReload
		}
		return resultLoader[K, V](choose(cause))
	}))
}
