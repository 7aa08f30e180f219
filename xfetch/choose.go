package xfetch

import (
	"context"

	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
)

// Loader is the loader of [Options.LoadResult] and [Cache.Fetch].
type Loader[K comparable, V any] = func(ctx context.Context, key K, old *V) (Result[V], error)

// Cause is why a call sets off a load.
type Cause uint8

const (
	// CauseMiss is a call that has no value to return, and waits for the load.
	CauseMiss Cause = iota
	// CauseRefresh is a call that has a value, and returns without waiting. It may be
	// booking the refresh, and then its loader runs up to a TTL later.
	CauseRefresh
	// CauseAlone is a call that has waited for a result private to another. It
	// waits for a load of its own, which nobody joins and which is not stored.
	CauseAlone
	// CauseReload is a call of Reload, ReloadWith or ReloadIfOlder, which waits for the load.
	CauseReload
	// CauseBooked is a refresh that an earlier call booked, and that has now started on
	// its timer. Only OnLoad and Trace see it: the call that books is given CauseRefresh.
	CauseBooked
)

// FetchWith is Fetch for a loader that needs something of the call, such as a
// copy of a request, which is too dear to make on every hit. choose runs on the
// caller's goroutine, before FetchWith returns, and only if the call sets off or
// books a load. It must be quick, and the loader that it returns runs once or never. A panic in
// it is the load's error. If it returns nil, a call that needs the load gets
// [ErrDeclined], and any that had joined it load for themselves.
func (c *Cache[K, V]) FetchWith(ctx context.Context, key K, choose func(Cause) Loader[K, V]) (V, Info, error) {
	if e := c.core.Hit(&key); e != nil {
		return c.describeHit(e)
	}
	var a core.Answer[K, V]
	c.read(ctx, &a, key, func(cause core.Cause) engine.Loader[K, V] { return c.adapt(choose(causes[cause])) },
		func() (engine.Booking[K, V], bool) { return c.bookingOf(choose(CauseRefresh), 0) })
	return c.describe(&a)
}

// FetchWithBooking is [Cache.FetchWith] for a caller that treats a booked refresh,
// which may wait for up to a TTL, differently from one that starts at once.
//
// book takes the place of choose for a booked refresh, and runs under the same terms.
// It returns the loader and the bytes that the loader holds, which count against
// MaxBytes while it waits. If it returns nil, as it should for a loader that holds
// credentials, nothing is kept: the call refreshes at once, through choose, or not at all.
func (c *Cache[K, V]) FetchWithBooking(ctx context.Context, key K, choose func(Cause) Loader[K, V], book func() (load Loader[K, V], holds int64)) (V, Info, error) {
	if e := c.core.Hit(&key); e != nil {
		return c.describeHit(e)
	}
	var a core.Answer[K, V]
	c.read(ctx, &a, key, func(cause core.Cause) engine.Loader[K, V] { return c.adapt(choose(causes[cause])) },
		func() (engine.Booking[K, V], bool) { return c.bookingOf(book()) })
	return c.describe(&a)
}

// ReloadWith is [Cache.Reload] with a loader chosen as for [Cache.FetchWith].
func (c *Cache[K, V]) ReloadWith(ctx context.Context, key K, choose func(Cause) Loader[K, V]) (V, Info, error) {
	a := c.reload(ctx, key, func(cause core.Cause) engine.Loader[K, V] { return c.adapt(choose(causes[cause])) })
	return c.describe(&a)
}

var causes = [...]Cause{
	core.Miss: CauseMiss, core.Early: CauseRefresh, core.Revalidate: CauseRefresh, core.Reload: CauseReload, core.Alone: CauseAlone,
	core.Outdated: CauseReload,
}
