package sched

import (
	"time"

	"github.com/xfetch/xfetch/clock"
)

// climbSteps is how many steps show a queue. Each is a sixteenth above the last,
// which chance seldom brings about so often in a row.
const climbSteps = 8

// climb looks for the mark of a queue at the origin: it keeps answering, in order, and
// each answer has taken longer than those before. An origin that hangs gives no answers,
// one that has become slower takes one step, and after a stall the times fall.
type climb struct {
	steps   [climbSteps]step // the latest is last
	count   int
	answers int // that have taken about as long as the latest step
	seenAt  clock.Instant
}

type step struct {
	took    time.Duration
	at      clock.Instant
	answers int
}

func (c *climb) level() time.Duration { return c.steps[climbSteps-1].took }

// noteAnswer is for a load that has slowed.
func (c *climb) noteAnswer(took time.Duration, overtaken bool, now clock.Instant) {
	if now.Sub(c.seenAt) > c.level() {
		c.count, c.steps[climbSteps-1] = 0, step{}
	}
	if took < c.level()/2 {
		return // its class is in no such queue
	}
	c.answers++
	if overtaken {
		return
	}
	c.seenAt = now
	if took > c.level()+c.level()/16 {
		copy(c.steps[:], c.steps[1:])
		c.steps[climbSteps-1] = step{took, now, c.answers}
		c.count++
	}
}

// explains reports whether a queue has grown until it lost a caller who waited so long.
func (c *climb) explains(waited time.Duration, now clock.Instant) bool {
	return c.count >= climbSteps && c.level() >= waited/2 && now.Sub(c.seenAt) <= waited/4 && c.lasted() > 0
}

func (c *climb) lasted() time.Duration { return c.steps[climbSteps-1].at.Sub(c.steps[0].at) }

// capacity is the origin's answers a second.
func (c *climb) capacity() float64 {
	return float64(c.steps[climbSteps-1].answers-c.steps[0].answers) / c.lasted().Seconds()
}

// steep means that the origin is asked for at least half as much again as it answers.
func (c *climb) steep() bool { return c.level()-c.steps[0].took >= c.lasted()/3 }
