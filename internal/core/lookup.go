package core

import (
	"slices"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
)

// Use returns the key's live value or not-found, or else nil, and counts a hit or a miss.
// It is a use for eviction, and nothing to the refresh rule.
func (c *Core[K, V]) Use(key *K) *entry.Entry[K, V] {
	if e := c.table.Hit(key, true); e != nil {
		return e
	}
	c.countLookupMiss(*key)
	return nil
}

// Import asks elsewhere than the origin for a key's entry, and returns it, or nil. It is
// no load, so nobody joins it. To invalidations it is a [Restore] of one key: the entry is
// stored only if nothing has happened to the key since before ask was called.
//
// ask runs under no lock.
func (c *Core[K, V]) Import(key K, ask func() (_ Outcome[V], found bool)) *entry.Entry[K, V] {
	const otherKeys = 256 // of the shard, that may change meanwhile before the import gives up
	news := &missed[K]{keys: map[K]bool{}, limit: otherKeys}
	tags := Restore[K, V]{tagDrops: c.tagDrops.Load(), droppedTags: map[string]bool{}}
	hash := c.table.Hash(key)

	h := c.lock(key, hash)
	h.restores = append(h.restores, news)
	h.Unlock()
	defer func() {
		h := c.lock(key, hash)
		defer h.Unlock()
		h.restores = slices.DeleteFunc(h.restores, func(m *missed[K]) bool { return m == news })
	}()

	out, found := ask()
	if !found {
		return nil
	}
	now := c.watch.Now()
	e := c.newEntry(key, &out, out.NotFound(), now)
	h = c.lock(key, hash)
	defer h.Unlock()
	if c.refusal(key) == nil && !news.has(key) && !tags.dropped(out.Tags) && wantsImport(h, key, now) {
		c.obeyTTL(e, &out)
		c.store(h, e, entry.Birth{Loaded: out.Took > 0, Took: out.Took}, now)
	}
	return e
}

// wantsImport is false if the key has a live value by now, or a load that will bring a newer one.
func wantsImport[K comparable, V any](h held[K, V], key K, now clock.Instant) bool {
	return h.flights[key] == nil && (h.present == nil || !h.present.Live(now))
}
