package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/xfetch/xfetch/internal/recording"
	"github.com/xfetch/xfetch/sim/accesslog"
)

const (
	// nearTTL is the least share of the shortest jittered TTL that a life may be, and still
	// be taken for the TTL's. An expiry can be drawn a little before its value is stored.
	nearTTL = 0.98
)

// merger turns the nodes' events into a log and a Recording.
type merger struct {
	nodes  []*recordedNode
	header recording.Header
	log    *accesslog.Log
	*Recording

	pinned   map[recording.ID]bool
	numbers  map[recording.ID]key
	loadTime []uint32 // by key: the latest so far, in microseconds
	loads    []uint32 // the times of all
	lives    []time.Duration
	thinning []uint8 // by request
}

// mergeNodes replays the time in which all the nodes were recording. What came before only warms them up.
func mergeNodes(nodes []*recordedNode) (Workload, error) {
	start, depth := nodes[0].header.Start, 0
	for _, n := range nodes {
		if depth = max(depth, n.depth); n.header.Start.Before(start) {
			start = n.header.Start
		}
	}
	m := &merger{nodes: nodes, header: nodes[0].header, numbers: map[recording.ID]key{}, log: &accesslog.Log{Format: "recording", Start: start}}
	m.Recording = &Recording{Policy: policyOf(&m.header), HTTP: m.header.HTTP, Sample: 1 << depth, jitter: m.header.Jitter, stale: m.header.StaleWhileRevalidate}

	m.pinned = maps.Clone(nodes[0].pinned)
	for _, n := range nodes { // a key is whole only if every node has it
		maps.DeleteFunc(m.pinned, func(id recording.ID, _ bool) bool { return !n.pinned[id] })
	}
	m.pins = len(m.pinned)

	var events []nodeEvent
	allBegun, end := time.Duration(0), time.Duration(math.MaxInt64)
	for i, n := range nodes {
		offset := n.header.Start.Sub(start)
		allBegun, end = max(allBegun, offset), min(end, offset+n.end)
		for j := range n.totals {
			n.totals[j].at += offset
		}
		for _, e := range n.events {
			if e.kind == recording.Cleared || e.id.Depth() >= depth || m.pinned[e.id] {
				e.at, e.node = e.at+offset, uint16(i)
				events = append(events, e)
			}
		}
		m.totals, n.events = append(m.totals, n.totals), nil
	}
	if allBegun >= end {
		return Workload{}, errors.New("the recordings have no time in common, so they cannot be of one fleet: replay each by itself")
	}
	slices.SortStableFunc(events, func(a, b nodeEvent) int { return cmp.Compare(a.at, b.at) })
	events = slices.DeleteFunc(events, func(e nodeEvent) bool { return e.at > end })
	m.add(events)
	if len(m.log.Requests) == 0 {
		return Workload{}, errors.New("the recording has no reads")
	}
	m.timeReads(events)
	m.spreadUnseen()
	m.balanceUnseen(allBegun, end)
	m.takeNotes()
	return m.workload(allBegun), nil
}

func policyOf(h *recording.Header) Policy {
	if h.Refresh == "never" {
		return Policy{Strategy: Singleflight}
	}
	return Policy{Strategy: Strategy(h.Refresh), Beta: h.Beta}
}

func (m *merger) number(id recording.ID) key {
	k, known := m.numbers[id]
	if !known {
		k = key(len(m.keys))
		m.numbers[id], m.keys, m.loadTime = k, append(m.keys, recordedKey{pinned: m.pinned[id]}), append(m.loadTime, 0)
		m.log.Keys = append(m.log.Keys, "#"+strconv.Itoa(int(k)+1))
	}
	return k
}

func (m *merger) add(events []nodeEvent) {
	for i := range events {
		e, k := &events[i], key(0)
		if e.kind != recording.Cleared {
			k = m.number(e.id)
		}
		switch e.kind {
		case recording.Read:
			m.log.Requests = append(m.log.Requests, read{At: e.at, Key: k, LoadMicros: m.loadTime[k]})
			m.reads, m.thinning = append(m.reads, recordedRead{node: e.node}), append(m.thinning, e.thinning)
		case recording.Loaded, recording.NotFound, recording.NotKept:
			m.learn(e, k)
		case recording.Held, recording.Set:
			m.learn(e, k)
			fallthrough
		default:
			m.changes = append(m.changes, change{at: e.at, age: fromSeconds32(e.age), took: fromSeconds32(e.took), key: k, node: e.node, kind: e.kind})
		}
	}
}

// learn notes what a load, or a value, tells of its key.
func (m *merger) learn(e *nodeEvent, k key) {
	about, life, stale := &m.keys[k], fromSeconds32(e.life), fromSeconds32(e.stale)
	if e.kind != recording.Set {
		m.loadTime[k] = microseconds(e.took)
		m.loads = append(m.loads, m.loadTime[k])
	}
	about.class = cmp.Or(m.nodes[e.node].classes[e.class], about.class)
	if e.kind == recording.NotKept || life <= 0 {
		about.notKept = true
		return
	}
	about.kept, about.notFound, about.life, about.stale = true, e.kind == recording.NotFound, life, 0
	if ttl := float64(m.header.TTL); !m.HTTP && float64(life) >= nearTTL*ttl*(1-m.jitter) && float64(life) <= ttl/nearTTL {
		about.life = 0
	}
	if (stale - m.stale).Abs() > time.Millisecond {
		about.stale = cmp.Or(stale, -1)
	}
	if m.HTTP && e.kind == recording.Loaded && life > 0 {
		m.lives = append(m.lives, life)
	}
}

func microseconds(seconds float32) uint32 {
	return uint32(min(max(1, float64(seconds)*1e6), math.MaxUint32))
}

// timeReads gives each read the time of its key's next load, if there is one. For a miss
// that is its own.
func (m *merger) timeReads(events []nodeEvent) {
	clear(m.loadTime)
	requests := m.log.Requests
	for _, e := range slices.Backward(events) {
		switch e.kind {
		case recording.Read:
			r := &requests[len(requests)-1]
			r.LoadMicros, requests = cmp.Or(m.loadTime[r.Key], r.LoadMicros), requests[:len(requests)-1]
		case recording.Loaded, recording.NotFound, recording.NotKept:
			m.loadTime[m.numbers[e.id]] = microseconds(e.took)
		}
	}
}

func (m *merger) lostAny() bool {
	return slices.ContainsFunc(m.nodes, func(n *recordedNode) bool { return n.lost > 0 })
}

func (m *merger) takeNotes() {
	note := func(format string, args ...any) { m.log.Notes = append(m.log.Notes, fmt.Sprintf(format, args...)) }
	for _, n := range m.nodes {
		if n.cut {
			note("%s is cut short, and was read up to %v.", n.name, n.end.Round(time.Millisecond))
		}
		if n.lost > 0 {
			note("%s lost %d events to a slow writer, so the replay has too few reads and loads.", n.name, n.lost)
		}
	}
	if m.header.Fleet && len(m.nodes) == 1 {
		note("The cache shares a tier. Without the other nodes' recordings, the replay makes the loads that they spared it.")
	}
}

func (m *merger) workload(allBegun time.Duration) Workload {
	w := Replay(m.log)
	w.Recording, w.TTL, w.StaleIfError, w.Instances, w.LoadSigma = m.Recording, m.header.TTL, m.header.StaleIfError, len(m.nodes), 0
	if len(m.loads) > 0 {
		w.LoadTime = time.Duration(median(m.loads)) * time.Microsecond
	}
	if len(m.lives) > 0 { // only for the length of the warm-up, and the rivals' settings
		w.TTL = max(time.Second, median(m.lives).Round(time.Second))
	}
	if m.header.Fleet {
		w.Tier = LockedTier
	}
	if span := logSpan(m.log); allBegun < span {
		if w.Warmup = allBegun; span-allBegun >= 4*w.TTL {
			w.Warmup += w.TTL
		}
	}
	w.MaxEntries = m.header.MaxEntries
	fullest := slices.MaxFunc(slices.Concat(m.totals...), func(a, b totalsAt) int { return cmp.Compare(a.Bytes, b.Bytes) })
	if m.header.MaxBytes > 0 && fullest.Bytes > 0 {
		fitting := int(min(float64(m.header.MaxBytes)/float64(fullest.Bytes)*float64(fullest.Entries), math.MaxInt32))
		w.MaxEntries = min(max(1, fitting), cmp.Or(w.MaxEntries, math.MaxInt))
	}
	for _, k := range m.keys {
		if k.life != 0 {
			m.OwnLives += 1 / float64(len(m.keys))
		}
	}
	return w
}

// median sorts values.
func median[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}
