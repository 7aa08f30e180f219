package sim

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/xfetch/xfetch/internal/recording"
	"github.com/xfetch/xfetch/sim/accesslog"
)

// IsRecording reports whether a file with this start is a recording, plain or gzipped.
// A kilobyte is enough.
func IsRecording(start []byte) bool {
	r, err := unzipped(bytes.NewReader(start))
	if err != nil {
		return false
	}
	magic := make([]byte, len(recording.Magic))
	_, _ = io.ReadFull(r, magic) // too few bytes do not match
	return string(magic) == recording.Magic
}

func unzipped(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

// ReplayRecordings returns the workload that replays what Cache.Record wrote, with that
// cache's options. Several sources are the nodes of one fleet. One that is cut short is
// read up to there. It stops soon after ctx ends, unless a source blocks.
func ReplayRecordings(ctx context.Context, sources []accesslog.Source) (Workload, error) {
	if len(sources) == 0 || len(sources) > maxInstances {
		return Workload{}, fmt.Errorf("sim: there must be between 1 and %d recordings, not %d", maxInstances, len(sources))
	}
	nodes, room := make([]*recordedNode, len(sources)), accesslog.MaxLines
	for i, source := range sources {
		node := &recordedNode{name: cmp.Or(source.Name, "recording "+strconv.Itoa(i+1))}
		if err := node.read(ctx, source, room); err != nil {
			return Workload{}, fmt.Errorf("%s: %w", node.name, err)
		}
		nodes[i], room = node, room-len(node.events)
	}
	if err := checkFleet(nodes); err != nil {
		return Workload{}, err
	}
	return mergeNodes(nodes)
}

// recordedNode is one recording.
type recordedNode struct {
	name    string
	header  recording.Header
	events  []nodeEvent // of keys, and Cleared
	classes []string
	totals  []totalsAt
	depth   int                   // of its final sample
	pinned  map[recording.ID]bool // nil once they are unpinned
	lost    uint64
	cut     bool
	end     time.Duration
}

// nodeEvent is a smaller recording.Event.
type nodeEvent struct {
	at                     time.Duration
	id                     recording.ID
	age, took, life, stale float32 // seconds
	kind                   recording.Kind
	thinning               uint8
	class, node            uint16
}

func (n *recordedNode) read(ctx context.Context, source io.Reader, room int) error {
	r, err := unzipped(source)
	if err != nil {
		return err
	}
	d, err := recording.NewDecoder(r)
	if err != nil {
		return err
	}
	n.header, n.totals = d.Header, []totalsAt{{}}
	n.pinned = map[recording.ID]bool{}
	classes := map[string]uint16{}
	for e := new(recording.Event); ; n.end = e.At {
		switch err := cmp.Or(d.Next(e), ctx.Err()); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			n.cut = errors.Is(err, io.ErrUnexpectedEOF)
			return nil
		case err != nil:
			return fmt.Errorf("%v into it: %w", n.end.Round(time.Millisecond), err)
		case len(n.events) >= room:
			return fmt.Errorf("the limit is %d events, over all recordings: record for less time", accesslog.MaxLines)
		}
		switch e.Kind {
		case recording.Sampled:
			n.depth = max(n.depth, int(e.Count))
		case recording.Unpinned:
			n.pinned = nil
		case recording.Lost:
			n.lost += e.Count
		case recording.Counted:
			n.totals = append(n.totals, totalsAt{e.At, e.Totals})
		default:
			if e.Pinned && n.pinned != nil {
				n.pinned[e.Key] = true
			}
			class, known := classes[e.Class]
			if !known {
				class, n.classes = uint16(len(n.classes)), append(n.classes, e.Class)
				classes[e.Class] = class
			}
			n.events = append(n.events, nodeEvent{
				at: e.At, id: e.Key, kind: e.Kind, thinning: e.Thinning, class: class,
				age: seconds32(e.Age), took: seconds32(e.Took), life: seconds32(e.Life), stale: seconds32(e.Stale),
			})
		}
	}
}

func seconds32(d time.Duration) float32 { return float32(d.Seconds()) }

// fromSeconds32 rounds to the microsecond, as a recording does.
func fromSeconds32(s float32) time.Duration {
	return nanoseconds(float64(s) * float64(time.Second)).Round(time.Microsecond)
}

// checkFleet refuses recordings that are not of one cache's nodes.
func checkFleet(nodes []*recordedNode) error {
	options := func(h recording.Header) recording.Header {
		h.Start, h.Secret, h.MaxEntries, h.MaxBytes = time.Time{}, "", 0, 0
		return h
	}
	first := nodes[0]
	for i, n := range nodes {
		same := func(other *recordedNode) bool {
			return other.header.Secret == n.header.Secret && other.header.Start.Equal(n.header.Start) && slices.Equal(other.totals, n.totals)
		}
		switch h := n.header; {
		case len(n.totals) < 2:
			return fmt.Errorf("%s: the recording is shorter than a second", n.name)
		case !slices.Contains([]string{"adaptive", "classic", "never"}, h.Refresh) || !(h.Jitter >= 0 && h.Jitter < 1) || h.StaleWhileRevalidate < 0:
			return fmt.Errorf("%s: the recording's header has options that no cache has", n.name)
		case options(h) != options(first.header):
			return fmt.Errorf("%s and %s are of caches with different options, so they cannot be merged", first.name, n.name)
		case h.Fleet && h.Secret != first.header.Secret:
			return fmt.Errorf("the keys of %s and %s cannot be matched: start the nodes' recordings within one minute, while Redis is up", first.name, n.name)
		case slices.ContainsFunc(nodes[:i], same):
			return fmt.Errorf("%s is a copy of another recording, and would double its traffic", n.name)
		}
	}
	return nil
}
