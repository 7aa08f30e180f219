package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/entry"
	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/tier"
)

const (
	// recheckBatch is how many copies the tier is asked about in one call.
	recheckBatch = 4096
	// recheckPause is the wait before asking again about copies that got no answer.
	recheckPause = 100 * time.Millisecond
	// expirySlack is more than a copy can outlive the tier's value.
	expirySlack = time.Second
)

// rechecks runs one recheck at a time, on a goroutine that lasts only as long.
//
// After a gap, the tier has already applied the invalidations that it kept. A recheck
// is for those that it did not: from a node that died half way through one, or too long
// ago. It compares each copy with the tier's value, while reads go on being served.
type rechecks struct {
	mu              sync.Mutex
	running, wanted bool
	incomplete      bool          // a gap that is being rechecked was tier.Gap.Incomplete
	anyLost         bool          // the tier has lost data,
	lostAt          clock.Instant // and this is when the node last learnt so
}

func (n *Node[K, V]) recheck(gap tier.Gap) {
	if gap.Incomplete && !gap.DataLost {
		// A load in flight may have been invalidated, and has no entry to check yet.
		for _, key := range n.watched.all() {
			n.Core.Drop(key)
		}
	}
	now, r := n.Watch.Now(), &n.rechecks
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted, r.incomplete = true, r.incomplete || gap.Incomplete
	if gap.DataLost {
		r.anyLost, r.lostAt = true, now
	}
	if !r.running {
		r.running = true
		go func() {
			<-n.joined
			for r.next() {
				n.recheckAll()
			}
		}()
	}
}

// next reports whether there is another recheck to run.
func (r *rechecks) next() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running, r.incomplete, r.wanted = r.wanted, r.wanted && r.incomplete, false
	return r.running
}

// gapFor returns what is known of the gaps, for a copy that was loaded at born.
func (r *rechecks) gapFor(born clock.Instant) tier.Gap {
	r.mu.Lock()
	defer r.mu.Unlock()
	return tier.Gap{Incomplete: r.incomplete, DataLost: r.anyLost && born <= r.lostAt}
}

func (n *Node[K, V]) recheckAll() {
	var lost []lostCopy[K]
	for entries := n.Core.Entries(); len(entries) > 0; {
		var unanswered []*entry.Entry[K, V]
		for some := range slices.Chunk(entries, recheckBatch) {
			if link := n.Health(); link.BreakerOpen || link.Pending > 0 || n.Core.Closed() {
				unanswered = append(unanswered, some...)
			} else {
				unanswered = append(unanswered, n.recheckSome(some, &lost)...)
			}
		}
		if entries = unanswered; len(entries) > 0 {
			select {
			case <-time.After(recheckPause):
			case <-n.closed:
				return
			}
		}
	}
	n.reloadLevelly(lost)
}

// recheckSome returns the entries about which the tier could not be asked.
func (n *Node[K, V]) recheckSome(entries []*entry.Entry[K, V], lost *[]lostCopy[K]) (unanswered []*entry.Entry[K, V]) {
	var (
		asked  []*entry.Entry[K, V]
		copies []tier.Copy
	)
	for _, e := range entries {
		name, err := n.name(e.Key)
		if version := core.CopyOf(e).Version; err == nil && version != 0 {
			asked, copies = append(asked, e), append(copies, tier.Copy{Name: name, Version: version, Tags: e.Tags()})
		} else { // it never was in the tier
			n.judgeAbsent(e, lost)
		}
	}
	mark := n.Core.MarkTags()
	for i, a := range n.session.Read(context.Background(), copies) {
		switch e := asked[i]; a.Verdict {
		case tier.Current:
		case tier.Absent:
			n.judgeAbsent(e, lost)
		case tier.Found: // a refresh or a Set; taking it now spares the next read a wait
			if out, ok := n.adopt(e.Key, copies[i].Name, a); ok {
				n.Core.ReplaceCopy(core.CopyOf(e), &out, mark, n.Watch.Now())
			} else {
				n.Core.DeleteCopy(core.CopyOf(e))
			}
		default:
			unanswered = append(unanswered, e)
		}
	}
	return unanswered
}

// judgeAbsent decides about a copy that the tier does not have.
func (n *Node[K, V]) judgeAbsent(e *entry.Entry[K, V], lost *[]lostCopy[K]) {
	gap, c := n.rechecks.gapFor(e.Born), core.CopyOf(e)
	// The tier is sure to hold only live values that were shared. Of any other, its absence says nothing.
	expected := c.Version != 0 && e.Live(n.Watch.Now().Add(expirySlack))
	switch {
	case gap.DataLost:
		c.Key = n.Core.CopyKey(c.Key) // it may wait for longer than its entry lives
		*lost = append(*lost, lostCopy[K]{Copy: c, name: e.Name(), life: e.Expiry.Sub(e.Born)})
	case expected || gap.Incomplete || c.Version == fromSnapshot:
		n.Core.DeleteCopy(c)
	}
}
