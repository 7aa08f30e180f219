package xfetch

import (
	"iter"
	"slices"
	"time"

	"github.com/xfetch/xfetch/entry"
)

// EntryInfo describes what the cache holds in memory for a key.
type EntryInfo struct {
	Age       time.Duration // since the value was loaded or set, to within a millisecond
	ExpiresIn time.Duration // until it expires; not above zero once it has
	Tags      []string
	Size      int64 // by Options.Size
	// LoadTime is the usual time of the key's loads, as the refresh rule has it. For a
	// key that was only ever set, it is that of the cache's other keys.
	LoadTime time.Duration
	// ReadRate estimates the key's reads a second, from the few that the Adaptive rule
	// samples; under other rules it is zero. It is for telling hot keys from cold ones.
	// It counts only reads that could load, and may count a burst as one.
	ReadRate float64
	Stale    bool // it has expired, and is held for a stale window or for Result.Keep
	NotFound bool // it is a remembered not-found, and has no value
}

// All yields each live value in memory with its key, in no particular order. It loads and
// refreshes nothing, and does not count as a read.
//
// The loop holds no lock, and may call the cache. Each value is its key's current one when it
// is yielded. No key comes twice, and one that is added during the loop may be left out.
func (c *Cache[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for key, e := range c.core.All() {
			if !e.NotFound() && c.core.Live(e) && !yield(key, c.copyOf(e.Value)) {
				return
			}
		}
	}
}

// Entries is like All, but describes each entry, stale values and remembered not-founds included.
func (c *Cache[K, V]) Entries() iter.Seq2[K, EntryInfo] {
	return func(yield func(K, EntryInfo) bool) {
		for key, e := range c.core.All() {
			if info, ok := c.inspect(e); ok && !yield(key, info) {
				return
			}
		}
	}
}

// Inspect describes the key's entry, if [Cache.Entries] would yield one. It does not count as a read.
func (c *Cache[K, V]) Inspect(key K) (_ EntryInfo, ok bool) { return c.inspect(c.core.Entry(key)) }

func (c *Cache[K, V]) inspect(e *entry.Entry[K, V]) (_ EntryInfo, ok bool) {
	if e == nil {
		return EntryInfo{}, false
	}
	// While the entry is live, the time of the last real reading will do.
	live := c.core.Live(e)
	now := max(e.Born, min(c.watch.Recent(), e.Expiry-1))
	if !live {
		if c.core.Spent(e) {
			return EntryInfo{}, false
		}
		now = c.watch.Now()
	}
	return EntryInfo{
		Age: now.Sub(e.Born), ExpiresIn: e.Expiry.Sub(now), Tags: slices.Clone(withoutAnyTag(e.Tags())), Size: e.Weight(),
		LoadTime: e.Delta(), ReadRate: c.core.ReadRate(e, now), Stale: !live, NotFound: e.NotFound(),
	}, true
}
