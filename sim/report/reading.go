package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
	"github.com/xfetch/xfetch/sim/internal/logkey"
)

// logNotes says how a log was understood, and what was left out or assumed.
func logNotes(w *sim.Workload, o Options) []string {
	log := w.Log
	if log == nil {
		return nil
	}
	if w.Recording != nil {
		return recordingNotes(w)
	}
	notes := []string{fmt.Sprintf("Read %s (%s).", counted(len(log.Requests), "GET or HEAD request"), formatsOf(log))}
	for _, r := range log.Readings {
		if fields := "Fields used: " + printable(strings.Join(r.Fields, ", ")) + "."; !slices.Contains(notes, fields) {
			notes = append(notes, fields)
		}
	}
	notes = append(notes, sampleKeys(log, o))
	notes = append(notes, loadTimeNotes(w)...)
	if log.OtherMethods > 0 {
		notes = append(notes, fmt.Sprintf("Left out %s whose method is not GET or HEAD.", counted(log.OtherMethods, "request")))
	}
	if log.NoRequest > 0 {
		notes = append(notes, fmt.Sprintf("Left out %s for which no valid request was sent, as by a probe.", counted(log.NoRequest, "line")))
	}
	if log.Skipped > 0 {
		place := fmt.Sprintf("line %d", log.FirstSkippedLine)
		if len(log.Readings) > 1 {
			place += " of " + printable(log.Readings[log.FirstSkippedSource].Name)
		}
		notes = append(notes, fmt.Sprintf("Skipped %s; the first is %s: %s.", counted(log.Skipped, "unreadable line"), place, printable(log.FirstSkippedReason)))
	}
	for _, note := range log.Notes {
		notes = append(notes, printable(note))
	}
	return notes
}

func formatsOf(log *accesslog.Log) string {
	var formats []string
	for _, r := range log.Readings {
		format := r.Format + " format"
		if r.Envelope != "" {
			format += fmt.Sprintf(", inside the field %q", r.Envelope)
		}
		if !slices.Contains(formats, format) {
			formats = append(formats, format)
		}
	}
	return printable(cmp.Or(strings.Join(formats, "; "), log.Format+" format"))
}

// SampleKeys is how many of a log's first keys a report of a run names.
const SampleKeys = 3

// sampleKeys shows the first keys, so that the reader can check how they were understood.
func sampleKeys(log *accesslog.Log, o Options) string {
	const longest = 72
	title, show := "Sample keys (--show-keys unmasks them): ", logkey.Mask
	if o.ShowKeys {
		title, show = "Sample keys: ", printable
	}
	return title + strings.Join(each(log.Keys[:min(len(log.Keys), SampleKeys)], func(key string) string { return shorten(show(key), longest) }), " ")
}

// loadTimesAssumed reports whether a log has no response times at all.
func loadTimesAssumed(w *sim.Workload) bool {
	return w.Log != nil && !slices.ContainsFunc(w.Log.Requests, func(r accesslog.Request) bool { return r.LoadMicros > 0 })
}

func loadTimeNotes(w *sim.Workload) []string {
	logged, untimed := loggedLoadTimes(w.Log), len(w.Log.Requests)-timedRequests(w)
	if len(logged) == 0 {
		return []string{fmt.Sprintf("The log has no response times, so load times are assumed: a median of %s; --load-time changes that.", duration(w.LoadTime))}
	}
	notes := []string{fmt.Sprintf("The median load time is %s.", duration(logged[len(logged)/2]))}
	if untimed > 0 {
		notes = append(notes, fmt.Sprintf("For %s with no response time, a load is assumed to take as long as another of its key, or else about %s (--load-time).",
			counted(untimed, "request"), duration(w.LoadTime)))
	}
	return notes
}

// loggedLoadTimes returns a log's response times in rising order: all of them, or
// for a long log an even sample.
func loggedLoadTimes(log *accesslog.Log) (times []time.Duration) {
	const sampled = 100_000
	stride, seen := len(log.Requests)/sampled+1, 0
	for _, r := range log.Requests {
		if r.LoadMicros == 0 {
			continue
		}
		if seen%stride == 0 {
			times = append(times, time.Duration(r.LoadMicros)*time.Microsecond)
		}
		seen++
	}
	slices.Sort(times)
	return times
}
