package sim

import (
	"cmp"
	"maps"
	"slices"

	"github.com/xfetch/xfetch/sim/internal/logkey"
)

// OtherRoutes names the rest of a log, after its busiest routes.
const OtherRoutes = "(others)"

const (
	routesListed = 8
	// maxRoutesCounted bounds the memory for a log in which most paths are a route of their own.
	maxRoutesCounted = 100_000
)

// Route is the result for the keys whose paths are the same but for their IDs.
type Route struct {
	Pattern               string // such as "/images/*", spelt as in a rule; or a recorded class, which is untrusted text
	Reads                 int64
	Keys                  int
	Baseline, Recommended RouteResult
}

// RouteResult is a mean over seeds.
type RouteResult struct {
	Waited    float64 // the share of the route's reads
	LoadShare float64 // origin loads for each of them
}

type routeCount struct{ waited, loads int64 }

// routeOf returns a logged key's route, or a recorded key's class.
func (w *Workload) routeOf(k int) string {
	if w.Recording != nil {
		return cmp.Or(w.Recording.keys[k].class, "*")
	}
	return logkey.Route(w.Log.Keys[k])
}

// findRoutes returns the busiest routes of a log, then [OtherRoutes], and each key's place among them.
func findRoutes(w *Workload) (patterns []string, places []uint8) {
	readsOf := w.readsByKey()
	reads := map[string]int64{}
	for k := range w.Log.Keys {
		// The root's prefix would overlap every other route.
		if r := w.routeOf(k); r != "*" && r != "/*" && (len(reads) < maxRoutesCounted || reads[r] > 0) {
			reads[r] += int64(readsOf[k]) * int64(w.Recording.weight(key(k)))
		}
	}
	busiest := slices.SortedFunc(maps.Keys(reads), func(a, b string) int {
		return cmp.Or(cmp.Compare(reads[b], reads[a]), cmp.Compare(a, b))
	})
	busiest = busiest[:min(len(busiest), routesListed)]
	places = make([]uint8, w.Keys)
	for k := range w.Log.Keys {
		place := slices.Index(busiest, w.routeOf(k))
		if place < 0 {
			place = len(busiest)
		}
		places[k] = uint8(place)
	}
	return append(busiest, OtherRoutes), places
}

func (s *sweeper) routes(t *Tuning) []Route {
	w := &s.workload
	if w.Log == nil {
		return nil
	}
	routes, seen := make([]Route, len(s.keys.routes)), make([]bool, w.Keys)
	reads := make([]float64, len(routes))
	for i, r := range w.replayed() {
		if route := &routes[s.keys.routeOf[r.Key]]; r.At >= w.Warmup {
			reads[s.keys.routeOf[r.Key]] += w.Weight(i)
			if !seen[r.Key] {
				route.Keys += w.Recording.weight(r.Key)
			}
			seen[r.Key] = true
		}
	}
	recommended := slices.Index(s.policies, t.Recommendation.Point.Policy)
	for i := range routes {
		mean := func(policy int) (sum RouteResult) {
			reads := max(1, reads[i]) * float64(len(s.trials))
			for _, trial := range s.trials {
				count := trial.results[policy].routes[i]
				sum.Waited, sum.LoadShare = sum.Waited+float64(count.waited), sum.LoadShare+float64(count.loads)
			}
			return RouteResult{sum.Waited / reads, sum.LoadShare / reads}
		}
		routes[i].Reads = int64(reads[i])
		routes[i].Pattern, routes[i].Baseline, routes[i].Recommended = s.keys.routes[i], mean(0), mean(recommended)
	}
	return slices.DeleteFunc(routes, func(r Route) bool { return r.Reads == 0 })
}
