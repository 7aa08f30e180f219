package soak

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// aftermath is how long after an outage its effects on the origin are looked for.
	aftermath = 6 * time.Second
	// lasting is a lifetime that outlives any outage, so that no reload of such a page is due to one.
	lasting = time.Minute
	// peakFactor allows for the proxies each loading for itself while Redis is away.
	peakFactor = 2
	// strayReloads allows for pages that had been evicted from memory while Redis was away.
	strayReloads = 8
)

// Recovery is what the origin saw around one outage of Redis.
type Recovery struct {
	Outage
	Peak    int // answers in its busiest second
	Reloads int // of lasting pages that were fresh and not purged, once Redis was back
	Repeats int // those that were not their page's first
}

// Recoveries returns the origin's busiest second with no fault, and each outage of Redis
// that no other fault was near.
func (h *History) Recoveries() (calmPeak int, recoveries []Recovery) {
	versions := slices.SortedFunc(maps.Values(h.Versions), func(a, b Version) int { return cmp.Compare(a.From, b.From) })
	perSecond := map[time.Duration]int{}
	for _, v := range versions {
		perSecond[v.From.Truncate(time.Second)]++
	}
	for second, answers := range perSecond {
		// The first seconds are a cold start.
		if second >= aftermath && !h.during(Span{second - aftermath/2, second + time.Second}, func(Outage) bool { return true }) {
			calmPeak = max(calmPeak, answers)
		}
	}
	loaders := h.loaders()
	for _, o := range h.Outages {
		if !o.ofRedis() || h.during(Span{o.From - recovery, o.To + recovery}, func(other Outage) bool { return !other.ofRedis() }) {
			continue
		}
		r, after := Recovery{Outage: o}, Span{o.To, o.To + aftermath}
		for _, next := range h.Outages {
			if next.From > o.To {
				after.To = min(after.To, next.From)
			}
		}
		for second := o.From.Truncate(time.Second); second+time.Second <= after.To; second += time.Second {
			r.Peak = max(r.Peak, perSecond[second])
		}
		r.Reloads, r.Repeats = h.reloads(versions, loaders, after)
		recoveries = append(recoveries, r)
	}
	return calmPeak, recoveries
}

// loaders returns the proxy that was the first to answer with each version.
func (h *History) loaders() map[Version]int {
	loaders := map[Version]int{}
	for _, r := range slices.Backward(h.Requests) {
		loaders[h.Versions[r.Version]] = r.Proxy
	}
	return loaders
}

// reloads counts the lasting pages that the origin made again within a span, though nothing called for it.
func (h *History) reloads(versions []Version, loaders map[Version]int, within Span) (reloads, repeats int) {
	latest, reloaded := map[Page]Version{}, map[Page]bool{}
	for _, v := range versions {
		before, known := latest[v.Page]
		latest[v.Page] = v
		if !known || v.User != "" || v.MaxAge < lasting || v.From-before.From > v.MaxAge/2 || !v.overlaps(within) {
			continue
		}
		// A purge may be sent, or heard, as late as the end of an outage.
		if slices.ContainsFunc(h.Purges, func(p Purge) bool {
			return p.covers(v) && p.From < v.From && before.From < h.heard(p.To, p.Proxy)
		}) {
			continue
		}
		// What a proxy loads while Redis is away stays on it, so another has to load its own.
		if loaders[v] != loaders[before] && h.during(Span{before.From - recovery, before.To}, Outage.ofRedis) {
			continue
		}
		reloads++
		if reloaded[v.Page] {
			repeats++
		}
		reloaded[v.Page] = true
	}
	return reloads, repeats
}

func (h *History) checkOrigin() (all []Violation) {
	calmPeak, recoveries := h.Recoveries()
	for _, r := range recoveries {
		switch {
		case calmPeak > 0 && r.Peak > peakFactor*calmPeak:
			all = append(all, *violation(Stampede, "the peak with no fault was %d: %+v", calmPeak, r))
		case r.Repeats > strayReloads, r.Fault != RedisKilled && r.Reloads > strayReloads:
			all = append(all, *violation(NeedlessLoads, "%+v", r))
		}
	}
	return all
}
