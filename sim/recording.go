package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/xfetch/xfetch/internal/recording"
)

// Recording is what the recordings of a running cache tell, beyond the reads in a
// workload's Log. [ReplayRecordings] makes one. It is immutable.
type Recording struct {
	Policy Policy // the cache's own
	HTTP   bool   // it is an HTTP cache, whose responses bring their own lifetimes
	// Sample says that one key in so many was recorded. Results are scaled up by it.
	Sample int
	// Thinned says that only some reads of the hottest keys were recorded. The rest are
	// made up, at the same rate.
	Thinned bool
	// OwnLives is the share of the keys that have a lifetime other than the TTL.
	OwnLives float64

	pins    int // keys that are pinned
	jitter  float64
	stale   time.Duration  // Options.StaleWhileRevalidate
	reads   []recordedRead // one for each of the Log's requests
	changes []change       // in order of time
	keys    []recordedKey
	totals  [][]totalsAt // by node
}

type recordedRead struct {
	node uint16
	// unseen reads of the key follow this one, within so many seconds.
	unseen, seconds float32
	invalidated     bool // the key is invalidated meanwhile
}

type recordedKey struct {
	class       string
	life, stale time.Duration // zero where the options apply
	kept        bool          // some value of it was stored
	notKept     bool          // some load of it stored nothing
	notFound    bool
	pinned      bool // it is one of the hottest, which are all recorded
}

// change is an event other than a read that changed what a node held.
type change struct {
	at, age, took time.Duration
	key           key
	node          uint16
	kind          recording.Kind
}

type totalsAt struct {
	at time.Duration
	recording.Totals
}

// FollowsTTL reports whether most keys have no lifetime of their own.
func (r *Recording) FollowsTTL() bool { return r.OwnLives < 0.5 }

// Counts are what the recorded cache itself counted, over all its keys.
type Counts struct{ Reads, Waited, Loads float64 }

// Actual returns what the recorded cache did in the counted time. The workload must have
// a Recording, and be that of a [Report] or a [Tuning].
func (w *Workload) Actual() Counts { return w.Recording.between(w.Warmup, w.end()) }

func (r *Recording) between(from, to time.Duration) (sum Counts) {
	for _, totals := range r.totals {
		first, last := countsAt(totals, from), countsAt(totals, to)
		sum.Reads += last.Reads - first.Reads
		sum.Waited += last.Waited - first.Waited
		sum.Loads += last.Loads - first.Loads
	}
	return sum
}

// countsAt interpolates between a node's totals. Past the last, it goes on at the last rate.
func countsAt(totals []totalsAt, at time.Duration) Counts {
	i, _ := slices.BinarySearchFunc(totals, at, func(t totalsAt, at time.Duration) int { return cmp.Compare(t.at, at) })
	i = min(max(i, 1), len(totals)-1)
	a, b := totals[i-1], totals[i]
	share := float64(at-a.at) / float64(max(1, b.at-a.at))
	between := func(a, b uint64) float64 { return float64(a) + share*(float64(b)-float64(a)) }
	return Counts{between(a.Reads, b.Reads), between(a.Waits, b.Waits), between(a.Loads, b.Loads)}
}

// ownPolicy returns that of the recorded cache, or else zero.
func (w *Workload) ownPolicy() Policy {
	if w.Recording == nil {
		return Policy{}
	}
	return w.Recording.Policy
}

// sample returns how many keys each of the workload's stands for.
func (w *Workload) sample() int {
	if w.Recording == nil {
		return 1
	}
	return w.Recording.Sample
}

// weight returns how many keys k stands for. r may be nil.
func (r *Recording) weight(k key) int {
	if r == nil || r.keys[k].pinned {
		return 1
	}
	return r.Sample
}

// shareOf returns the sample's share of a bound on entries. r may be nil.
func (r *Recording) shareOf(entries int) int {
	if r == nil || entries == 0 {
		return entries
	}
	pins := min(r.pins, entries/2)
	return ceilDiv(entries-pins, r.Sample) + pins
}

// readsOf returns how many reads of its own key the Log's request of that index stands for.
func (w *Workload) readsOf(request int) float64 {
	if w.Recording == nil {
		return 1
	}
	return 1 + float64(w.Recording.reads[request].unseen)
}

// Weight returns how many reads the Log's request of that index stands for, of all keys.
func (w *Workload) Weight(request int) float64 {
	return w.readsOf(request) * float64(w.Recording.weight(w.Log.Requests[request].Key))
}

// complete adds to a replay's result what only the recording's totals tell.
func (r *Recording) complete(result *Result, w *Workload) {
	result.PeakCalls *= r.Sample
	result.PeakEntries += max(0, result.PeakEntries-r.pins) * (r.Sample - 1)
	result.Requests = max(result.Waited, int64(w.Actual().Reads+0.5))
	series := &result.Series
	for i := range series.Reads {
		from, failed := w.Warmup+time.Duration(i)*series.Step, series.Reads[i]-series.Answered[i]
		series.Reads[i] = int(r.between(from, min(from+series.Step, w.end())).Reads + 0.5)
		series.Answered[i] = max(0, series.Reads[i]-failed)
	}
}
