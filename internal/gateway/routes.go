package gateway

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/internal/route"
)

// Clients make up hosts, paths and the names of cookies, so each has a bound.
const (
	maxRoutes  = 1024
	maxResults = 32 // of one route, past which a new one has no credential's name
	maxName    = 100
)

// Routes counts requests by host and route, for an operator who asks why the hit ratio is
// low. Its zero value is ready for use.
//
// When it is full, it forgets the quieter half. A route's counts are exact from when it was
// last taken in, which for a busy one is the start.
type Routes struct {
	mu    sync.RWMutex // before any row's
	byKey map[routeKey]*routeRow
}

type routeKey struct{ host, route string }

type routeRow struct {
	requests atomic.Uint64
	// aged is the part of requests that no longer helps the row to stay. Without it,
	// routes that were once busy would keep out those that are busy now. Under Routes.mu.
	aged uint64

	mu     sync.Mutex
	misses map[result]uint64 // the rest of requests are hits
}

type result struct {
	outcome    httpcache.Outcome
	reason     httpcache.Reason
	credential string
}

// Note counts a request. Give it the host and the path that the client asked for.
func (t *Routes) Note(host, path string, report httpcache.Report) {
	row := t.row(routeKey{clip(strings.ToLower(host)), route.Of(path)})
	if report.Outcome == httpcache.OutcomeHit {
		row.requests.Add(1)
		return
	}
	row.mu.Lock()
	defer row.mu.Unlock()
	row.requests.Add(1)
	how := result{report.Outcome, report.Reason, clip(report.Credential)}
	if row.misses[how] == 0 && len(row.misses) >= maxResults {
		how.credential = ""
	}
	how.credential = strings.Clone(how.credential)
	row.misses[how]++
}

func clip(name string) string { return name[:min(len(name), maxName)] }

func (t *Routes) row(key routeKey) *routeRow {
	t.mu.RLock()
	row := t.byKey[key]
	t.mu.RUnlock()
	if row != nil {
		return row
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if row = t.byKey[key]; row == nil {
		if t.byKey == nil || len(t.byKey) >= maxRoutes {
			t.byKey = busierHalf(t.byKey)
		}
		row = &routeRow{misses: map[result]uint64{}}
		t.byKey[routeKey{strings.Clone(key.host), key.route}] = row
	}
	return row
}

func busierHalf(rows map[routeKey]*routeRow) map[routeKey]*routeRow {
	recent := make(map[routeKey]uint64, len(rows))
	for key, row := range rows {
		recent[key] = row.requests.Load() - row.aged
	}
	ranked := slices.SortedFunc(maps.Keys(rows), func(a, b routeKey) int { return cmp.Compare(recent[b], recent[a]) })
	kept := map[routeKey]*routeRow{}
	for _, key := range ranked[:len(ranked)/2] {
		kept[key] = rows[key]
		kept[key].aged += (recent[key] + 1) / 2
	}
	return kept
}

// RouteCounts is a route, as the admin API lists it.
type RouteCounts struct {
	Host     string        `json:"host"`
	Route    string        `json:"route"`
	Requests uint64        `json:"requests"`
	Results  []ResultCount `json:"results"` // the commonest first
}

// ResultCount is how many of a route's requests were answered in one way.
type ResultCount struct {
	Outcome    string `json:"outcome"`
	Reason     string `json:"reason,omitempty"`
	Credential string `json:"credential,omitempty"`
	Requests   uint64 `json:"requests"`
}

// Busiest returns up to limit routes, with the busiest first.
func (t *Routes) Busiest(limit int) []RouteCounts {
	t.mu.RLock()
	list := make([]RouteCounts, 0, len(t.byKey))
	for key, row := range t.byKey {
		list = append(list, row.counts(key))
	}
	t.mu.RUnlock()
	slices.SortFunc(list, func(a, b RouteCounts) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Route, b.Route))
	})
	return list[:min(limit, len(list))]
}

func (row *routeRow) counts(key routeKey) RouteCounts {
	row.mu.Lock()
	defer row.mu.Unlock()
	counts := RouteCounts{Host: key.host, Route: key.route, Requests: row.requests.Load()}
	hits := counts.Requests
	for how, n := range row.misses {
		counts.Results = append(counts.Results, ResultCount{how.outcome.String(), how.reason.String(), how.credential, n})
		hits -= n
	}
	if hits > 0 {
		counts.Results = append(counts.Results, ResultCount{Outcome: httpcache.OutcomeHit.String(), Requests: hits})
	}
	slices.SortFunc(counts.Results, func(a, b ResultCount) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Outcome+a.Reason+a.Credential, b.Outcome+b.Reason+b.Credential))
	})
	return counts
}
