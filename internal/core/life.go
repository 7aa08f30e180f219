package core

import (
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
)

// newEntry gives an outcome its lifetime.
func (c *Core[K, V]) newEntry(key K, out *Outcome[V], notFound bool, now clock.Instant) *entry.Entry[K, V] {
	extra := entry.Extra{Weight: out.Weight, Name: out.Name, Version: out.Version, NotFound: notFound}
	if len(out.Tags) > 0 || out.Windows != (entry.Windows{}) || out.Err != nil {
		var old *entry.Life
		if present := c.table.Get(key); present != nil {
			old = &present.Life
		}
		extra = extra.WithTermsLike(old, entry.Terms{Tags: out.Tags, Windows: out.Windows, Err: out.Err})
	}
	e := c.table.NewEntry(key, extra)
	e.Born = now.Add(-out.Age)
	switch {
	case out.OwnExpiry || out.FixedExpiry:
		e.Expiry = out.Expiry
	case notFound:
		e.Expiry = now.Add(c.jittered(c.cfg.NotFoundTTL))
	default:
		e.Expiry = now.Add(c.jittered(c.ttl.load()))
	}
	if !notFound {
		e.Value = out.Value
	}
	return e
}

func (c *Core[K, V]) jittered(ttl time.Duration) time.Duration {
	if c.cfg.Jitter == 0 {
		return ttl
	}
	return ttl - time.Duration(float64(ttl)*c.cfg.Jitter*c.cfg.Random())
}

// store makes e its key's entry, and reports whether it fits the cache.
func (c *Core[K, V]) store(h held[K, V], e *entry.Entry[K, V], b entry.Birth, now clock.Instant) bool {
	if h.present != nil {
		b.Previous = &h.present.Life
		c.cancelBooking(h.side, h.present) // before Put, which may need the bytes that it holds
	}
	c.rule.Begin(&e.Life, b, now)
	return h.Put(h.hash, h.present, e, c.release(&e.Life))
}

// windows returns how long past its expiry an entry serves each purpose.
func (c *Core[K, V]) windows(l *entry.Life) entry.Windows {
	w := entry.Windows{StaleWhileRevalidate: c.cfg.StaleWhileRevalidate, StaleIfError: c.cfg.StaleIfError}
	switch own := l.Extra().Terms; {
	case l.NotFound():
		return entry.Windows{}
	case own == nil:
		return w
	default:
		return entry.Windows{
			StaleWhileRevalidate: override(w.StaleWhileRevalidate, own.StaleWhileRevalidate),
			StaleIfError:         override(w.StaleIfError, own.StaleIfError),
			Keep:                 own.Keep,
		}
	}
}

func override(window, own time.Duration) time.Duration {
	if own == 0 {
		return window
	}
	return max(own, 0)
}

func longest(w entry.Windows) time.Duration {
	return max(w.StaleWhileRevalidate, w.StaleIfError, w.Keep, 0)
}

// release returns when an entry is of no more use.
func (c *Core[K, V]) release(l *entry.Life) clock.Instant { return l.Expiry.Add(longest(c.windows(l))) }
