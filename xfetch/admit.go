package xfetch

import (
	"context"

	"github.com/xfetch/xfetch/internal/sched"
)

// Admit waits for a turn at the origin, for a call that is not cached, such as a
// write. The call then counts towards MaxConcurrentLoads and congestion, as a load
// does. The error is [ErrOverloaded], [ErrClosed] or that of ctx.
//
// Call done with the call's error once the origin has answered; calling it again does
// nothing. The call stops counting after LoadTimeout, and the cache never cancels it. A
// loader of this cache has a turn already, and is admitted at once if it passes on its context.
func (c *Cache[K, V]) Admit(ctx context.Context) (done func(error), err error) {
	turn, err := c.engine.Admit(ctx, sched.Target{})
	if err != nil {
		return nil, err
	}
	return turn.Done, nil
}
