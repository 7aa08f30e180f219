// Package accesslog reads HTTP access logs as a sequence of cache reads.
//
// It recognises the usual formats of web servers, gateways and Go routers, and
// JSON, logfmt, CSV and W3C logs with named fields, also inside a collector's
// envelope, and plain or gzipped. Damaged lines are skipped and counted. What
// could be read in two ways is an error that names the option that settles it.
package accesslog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// Limits on a log, with all its sources. Read refuses one that passes them.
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
// has no effect on the instant of Start, on Requests and the numbering of Keys.
type Log struct {
	Format   string    // of the first source, such as "combined", "caddy", "json" or "csv"
	Readings []Reading // one for each source
	Start    time.Time // of the first request; in Options.Location, or else at the log's own offset from UTC
	Requests []Request // sorted by At; never empty

	// Keys holds each key's host, path and query, in order of first use, with
	// unprintable bytes percent-encoded. They are untrusted text. In a log with
	// more names than are worth their memory, the rarest are "#" and a number.
	Keys []string

	Skipped            int // lines that could not be read
	FirstSkippedSource int // index into Readings
	FirstSkippedLine   int // counted from 1
	FirstSkippedReason string
	NoRequest          int // whole lines for a client that sent nothing, or what was not HTTP
	OtherMethods       int // requests that are neither GET nor HEAD
	LeftOut            int // those that Options.Keep refused, or that bypassed the XFetch proxy's cache

	// Notes are sentences for the user on what was assumed or left out.
	Notes []string
}

// Reading says how one source was understood. Its text is untrusted.
type Reading struct {
	Name, Format string
	Envelope     string   // the field of a collector's records that held the lines, if any
	Fields       []string // those in use, such as "path" or "duration from request_time"
}

// Source is one file of a log. Its errors begin with its name, if it has one.
type Source struct {
	Name string
	io.Reader
}

// Read reads a whole log. It returns as soon as ctx ends, even if r blocks; so
// after an error, one call to r.Read may still be under way.
func Read(ctx context.Context, r io.Reader, opts Options) (*Log, error) {
	return Merge(ctx, []Source{{Reader: r}}, opts)
}

// Merge is [Read] for several files, such as those of each server or day. Their
// formats may differ. Empty ones, which rotation leaves, are passed over.
func Merge(ctx context.Context, sources []Source, opts Options) (*Log, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	c := &collector{opts: &opts, times: newTimeReader(&opts), unit: unitNamed(opts.DurationUnit)}
	c.total.progress = opts.Progress
	for i, source := range sources {
		err := c.read(ctx, source)
		switch {
		case err == nil, errors.Is(err, errEmpty) && (len(c.ends) > 0 || i < len(sources)-1):
		case source.Name == "":
			return nil, err
		default:
			return nil, fmt.Errorf("%s: %w", source.Name, err)
		}
		if c.withHosts != "" && c.withoutHosts != "" {
			return nil, fmt.Errorf("%s logs hosts and %s does not, so their keys would never match: give --host-field none", c.withHosts, c.withoutHosts)
		}
	}
	return c.finish(ctx)
}

func (c *collector) read(ctx context.Context, source Source) error {
	in := newInput(ctx, source, &c.total)
	defer in.close()
	sample, err := in.sample()
	if err != nil {
		return err
	}
	if c.format, err = detect(sample, c.opts); err != nil {
		return err
	}
	c.evidence = evidence{}
	for _, l := range sample {
		if err := c.add(l); err != nil {
			return err
		}
	}
	for l, ok := in.next(); ok; l, ok = in.next() {
		if err := c.add(l); err != nil {
			return err
		}
	}
	c.dropOpenRow()
	if err := cmp.Or(in.err(), c.evidence.checkTimes(), c.evidence.checkDurations()); err != nil {
		return err
	}
	if in.truncated {
		c.note("The gzip file is cut short or has stray bytes at its end; the lines before that were read.")
	}
	c.endSource(source.Name)
	return nil
}

func (c *collector) endSource(name string) {
	e, f := &c.evidence, c.format
	e.settleDates(&c.requests)
	c.note(append(f.notes, e.notes()...)...)
	reading := Reading{Name: name, Format: f.name, Envelope: f.envelope}
	for r, field := range f.fields[:roleKind] {
		if field == fixedPlace || field == roleNames[r] {
			reading.Fields = append(reading.Fields, roleNames[r])
		} else if field != "" {
			reading.Fields = append(reading.Fields, roleNames[r]+" from "+field)
		}
	}
	if 2*e.hosts > e.requests {
		c.withHosts = cmp.Or(name, "one source")
	} else if e.requests > 0 {
		c.withoutHosts = cmp.Or(name, "another")
	}
	c.log.Format, c.log.Readings = cmp.Or(c.log.Format, f.name), append(c.log.Readings, reading)
	c.ends, c.step = append(c.ends, c.requests.Len()), max(c.step, e.step())
}
