// Package accesslog reads HTTP access logs as a sequence of cache reads.
//
// It recognises the common and combined formats of Apache and nginx, Envoy's
// default format, AWS load balancer logs, JSON lines, and CSV or TSV with a
// header, each plain or gzipped. Damaged lines are skipped and counted. What
// could be read in two ways is an error that names the option that settles it.
package accesslog

import (
	"context"
	"io"
	"time"
)

// Limits on a log. Read refuses one that passes them.
const (
	// MaxLineBytes is far above the request sizes that web servers accept.
	MaxLineBytes = 1 << 20
	// MaxLines stops an endless stream before it takes the machine's memory.
	MaxLines = 50_000_000
)

// Request is one GET or HEAD request.
type Request struct {
	At         time.Duration // since the first request
	Key        uint32        // index into Log.Keys
	LoadMicros uint32        // the response time; 0 if none was logged
}

// Log is the replayable part of an access log. The order of the log's lines
// has no effect on Start, Requests and the numbering of Keys.
type Log struct {
	Format   string    // "common", "combined", "envoy", "alb", "caddy", "traefik", "json", "csv" or "tsv"
	Start    time.Time // of the first request, in UTC
	Requests []Request // sorted by At; never empty

	// Keys holds each key's host, path and query, in order of first use, with
	// unprintable bytes percent-encoded. They are untrusted text. In a log with
	// more names than are worth their memory, the rarest are "#" and a number.
	Keys []string

	Skipped            int // lines that could not be read
	FirstSkippedLine   int // counted from 1
	FirstSkippedReason string
	OtherMethods       int // requests that are neither GET nor HEAD

	// Notes are sentences for the user on what was assumed or left out.
	Notes []string
}

// Read reads a whole log. It returns as soon as ctx ends, even if r blocks; so
// after an error, one call to r.Read may still be under way.
func Read(ctx context.Context, r io.Reader, opts Options) (*Log, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	in := newInput(ctx, r, opts.Progress)
	defer in.close()

	sample, err := in.sample()
	if err != nil {
		return nil, err
	}
	format, err := detect(sample, &opts)
	if err != nil {
		return nil, err
	}
	c := newCollector(format, &opts)
	for _, l := range sample {
		if err := c.add(l); err != nil {
			return nil, err
		}
	}
	for l, ok := in.next(); ok; l, ok = in.next() {
		if err := c.add(l); err != nil {
			return nil, err
		}
	}
	if err := in.err(); err != nil {
		return nil, err
	}
	if in.truncated {
		c.note("The gzip file is cut short or has stray bytes at its end; the lines before that were read.")
	}
	return c.finish(ctx)
}

func (l *Log) skip(line int, reason string) {
	l.Skipped++
	if l.FirstSkippedLine == 0 || line < l.FirstSkippedLine {
		l.FirstSkippedLine, l.FirstSkippedReason = line, reason
	}
}
