package sched

import (
	"hash/crc32"
	"time"

	"github.com/xfetch/xfetch/clock"
)

// OtherClasses names the class of the loads whose own found no place in their origin's table.
const OtherClasses = "(others)"

// counts are kept for each class, each origin and the whole scheduler.
type counts [kinds]int

type kind int

const (
	running   kind = iota // loads that have a turn
	refreshes             // of those, the background ones
	stuck                 // of those, the ones stopped since their class's last answer
	queued
	abandoned // loads that go on although their callers have left
	spared    // of those, the ones that go on however long they take
	kinds
)

// origin is a backend whose capacity no other shares.
type origin struct {
	name    string
	ceiling int
	exempt  bool
	count   counts
	all     *counts // the scheduler's

	classes table[*class]
	others  *class             // nil until the table has been full
	seen    *[tableSize]uint32 // hashes of names that were last sent to others
	waiting []*class           // those with queued loads

	pace    pace
	climb   climb
	leaving streak   // in which answers count only if they have slowed
	limiter *limiter // nil unless it is congested

	quota     quota
	overdueAt clock.Instant // when an overdue load was last cancelled
}

func (o *origin) idle() bool {
	return o.count[running]+o.count[queued]+o.count[abandoned] == 0 && o.limiter == nil
}

// class is one kind of load at an origin.
type class struct {
	name   string
	origin *origin
	count  counts

	limited           bool // it is held up by its origin's queue, and so is subject to the limit
	surged            bool // when it was limited
	passedBy          int  // see maxPassedBy
	wanted            int  // running loads that have not been stopped
	queue             queue
	abandoned, spared list

	pace         pace
	leaving      streak // of its running loads
	leavingSince clock.Instant
	lastTook     time.Duration // the last answer to reach a caller
	// front is when the latest load to be answered had begun. A load that began before
	// it has been overtaken, and so is not in a queue that is served in order.
	front clock.Instant
	delay delay // the latest

	lastStart clock.Instant
	answers   uint32 // tells the stuck loads that still count from those that do not
}

func newClass(o *origin, name string) *class {
	c := &class{name: name, origin: o}
	c.pace.marks[0].at, c.pace.marks[1].at = o.pace.marks[0].at, o.pace.marks[1].at // it has had no loads since
	c.queue.hurried.kind, c.queue.patient.kind, c.abandoned.kind, c.spared.kind = byNeed, byNeed, byNeed, byNeed
	return c
}

func (c *class) idle() bool { return c.count[running]+c.count[queued]+c.count[abandoned] == 0 }

func (c *class) add(k kind, n int) {
	c.count[k] += n
	c.origin.count[k] += n
	c.origin.all[k] += n
}

// hasItsShare reports whether the class may have no more loads of a kind. A class that
// is alone may have so many. Beside others it may have less, and always leaves some for
// the next class and origin, so all together have at most three times as many.
func (c *class) hasItsShare(k kind, alone int) bool {
	return c.count[k]+c.origin.count[k]+c.origin.all[k] >= 3*alone
}

// classOf never refuses an origin a place, since origins that shared one would harm
// each other. The table outgrows its size only by origins with loads in progress.
func (s *Scheduler) classOf(target *Target, now clock.Instant) *class {
	o := s.exempt
	if !target.Exempt {
		name := target.Origin[:min(len(target.Origin), maxName)]
		var ok bool
		if o, ok = s.origins.find(name, now); !ok {
			for s.origins.full() && s.origins.evict(now) {
			}
			o = s.origins.add(name, func(name string) *origin { return &origin{name: name, all: &s.count} })
		}
		o.ceiling = target.Ceiling
	}
	return o.classNamed(target.Class[:min(len(target.Class), maxName)], now)
}

// classNamed gives a place in a full table only to a name that comes again soon. So
// names that a client makes up evict no class, and have one share of the limit between them.
func (o *origin) classNamed(name string, now clock.Instant) *class {
	if c, ok := o.classes.find(name, now); ok {
		return c
	}
	if !o.classes.full() {
		return o.classes.add(name, func(name string) *class { return newClass(o, name) })
	}
	if o.others == nil {
		o.others, o.seen = newClass(o, OtherClasses), new([tableSize]uint32)
	}
	hash := crc32.ChecksumIEEE([]byte(name))
	if seen := &o.seen[hash%tableSize]; *seen != hash || !o.classes.evict(now) {
		*seen = hash
		return o.others
	}
	c := o.classes.add(name, func(name string) *class { return newClass(o, name) })
	c.limited, c.surged = o.others.limited, o.others.surged
	return c
}

func (o *origin) eachClass(yield func(*class) bool) {
	for _, s := range o.classes.slots {
		if !yield(s.value) {
			return
		}
	}
	if o.others != nil {
		yield(o.others)
	}
}
