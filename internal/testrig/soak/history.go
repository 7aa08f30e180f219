// Package soak judges what a fleet of proxies did under faults.
//
// Its test runs three proxies, Redis and three origins, breaks each in turn, writes
// down a [History], and gives it to [Check]:
//
//	go test ./internal/testrig/soak -soak 10m -timeout 20m -v
//
// The proxies are Caddy, with a site for each origin. With -soak.origins 1 they are
// xfetch proxy. The origins and all clients are in the test's process, so every time
// in a history is on one monotonic clock.
package soak

import (
	"slices"
	"time"
)

// History is all that was seen of a run from outside the proxies.
type History struct {
	Length   time.Duration
	Versions map[int]Version // by the number that the origin put in the header
	Requests []Request
	Purges   []Purge
	Outages  []Outage
	Samples  []Sample
}

// Span is a stretch of time since the start of the run.
type Span struct{ From, To time.Duration }

func (s Span) overlaps(other Span) bool { return s.From <= other.To && other.From <= s.To }

// Page is what a client may ask for. User is empty if everybody gets the same
// page, and Language if it does not vary.
type Page struct {
	Origin               int // all have the same paths
	Path, User, Language string
}

// Version is one answer of the origin. A 304 is a new version with the same body.
type Version struct {
	Span
	Page
	Terms
	Tag      string
	Checksum uint32
	Broken   bool // the origin broke off its body
}

// Terms say for how long a version may be reused. A user's own page may not be.
type Terms struct{ MaxAge, StaleWhileRevalidate, StaleIfError time.Duration }

// Request is one read, and what came of it.
type Request struct {
	Span
	Page
	Proxy       int
	Failure     string // empty for a 200 that was read to its end
	Version     int
	Checksum    uint32
	CacheStatus string
}

// Purge is a purge of a path, of a tag, or with neither of everything.
type Purge struct {
	Span
	Proxy     int
	Path, Tag string
	Confined  bool // to the site of Origin
	Origin    int
	Reach     Reach
}

func (p Purge) covers(v Version) bool {
	return (p.Path == "" || p.Path == v.Path) && (p.Tag == "" || p.Tag == v.Tag) && (!p.Confined || p.Origin == v.Origin)
}

// Reach is how far the proxy said that a purge had got.
type Reach int

const (
	Unanswered Reach = iota
	OwnNode          // 502: it has yet to reach Redis
	Fleet            // 200
)

// Fault is a way to break the fleet.
type Fault string

const (
	RedisKilled    Fault = "Redis killed" // and comes back empty
	RedisRestarted Fault = "Redis restarted with its data"
	LinksDropped   Fault = "Redis drops its connections"
	RedisPaused    Fault = "Redis paused"
	ProxyKilled    Fault = "proxy killed"
	ProxyFrozen    Fault = "proxy frozen"
	OriginFails    Fault = "origin answers 503"
	OriginDrops    Fault = "origin drops connections"
	OriginBreaks   Fault = "origin breaks off bodies"
	OriginHangs    Fault = "origin hangs"
)

// Outage lasts from just before a fault is made until just after it is undone.
type Outage struct {
	Span
	Fault  Fault
	Proxy  int // for a fault of a proxy
	Origin int // for a fault of an origin
}

func (o Outage) ofRedis() bool {
	return slices.Contains([]Fault{RedisKilled, RedisRestarted, LinksDropped, RedisPaused}, o.Fault)
}

func (o Outage) ofOrigin() bool {
	return slices.Contains([]Fault{OriginFails, OriginDrops, OriginBreaks, OriginHangs}, o.Fault)
}

func (o Outage) ails(origin int) bool   { return o.ofOrigin() && o.Origin == origin }
func (o Outage) kills(proxy int) bool   { return o.Fault == ProxyKilled && o.Proxy == proxy }
func (o Outage) freezes(proxy int) bool { return o.Fault == ProxyFrozen && o.Proxy == proxy }

// during reports whether an outage that matches overlaps a span.
func (h *History) during(s Span, matches func(Outage) bool) bool {
	return slices.ContainsFunc(h.Outages, func(o Outage) bool { return o.overlaps(s) && matches(o) })
}

// Sample is a reading of one proxy's metrics.
type Sample struct {
	At                    time.Duration
	Proxy                 int
	HeapBytes, CacheBytes int // the live heap, and the part that stored responses account for
	Goroutines            int
}
