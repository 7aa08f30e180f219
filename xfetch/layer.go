package xfetch

import "context"

// Hit is the quick part of [Cache.Fetch], for a caller to whom even preparing for a
// load is dear. It returns a value that is live and needs no refresh, and counts the
// read. If ok is false the key may still have a value, and the caller should fetch it.
func (c *Cache[K, V]) Hit(key K) (value V, info Info, ok bool) {
	e := c.core.Hit(&key)
	if e == nil {
		return value, info, false
	}
	value, info, _ = c.describeHit(e)
	return value, info, true
}

// Current reports whether the load that was given the context loader is still running,
// and has not been invalidated if its value has these tags. Only then may a caller
// who comes now be shown part of that value before the load ends.
func (c *Cache[K, V]) Current(loader context.Context, tags []string) bool {
	j := c.engine.CallingJob(loader)
	return j != nil && !c.core.Superseded(j.Flights[0], tags)
}
