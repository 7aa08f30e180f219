// Package xfetch is a loading cache that stops stampedes.
//
// When a hot key expires in a plain cache, its readers all miss at once and
// fall on the origin: the database or service that the values come from. This
// cache stores each value with the time that it took to load (delta), and a read
// books a refresh that starts in the background shortly before the value expires,
// even if no call is in progress by then. Readers neither wait nor get an expired
// value, and the origin sees one load.
//
// # What most programs need
//
// Make a cache with [New], a TTL and a loader:
//
//	users, err := xfetch.New(xfetch.Options[int64, User]{TTL: time.Minute, Load: loadUser})
//
// Then:
//
//   - [Cache.Get] and [Cache.GetMany] read, and load what is missing.
//   - [Cache.Set], [Cache.Delete], [Cache.DeleteTag] and [Cache.Reload] follow a change at the origin.
//   - [Cache.Stats] counts hits, misses and loads.
//   - [Cache.Shutdown] or [Cache.Close] ends it.
//
// The other methods are for special needs, and [Cache] lists them by purpose.
//
// # Promises
//
//  1. An expired value is never returned, unless a stale option allows it.
//  2. A key has one load at a time, which all its callers share.
//  3. A read of a live value never waits and never fails.
//  4. A load belongs to no caller. It outlives their deadlines while the origin has
//     room for it, and its context holds none of their values.
//  5. Once Delete, Set, Clear or DeleteTag returns, no earlier load is stored,
//     and no later caller gets its result.
//  6. A loader's panic or runtime.Goexit is an error to every caller that waits.
//  7. Failing keys back off, each by itself and all together.
//  8. Memory and goroutines are bounded, and expired values are released without being read.
//  9. No loader or callback runs under a lock.
//  10. The cache works inside testing/synctest, and Close releases every caller.
//  11. It refuses no work that would have been answered without it, and an overloaded
//     origin stays useful to everyone who shares it.
package xfetch
