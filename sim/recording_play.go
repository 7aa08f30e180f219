package sim

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/internal/recording"
)

// recentSet is how long after a Set the other nodes' word of it may still come.
const recentSet = time.Second

// player is a world's place in a recording.
type player struct {
	*Recording
	world   *world
	played  int // reads
	pending []change
	random  *rand.Rand
}

// play is world.play for the next reads of a recording, and for the changes among them.
func (p *player) play(reads []read) {
	s := p.world
	for _, r := range reads {
		for ; len(p.pending) > 0 && p.pending[0].at <= r.At; p.pending = p.pending[1:] {
			s.time.moveTo(p.pending[0].at)
			p.apply(&p.pending[0])
		}
		if s.time.dueBy(r.At) {
			s.time.moveTo(r.At)
		}
		about := p.reads[p.played]
		p.played++
		in := &s.instances[int(about.node)%len(s.instances)]
		if s.read(in, r); about.unseen > 0 {
			span := nanoseconds(float64(about.seconds) * float64(time.Second))
			p.readUnseen(in, r, r.At+span, float64(span)/float64(about.unseen), about.invalidated)
		}
	}
}

// readUnseen makes up the reads of a key that follow r, until a time and at a mean gap. Unless
// all is set, it leaves out those that would be plain hits, which are nearly all.
func (p *player) readUnseen(in *instance, r read, until time.Duration, gap float64, all bool) {
	from := r.At
	if e := in.Entry(r.Key); e != nil && !all {
		if e.Settled(clock.Instant(until)) {
			return
		}
		for step := until - from; step > time.Microsecond; step /= 2 {
			if e.Settled(clock.Instant(from + step/2)) {
				from += step / 2
			}
		}
	}
	if r.At = from + nanoseconds(gap*p.random.ExpFloat64()); r.At < until {
		s := p.world
		s.time.AfterFunc(r.At-s.time.Elapsed(), func() {
			if !s.ended {
				s.read(in, r)
				p.readUnseen(in, r, until, gap, all)
			}
		})
	}
}

func (p *player) apply(c *change) {
	s := p.world
	in, now := &s.instances[int(c.node)%len(s.instances)], clock.Instant(c.at)
	switch {
	case c.kind == recording.Held:
	case s.tier == nil || c.kind == recording.Dropped && now.Sub(s.tier.values[c.key].born) < recentSet:
		c.applyTo(in)
	default:
		// Under another policy other nodes would have had the key, so it is not enough
		// to replay what each of them dropped.
		for i := range s.instances {
			c.applyTo(&s.instances[i])
		}
		if delete(s.tier.values, c.key); c.kind == recording.Cleared {
			clear(s.tier.values)
		}
	}
	if c.kind == recording.Held || c.kind == recording.Set {
		p.store(in, c)
	}
}

func (c *change) applyTo(in *instance) {
	if c.kind == recording.Cleared {
		in.Clear()
	} else {
		in.Delete(c.key)
	}
}

func (p *player) store(in *instance, c *change) {
	s, now := p.world, clock.Instant(c.at)
	out := outcome{Took: c.took, Age: c.age}
	if p.shape(&out, c.key, now); !out.OwnExpiry {
		in.FixExpiry(&out, now)
	}
	out.Expiry = out.Expiry.Add(-c.age)
	out.StaleWhileRevalidate = cmp.Or(out.StaleWhileRevalidate, p.stale) // or Set would refuse one that has expired
	_ = in.Set(c.key, &out, now)                                         // fails only for a value that has a weight
	if e := in.Peek(c.key); e != nil {
		p.stored(e)
		if s.keepsWarm {
			s.keepWarm(in, e)
		}
		if s.tier != nil {
			s.tier.values[c.key] = sharedValue{e.Born, e.Expiry, e.Delta()}
		}
	}
}

// shape gives a key's new value the lifetime that the recorded ones had.
func (p *player) shape(out *outcome, k key, now clock.Instant) {
	about := &p.keys[k]
	out.NoStore, out.StaleWhileRevalidate = about.notKept && !about.kept, about.stale
	if about.life != 0 {
		out.Expiry, out.OwnExpiry = now.Add(about.life), true
	}
}

// stored keeps a value that stands for a not-found from being refreshed.
func (p *player) stored(e *stored) {
	if p.keys[e.Key].notFound {
		e.Suspend()
	}
}
