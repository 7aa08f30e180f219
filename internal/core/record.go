package core

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"io"
	"math/rand/v2"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/recording"
)

// ErrRecording is documented where package xfetch exports it.
var ErrRecording = errors.New("xfetch: the cache is being recorded already")

var modeNames = map[entry.Mode]string{entry.Adaptive: "adaptive", entry.Classic: "classic", entry.Never: "never"}

// Record writes a recording until ctx ends, and returns the number of events that were
// lost. It adds the core's options to header. In a fleet, agree returns the nodes' common
// secret, which may be the one that it is offered.
func (c *Core[K, V]) Record(ctx context.Context, w io.Writer, header recording.Header, agree func(recording.Secret) recording.Secret) (lost uint64, err error) {
	var secret recording.Secret
	_, _ = cryptorand.Read(secret[:]) // it never fails
	if header.Fleet = agree != nil; header.Fleet && c.table.HashesAlike() {
		secret = agree(secret)
	}
	header.TTL, header.Refresh, header.Beta, header.Jitter = c.ttl.load(), modeNames[c.cfg.Mode], c.cfg.Beta, c.cfg.Jitter
	header.StaleWhileRevalidate, header.StaleIfError = c.cfg.StaleWhileRevalidate, c.cfg.StaleIfError
	header.MaxEntries, header.MaxBytes = c.table.Bounds().Stated()

	r := recording.New(header, secret, c.watch)
	if !c.table.SwapRecorder(nil, r) {
		return 0, ErrRecording
	}
	stop := func() { c.table.SwapRecorder(r, nil) }
	defer stop()
	defer context.AfterFunc(ctx, stop)() // even if w blocks

	start := c.watch.Now()
	held := func(yield func(uint64, recording.Event) bool) {
		for key, e := range c.All() {
			event := c.describeLife(recording.Held, e)
			if event.Age, event.Took = start.Sub(e.Born), e.Delta(); !yield(c.table.RecordedHash(r, key), event) {
				return
			}
		}
	}
	return r.Write(ctx, w, recording.Cache{Held: held, Totals: c.totals})
}

func (c *Core[K, V]) totals() (recording.Totals, error) {
	if c.Closed() {
		return recording.Totals{}, ErrClosed
	}
	n := c.Tally().Counts
	return recording.Totals{Reads: n[Hits] + n[Misses], Waits: n[Waits], Loads: n[Loads], Entries: uint64(c.Len()), Bytes: uint64(c.Bytes())}, nil
}

func (c *Core[K, V]) describeLife(kind recording.Kind, e *entry.Entry[K, V]) recording.Event {
	return recording.Event{Kind: kind, Life: e.Expiry.Sub(e.Born), Stale: c.windows(&e.Life).StaleWhileRevalidate}
}

// recordRead is for a read that the table has not taken for a hit.
func (c *Core[K, V]) recordRead(key K, now clock.Instant) {
	if r := c.table.Recorder(); r != nil {
		if hash := c.table.RecordedHash(r, key); r.Takes(hash) {
			r.Read(hash, now, rand.Uint64())
		}
	}
}

func (c *Core[K, V]) recordInvalidation(key K, kind recording.Kind) {
	if r := c.table.Recorder(); r != nil {
		r.Note(c.table.RecordedHash(r, key), recording.Event{Kind: kind})
	}
}

func (c *Core[K, V]) recordSet(e *entry.Entry[K, V]) {
	if r := c.table.Recorder(); r != nil {
		r.Note(c.table.RecordedHash(r, e.Key), c.describeLife(recording.Set, e))
	}
}

// recordLoad notes a flight that has just finished, if it has a load time to tell.
func (c *Core[K, V]) recordLoad(f *Flight[K, V], out *Outcome[V]) {
	r, e := c.table.Recorder(), f.result.entry
	if r == nil || !f.result.loaded && e == nil {
		return
	}
	event := recording.Event{Kind: recording.NotKept}
	switch {
	case e == nil || out.NoStore || out.Private:
	case f.Cause == Reload || f.Cause == Outdated: // no read set it off
		event = c.describeLife(recording.Set, e)
	case e.NotFound():
		event = c.describeLife(recording.NotFound, e)
	default:
		event = c.describeLife(recording.Loaded, e)
	}
	if ticket := f.Ticket.Load(); ticket != nil {
		event.Class = ticket.Target.Class
	}
	event.Took = out.Took
	r.Note(c.table.RecordedHash(r, f.Key), event)
}
