package httpcache

import "context"

// Shutdown is a graceful [Cache.Close]. It first lets the loads and refreshes that have begun
// end and reach [Options.Remote], and meanwhile serves hits and passes misses to the origin. If
// ctx ends first, it closes all the same, and returns the context's error.
//
// Call it after the server's own Shutdown, which waits for the requests of clients.
func (c *Cache) Shutdown(ctx context.Context) error { return c.engine.Shutdown(ctx) }
