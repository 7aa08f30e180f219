package report

import (
	"fmt"

	"github.com/xfetch/xfetch/sim"
)

// recordingNotes says how a recording was replayed.
func recordingNotes(w *sim.Workload) []string {
	r := w.Recording
	notes := []string{fmt.Sprintf("Read a recording of a cache that ran with %s.", r.Policy.Label())}
	if r.Sample > 1 {
		notes = append(notes, fmt.Sprintf("It holds one key in %s, so counts are scaled up by that, and peaks are rough.", count(r.Sample)))
	}
	if r.Thinned {
		notes = append(notes, "It holds some of the reads of the hottest keys. The rest are made up, at the same rate.")
	}
	if r.OwnLives >= 0.01 {
		notes = append(notes, fmt.Sprintf("%s of its keys have a lifetime of their own, which no TTL changes.", percent(r.OwnLives)))
	}
	return append(notes, each(w.Log.Notes, printable)...)
}

// againstTheCache sets the replay of a recorded cache's own options beside what that cache
// counted, which shows how far to trust the rest. own is nil if those were not run.
func againstTheCache(w *sim.Workload, own *sim.Result) []string {
	if w.Recording == nil {
		return nil
	}
	actual := w.Actual()
	text := fmt.Sprintf("In the recorded cache, %s of reads waited, and the origin got %s.",
		percent(actual.Waited/max(1, actual.Reads)), counted(int64(actual.Loads+0.5), "load"))
	if own != nil {
		text += fmt.Sprintf(" The replay with %s has %s and %s.", own.Label(), percent(own.WaitedShare()), count(own.Loads))
	}
	return []string{text}
}

func (c runContent) againstTheCache() []string {
	for i, r := range c.Results {
		if c.Workload.Recording != nil && r.Policy == c.Workload.Recording.Policy {
			return againstTheCache(&c.Workload, &c.Results[i])
		}
	}
	return againstTheCache(&c.Workload, nil)
}

func (c sweepContent) againstTheCache() []string {
	if c.Workload.Recording == nil {
		return nil
	}
	own, _ := c.Point(c.Workload.Recording.Policy)
	return againstTheCache(&c.Workload, own.First)
}
