package sim

import (
	"time"

	"github.com/xfetch/xfetch/internal/recording"
)

const (
	// hotThinning marks the keys that stand in for the hot ones outside the sample. The burst
	// of a cold key seldom gets there.
	hotThinning = 3
	// longestUnseen bounds how far a thinned read's unseen reads are spread.
	longestUnseen = time.Second
	// gapsPerRate are averaged for one rate. A single gap's is so noisy that pile-ups come out too large.
	gapsPerRate = 8
)

// spreadUnseen says where the reads go that thinning left out: between the recorded ones.
func (m *merger) spreadUnseen() {
	type place struct {
		key
		node uint16
	}
	type run struct {
		last int   // the latest read, or -1
		gaps []int // the reads that begin them, since the last average
	}
	runs := map[place]*run{}
	for i, r := range m.log.Requests {
		if at := (place{r.Key, m.reads[i].node}); m.thinning[i] > 0 && runs[at] == nil {
			runs[at], m.Thinned = &run{last: -1}, true
		}
	}

	invalidated, cleared, changes := map[key]time.Duration{}, time.Duration(-1), m.changes
	for i, r := range m.log.Requests {
		for ; len(changes) > 0 && changes[0].at <= r.At; changes = changes[1:] {
			if c := &changes[0]; c.kind == recording.Cleared {
				cleared = c.at
			} else if c.kind != recording.Held {
				invalidated[c.key] = c.at
			}
		}
		run := runs[place{r.Key, m.reads[i].node}]
		if run == nil {
			continue
		}
		if m.thinning[i] == 0 || len(run.gaps) == gapsPerRate {
			m.average(run.gaps)
			run.gaps = run.gaps[:0]
		}
		if m.thinning[i] > 0 && run.last >= 0 {
			before, since := &m.reads[run.last], m.log.Requests[run.last].At
			before.unseen = float32(int(1)<<m.thinning[i] - 1)
			before.seconds = seconds32(min(max(r.At-since, time.Microsecond), longestUnseen))
			before.invalidated = max(invalidated[r.Key], cleared) >= max(since, 1)
			run.gaps = append(run.gaps, run.last)
		}
		run.last = i
	}
}

// average gives the gaps after some reads one rate, and keeps their total.
func (m *merger) average(gaps []int) {
	var unseen, seconds float32
	for _, i := range gaps {
		unseen, seconds = unseen+m.reads[i].unseen, seconds+m.reads[i].seconds
	}
	for _, i := range gaps {
		m.reads[i].unseen = unseen * m.reads[i].seconds / seconds
	}
}

// balanceUnseen allows for a key that became hot too late to be pinned, and so is in the
// sample only by chance. The sample's hot keys get just the reads that make the total right.
func (m *merger) balanceUnseen(from, to time.Duration) {
	if m.Sample == 1 || m.lostAny() {
		return
	}
	hotKeys := map[key]bool{}
	for i, r := range m.log.Requests {
		if m.thinning[i] >= hotThinning && !m.keys[r.Key].pinned {
			hotKeys[r.Key] = true
		}
	}
	rest, hot := m.between(from, to).Reads, 0.0
	for i, r := range m.log.Requests {
		switch unseen, weight := float64(m.reads[i].unseen), float64(m.weight(r.Key)); {
		case r.At < from:
		case hotKeys[r.Key]:
			rest, hot = rest-weight, hot+weight*unseen
		default:
			rest -= weight * (1 + unseen)
		}
	}
	for i, r := range m.log.Requests {
		if hot > 0 && hotKeys[r.Key] {
			m.reads[i].unseen *= float32(max(0, rest) / hot)
		}
	}
}
