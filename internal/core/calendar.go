package core

import (
	"container/heap"
	"math"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
)

const (
	// periodBits cuts a life into 1,024 to 2,047 periods, whose length is a power of two.
	periodBits = 11
	// A period is crowded at this many times the cache's entries per period. Further bookings
	// move to earlier periods, which spreads out keys that would expire together.
	crowded = 3
	// gatherShare is the share of a life by which a booking may come early to join a batch.
	// That is paid once: values that were loaded together fall due together.
	gatherShare = 1.0 / 16
	// minPause is the least time between two wake-ups for one period. maxPause is the
	// longest that a booking waits before it asks again for room at the origin.
	minPause, maxPause = time.Millisecond, 100 * time.Millisecond
)

// calendar orders booked entries by time, and keeps one timer for the first of them.
// While it is empty it has no timer.
//
// Time is cut into periods of about a thousandth of a life, and a period's bookings start
// at an even pace over it. Unlike a heap of bookings, that shows where time is crowded,
// takes one pointer a booking, and needs only ten bits in an entry to find it again.
//
// It holds an entry by its Life, so that it is compiled once for all types of key and value.
// Its lock is taken under a shard's.
type calendar struct {
	alarm *clock.Stopwatch
	ring  func()

	mu      sync.Mutex
	periods map[periodID]*period // none is empty
	order   periodHeap
	timer   clock.Timer // nil if none is pending
	timerAt clock.Instant
}

// periodID names the time from index<<shift. Lives of very different lengths have
// different shifts, and so are levelled and batched apart.
type periodID struct {
	index   int64
	shift   uint8
	batched bool
}

type period struct {
	periodID
	entries []*entry.Life
	batches []Batch       // of each entry, if the period is batched
	next    clock.Instant // when the next of them starts
	place   int           // in the heap
	full    int64         // periods from this one back that were found crowded
}

// request is what the calendar needs to place a booking.
type request struct {
	start   clock.Instant // at the latest
	batch   Batch
	entries int // in the cache
	random  float64
}

func (c *calendar) init(alarm *clock.Stopwatch, ring func()) {
	c.alarm, c.ring = alarm, func() {
		c.mu.Lock()
		c.stopTimer()
		c.mu.Unlock()
		ring()
	}
}

// expiryPeriod returns the period in which a life ends, and how many periods it lasts.
func expiryPeriod(l *entry.Life) (_ periodID, periods float64) {
	span := max(1, l.Expiry.Sub(l.Born))
	shift := uint8(max(0, bits.Len64(uint64(span))-periodBits))
	return periodID{index: int64(l.Expiry) >> shift, shift: shift}, float64(span >> shift)
}

// add places a booking, and returns its number for entry.Life.SetBooking: how many periods
// it lies before the expiry.
func (c *calendar) add(e *entry.Life, r request, now clock.Instant) int {
	last, periods := expiryPeriod(e)
	id := periodID{index: int64(r.start)>>last.shift - 1, shift: last.shift, batched: r.batch != Batch{}}
	// A refresh starts neither in the past nor in the first half of a life.
	earliest := max(id.index-int64(entry.MaxLevelling*periods), last.index-int64(periods/2), int64(now)>>id.shift)

	c.mu.Lock()
	defer c.mu.Unlock()
	id.index = c.level(id, earliest, int(math.Ceil(crowded*float64(r.entries)/periods)), r.random)
	p := c.periods[id]
	if p == nil {
		if c.periods == nil {
			c.periods = map[periodID]*period{}
		}
		p = &period{periodID: id, next: clock.Instant(id.index << id.shift)}
		c.periods[id] = p
		heap.Push(&c.order, p)
		c.setTimer()
	}
	p.entries = append(p.entries, e)
	if p.batched {
		p.batches = append(p.batches, r.batch)
	}
	return int(last.index - id.index)
}

// level returns the index of the latest period, up to id, that has room. If none has, from
// the earliest on, it returns any of them.
func (c *calendar) level(id periodID, earliest int64, room int, random float64) int64 {
	wanted := c.periods[id]
	if wanted == nil || id.index <= earliest {
		return id.index
	}
	for id.index -= wanted.full; id.index >= earliest; id.index-- {
		if p := c.periods[id]; p == nil || len(p.entries) < room {
			return id.index
		}
		wanted.full++
	}
	return earliest + int64(random*float64(wanted.index-earliest+1))
}

// find returns the period of a booked entry and its place there, or nil if takeNext has
// just taken it. It needs the lock.
func (c *calendar) find(e *entry.Life) (*period, int) {
	id, _ := expiryPeriod(e)
	id.index -= int64(e.Booking())
	for _, id.batched = range [...]bool{false, true} {
		if p := c.periods[id]; p != nil {
			if i := slices.Index(p.entries, e); i >= 0 {
				return p, i
			}
		}
	}
	return nil, 0
}

func (c *calendar) has(e *entry.Life) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, _ := c.find(e)
	return p != nil
}

func (c *calendar) remove(e *entry.Life) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p, i := c.find(e); p != nil {
		c.take(p, i)
	}
	if len(c.order) == 0 {
		c.stopTimer()
	}
}

// takeNext takes out the next entry that is due, with others of its batch that are due
// soon. If none is due, it sets the timer.
func (c *calendar) takeNext(now clock.Instant) (due []*entry.Life, batch Batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.order) == 0 || c.order[0].next > now {
		c.setTimer()
		return nil, batch
	}
	p := c.order[0]
	had := len(p.entries)
	batch = p.batchAt(had - 1)
	due = c.gather(p, batch, []*entry.Life{c.take(p, had-1)})
	if len(p.entries) > 0 {
		end := clock.Instant(p.index+1) << p.shift
		p.next += (end - p.next) / clock.Instant(had) * clock.Instant(len(due))
		heap.Fix(&c.order, p.place)
	}
	_, periods := expiryPeriod(due[0])
	for id := p.periodID; len(due) < batch.Size && id.index < p.index+int64(gatherShare*periods); {
		id.index++
		if later := c.periods[id]; later != nil {
			due = c.gather(later, batch, due)
		}
	}
	return due, batch
}

// gather moves a period's entries of the batch to due, until that is full.
func (c *calendar) gather(p *period, batch Batch, due []*entry.Life) []*entry.Life {
	for i := len(p.batches) - 1; i >= 0 && len(due) < batch.Size; i-- {
		if p.batches[i] == batch {
			due = append(due, c.take(p, i))
		}
	}
	return due
}

func (p *period) batchAt(i int) Batch {
	if !p.batched {
		return Batch{}
	}
	return p.batches[i]
}

// postpone sets the timer for another try, when the origin may have room. The pause is short
// beside a load, so that a backlog of bookings keeps a ceiling on loads well used.
func (c *calendar) postpone(now clock.Instant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.order) > 0 {
		first := c.order[0]
		c.wakeBy(max(first.next, now.Add(min(max(first.entries[0].Delta()/8, minPause), maxPause))))
	}
}

// take removes an entry from a period, whose last entry takes its place.
func (c *calendar) take(p *period, i int) *entry.Life {
	taken, last := p.entries[i], len(p.entries)-1
	p.entries[i] = p.entries[last]
	p.entries = slices.Delete(p.entries, last, last+1)
	if p.batched {
		p.batches[i] = p.batches[last]
		p.batches = p.batches[:last]
	}
	if last == 0 {
		delete(c.periods, p.periodID)
		if heap.Remove(&c.order, p.place); len(c.order) == 0 {
			c.periods, c.order = nil, nil
		}
	}
	return taken
}

// setTimer makes sure that the timer is due no later than the first period.
func (c *calendar) setTimer() {
	if len(c.order) == 0 {
		c.stopTimer()
		return
	}
	first := c.order[0]
	at := first.next
	if start := clock.Instant(first.index << first.shift); at > start {
		const step = clock.Instant(minPause)
		at = min(start+(at-start+step-1)/step*step, start+1<<first.shift)
	}
	c.wakeBy(at)
}

func (c *calendar) wakeBy(at clock.Instant) {
	if c.timer == nil || at < c.timerAt {
		c.stopTimer()
		c.timer, c.timerAt = c.alarm.At(at, c.ring), at
	}
}

func (c *calendar) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
}

// periodHeap has the period whose next booking is earliest on top.
type periodHeap []*period

func (h periodHeap) Len() int           { return len(h) }
func (h periodHeap) Less(i, j int) bool { return h[i].next < h[j].next }

func (h periodHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *periodHeap) Push(x any) {
	p := x.(*period)
	p.place = len(*h)
	*h = append(*h, p)
}

func (h *periodHeap) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return p
}
