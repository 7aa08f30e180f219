package recording

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"time"
)

const (
	// maxHeld bounds the values that are listed at the start. A larger cache is sampled.
	maxHeld = 1 << 20
	// flushEvery is also how often the totals are written.
	flushEvery = time.Second
)

// Cache is what a recorder asks of its cache.
type Cache struct {
	// Held yields each value's hash, and an Event of that kind.
	Held iter.Seq2[uint64, Event]
	// Totals are since the cache was made. Its error ends the recording.
	Totals func() (Totals, error)
}

// Write writes the recording until ctx ends, and returns the number of events that were lost.
func (r *Recorder) Write(ctx context.Context, w io.Writer, cache Cache) (lost uint64, err error) {
	first, err := cache.Totals()
	if err != nil {
		return 0, err
	}
	chunk, err := r.opening(first.Entries, cache.Held)
	for ended := err != nil; ; {
		if _, failed := w.Write(chunk); failed != nil || ended {
			return lost, cmp.Or(failed, err)
		}
		timer := r.watch.At(r.watch.Now().Add(flushEvery), r.wakeWriter)
		select {
		case <-r.wake:
		case <-ctx.Done():
		}
		timer.Stop()

		var t Totals
		var more uint64
		t, err = cache.Totals()
		t.Reads, t.Waits, t.Loads = t.Reads-first.Reads, t.Waits-first.Waits, t.Loads-first.Loads
		ended = err != nil || ctx.Err() != nil
		chunk, more = r.take(chunk[:0], t, err == nil)
		lost += more
	}
}

func (r *Recorder) wakeWriter() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// opening returns the header, and the values that the cache holds, all at time zero.
func (r *Recorder) opening(entries uint64, held iter.Seq2[uint64, Event]) ([]byte, error) {
	header, err := json.Marshal(r.header)
	b := fmt.Appendf(nil, "%s%d\n%s\n", Magic, version, header)
	var enc encoder
	depth := 0
	for ; entries>>depth > maxHeld && depth < maxDepth; depth++ {
		b = enc.append(b, &Event{Kind: Sampled, Count: uint64(depth + 1)})
	}
	for hash, e := range held {
		if r.sampleOf(hash)&(1<<depth-1) == 0 {
			r.mu.Lock()
			e.Key = r.idOf(hash)
			r.mu.Unlock()
			b = enc.append(b, &e)
		}
	}
	return b, err
}

// take returns what is buffered, with the totals at its end if they are known, and goes on in spare.
func (r *Recorder) take(spare []byte, t Totals, known bool) (chunk []byte, lost uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.watch.Now()
	if lost = r.lost; lost > 0 {
		r.put(&Event{Kind: Lost, Count: lost}, now)
	}
	if known {
		r.put(&Event{Kind: Counted, Totals: t}, now)
	}
	chunk, r.buffer, r.lost = r.buffer, spare, 0
	return chunk, lost
}
