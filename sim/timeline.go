package sim

import (
	"time"

	"github.com/xfetch/xfetch/clock"
)

// timeline is the fake clock, with a note of when its timers are due. Moving the
// clock costs more than a read, so it moves only when a timer is due or set.
type timeline struct {
	*clock.Fake
	due agenda
}

func newTimeline() *timeline { return &timeline{Fake: clock.NewFake(time.Unix(0, 0))} }

// AfterFunc sets a timer, for the simulator or for the engine.
func (t *timeline) AfterFunc(d time.Duration, f func()) clock.Timer {
	t.due.push(appointment{at: time.Duration(t.now().Add(d))})
	return t.Fake.AfterFunc(d, f)
}

func (t *timeline) now() clock.Instant { return clock.Instant(t.Elapsed()) }

func (t *timeline) dueBy(at time.Duration) bool { return len(t.due) > 0 && t.due[0].at <= at }

// moveTo runs the timers up to at.
func (t *timeline) moveTo(at time.Duration) {
	t.Advance(at - t.Elapsed())
	for t.dueBy(at) {
		t.due.pop()
	}
}

// sweepsPerLife leaves the engine's timer as it is for a TTL under two minutes.
const sweepsPerLife = 60

// engineClock is the timeline as the engine sees it. The engine's only timer
// releases expired entries, with a scan of the table once a second. That is nothing
// to a real cache, but a day's log has 86,400 seconds, so the timer is put
// off until the next multiple of a step that grows with the TTL.
type engineClock struct {
	*timeline
	step time.Duration
}

func newEngineClock(t *timeline, ttl time.Duration) engineClock {
	return engineClock{t, max(time.Second, (ttl / sweepsPerLife).Truncate(time.Second))}
}

func (c engineClock) AfterFunc(d time.Duration, f func()) clock.Timer {
	now := c.Elapsed()
	return c.timeline.AfterFunc(ceilDiv(now+d, c.step)*c.step-now, f)
}
