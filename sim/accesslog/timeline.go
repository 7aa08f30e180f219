package accesslog

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/xfetch/xfetch/internal/chunked"
)

// finish checks the log as a whole, and puts its requests in order.
func (c *collector) finish(ctx context.Context) (*Log, error) {
	if c.requests.Len() == 0 {
		return nil, c.log.whyEmpty()
	}
	requests := c.requests.Slice()
	if err := sortRequests(ctx, requests, byTime); err != nil {
		return nil, err
	}
	if requests = withoutWildTimes(requests); len(requests) < c.requests.Len() {
		for i := range c.requests.Len() {
			if at := c.requests.At(i).At; at < requests[0].At || at > requests[len(requests)-1].At {
				source, _ := slices.BinarySearch(c.ends, i+1)
				c.skip(source, int(*c.lines.At(i)), flawWildTime)
			}
		}
	}
	c.requests, c.lines = chunked.List[Request]{}, chunked.List[uint32]{}

	if err := c.settleTies(ctx, requests, c.step); err != nil {
		return nil, err
	}
	start := requests[0].At
	for i := range requests {
		requests[i].At -= start
	}
	log := c.log
	log.Start, log.Requests, log.Keys = time.Unix(0, int64(start)).In(cmp.Or(c.times.shown, time.UTC)), requests, c.keys.renumber(requests)
	return &log, nil
}

// whyEmpty explains a log that has no request to replay.
func (l *Log) whyEmpty() error {
	var causes []string
	if l.LeftOut > 0 {
		causes = append(causes, fmt.Sprintf("%d requests were left out by status or path (see --status, --include and --exclude), or bypassed the cache", l.LeftOut))
	}
	if l.OtherMethods > 0 {
		causes = append(causes, fmt.Sprintf("only GET and HEAD are replayed, and %d requests have other methods", l.OtherMethods))
	}
	if l.NoRequest > 0 {
		causes = append(causes, fmt.Sprintf("%d lines are for clients that sent no valid request", l.NoRequest))
	}
	if l.Skipped > 0 {
		causes = append(causes, fmt.Sprintf("%d lines were skipped; on line %d, %s", l.Skipped, l.FirstSkippedLine, l.FirstSkippedReason))
	}
	if l.FirstSkippedReason == string(flawMethod) {
		causes = append(causes, "name its field with --method-field, or give --method-field none if all are GETs")
	}
	return fmt.Errorf("no usable line: %s", cmp.Or(strings.Join(causes, "; "), "the log has a header and no rows"))
}

func byTime(a, b Request) int { return cmp.Compare(a.At, b.At) }

// sortRequests is a sort that ctx can stop: once it has ended, all requests
// compare equal, which the sort gets through in linear time.
func sortRequests(ctx context.Context, requests []Request, compare func(a, b Request) int) error {
	const checkEvery = 1 << 16
	calls, stopped := 0, false
	slices.SortFunc(requests, func(a, b Request) int {
		if calls++; calls%checkEvery == 0 {
			stopped = ctx.Err() != nil
		}
		if stopped {
			return 0
		}
		return compare(a, b)
	})
	return ctx.Err()
}

// withoutWildTimes drops the few requests at either end that lie far from all
// others, as from a clock that was not set. One would stretch a replay over years.
func withoutWildTimes(sorted []Request) []Request {
	const fewestToJudge = 5
	if len(sorted) < fewestToJudge {
		return sorted
	}
	few := max(1, len(sorted)/100)
	first, last := few, len(sorted)-1-few
	near := func(a, b Request) bool {
		gap := b.At - a.At
		return gap <= 24*time.Hour || gap/10 <= sorted[last].At-sorted[first].At
	}
	for first > 0 && near(sorted[first-1], sorted[first]) {
		first--
	}
	for last < len(sorted)-1 && near(sorted[last], sorted[last+1]) {
		last++
	}
	return sorted[first : last+1]
}

// settleTies orders the requests that share a time, and spreads those on a whole
// step over that step. The offsets are random, as even spacing would hide the
// near-collisions that cause stampedes. They depend on the key and the time
// alone, so that the order of the lines does not matter.
func (c *collector) settleTies(ctx context.Context, sorted []Request, step time.Duration) error {
	hash := func(r Request) uint64 { return *c.keys.hashes.At(int(r.Key)) }
	byTimeAndKey := func(a, b Request) int {
		if a.At != b.At {
			return cmp.Compare(a.At, b.At)
		}
		if a.Key != b.Key {
			return cmp.Compare(hash(a), hash(b))
		}
		return cmp.Compare(a.LoadMicros, b.LoadMicros)
	}
	for len(sorted) > 0 {
		start, length := sorted[0].At, 1
		limit := start + 1
		if step > 0 {
			limit = start.Truncate(step) + step
		}
		for length < len(sorted) && sorted[length].At < limit {
			length++
		}
		group := sorted[:length]
		sorted = sorted[length:]
		if err := sortRequests(ctx, group, byTimeAndKey); err != nil {
			return err
		}
		if step == 0 || start%step != 0 {
			continue
		}
		var random rand.PCG
		for i := 0; i < length && group[i].At == start; i++ {
			if i == 0 || group[i].Key != group[i-1].Key {
				random.Seed(hash(group[i]), uint64(start))
			}
			group[i].At += time.Duration(random.Uint64() % uint64(step))
		}
		if err := sortRequests(ctx, group, byTimeAndKey); err != nil {
			return err
		}
	}
	return nil
}
