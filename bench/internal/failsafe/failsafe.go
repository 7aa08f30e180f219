// Package failsafe sets up failsafe-go's adaptive limiter, for a cache that has none.
package failsafe

import (
	"context"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
)

// Limit puts a limiter of its own before load. It has the defaults, but for a maximum that
// no benchmark reaches. Its optional queue is left out: with it, a third fewer reads of an
// overload are answered in time.
func Limit[K, V any](load func(context.Context, K) (V, error)) func(context.Context, K) (V, error) {
	limiter := adaptivelimiter.NewBuilder[V]().WithLimits(1, 2000, 20).Build()
	return func(ctx context.Context, key K) (value V, err error) {
		permit, ok := limiter.TryAcquirePermit()
		if !ok {
			return value, adaptivelimiter.ErrExceeded
		}
		if value, err = load(ctx, key); ctx.Err() != nil {
			permit.Drop()
		} else {
			permit.Record()
		}
		return value, err
	}
}
