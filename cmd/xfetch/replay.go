package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
)

// read returns the workload that replays the sources, which are all access logs or all recordings.
func (f *logFlags) read(ctx context.Context, sources logSources, stderr io.Writer) (sim.Workload, error) {
	type result struct {
		workload sim.Workload
		err      error
	}
	done := make(chan result, 1)
	go func() { // so that a pipe that blocks cannot delay an interrupt
		w, err := f.readRecordings(ctx, sources)
		done <- result{w, err}
	}()
	select {
	case <-ctx.Done():
		return sim.Workload{}, ctx.Err()
	case r := <-done:
		if !errors.Is(r.err, errNoRecording) {
			return r.workload, r.err
		}
	}
	log, err := f.readLogs(ctx, sources, stderr)
	return sim.Replay(log), err
}

var errNoRecording = errors.New("no source is a recording")

func (f *logFlags) readRecordings(ctx context.Context, sources logSources) (sim.Workload, error) {
	var recordings []accesslog.Source
	log := ""
	for _, s := range sources {
		if s.isRecording() {
			recordings = append(recordings, accesslog.Source{Name: s.name, Reader: s})
		} else {
			log = s.name
		}
	}
	switch {
	case recordings == nil:
		return sim.Workload{}, errNoRecording
	case log != "":
		return sim.Workload{}, fmt.Errorf("%s is a recording and %s is not, so their keys would never match", recordings[0].Name, log)
	case f.describesLog():
		return sim.Workload{}, errors.New("a recording has no paths, statuses or fields, so it takes none of the flags that describe a log")
	}
	return sim.ReplayRecordings(ctx, recordings)
}

// isRecording looks at the start of the source, and leaves it there to be read.
func (s *logSource) isRecording() bool {
	buffered := bufio.NewReader(s.ReadCloser)
	s.ReadCloser = struct {
		io.Reader
		io.Closer
	}{buffered, s.ReadCloser}
	start, _ := buffered.Peek(1 << 10) // an error comes again when the source is read
	return sim.IsRecording(start)
}
