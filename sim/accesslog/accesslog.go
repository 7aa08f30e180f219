// Package accesslog reads HTTP access logs as a sequence of cache reads.
package accesslog

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"time"
)

// Request is one GET or HEAD request.
type Request struct {
	At         time.Duration // since the first request
	Key        uint32        // index into Log.Keys
	LoadMicros uint32        // the response time; 0 if none was logged
}

// Log is the replayable part of an access log.
type Log struct {
	Format   string
	Start    time.Time // of the first request
	Requests []Request // sorted by At; never empty
	Keys     []string  // untrusted text: escape it before showing it

	Skipped            int // lines that could not be read
	FirstSkippedLine   int // counted from 1
	FirstSkippedReason string
	OtherMethods       int // requests that are neither GET nor HEAD

	// Notes are sentences for the user on what was assumed or left out.
	Notes []string
}

var commonLine = regexp.MustCompile(`\[([^\]]+)\] "(\w+) (\S+)`)

// Read reads a log in the common or combined format, plain or gzipped.
func Read(ctx context.Context, r io.Reader, opts Options) (*Log, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	log, keys, lines := &Log{Format: "common"}, map[string]uint32{}, bufio.NewScanner(r)
	for n := 1; lines.Scan() && ctx.Err() == nil; n++ {
		m := commonLine.FindStringSubmatch(lines.Text())
		if m == nil {
			m = make([]string, 4)
		}
		at, err := time.Parse("02/Jan/2006:15:04:05 -0700", m[1])
		if err != nil {
			if log.Skipped++; log.Skipped == 1 {
				log.FirstSkippedLine, log.FirstSkippedReason = n, "no time and request"
			}
			continue
		}
		if m[2] != "GET" && m[2] != "HEAD" {
			log.OtherMethods++
			continue
		}
		if _, ok := keys[m[3]]; !ok {
			keys[m[3]] = uint32(len(log.Keys))
			log.Keys = append(log.Keys, m[3])
		}
		log.Requests = append(log.Requests, Request{At: time.Duration(at.UnixNano()), Key: keys[m[3]]})
	}
	if err := cmp.Or(ctx.Err(), lines.Err()); err != nil {
		return nil, err
	}
	if len(log.Requests) == 0 {
		return nil, errors.New("the log has no GET or HEAD request")
	}
	slices.SortStableFunc(log.Requests, func(a, b Request) int { return cmp.Compare(a.At, b.At) })
	first := log.Requests[0].At
	log.Start = time.Unix(0, int64(first)).UTC()
	for i := range log.Requests {
		log.Requests[i].At -= first
	}
	return log, nil
}
