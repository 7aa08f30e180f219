package sim

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// rivals are the ways of refreshing early that the cache does not offer.
var rivals = []Strategy{RefreshAhead, KeepWarm}

// Match compares a rival with one of the cache's settings at equal origin load,
// since any way of refreshing early has fewer waits if it may load more.
type Match struct {
	Ours Point // the recommendation without its stale answers; or the default, if that refreshes nothing early
	// Nearest is the rival's run that comes closest to our load.
	Nearest Point
	// Reached is false if no run of the rival has our load, and none is near enough to interpolate from.
	Reached bool
	// Waited is the rival's share of waiting reads at our load, between its two
	// nearest runs, and never more than in any of its runs that load no more than ours.
	// If our load was not reached, it is the share of Nearest.
	Waited float64
}

// with returns the policy with its strategy's one setting.
func (p Policy) with(setting float64) Policy {
	switch p.Strategy {
	case RefreshAhead:
		p.Window = setting
	case KeepWarm:
		p.Idle = setting
	default:
		p.Beta = setting
	}
	return p
}

func (p Policy) setting() float64 { return cmp.Or(p.Beta, p.Idle, p.Window) }

// timeKeepWarm has KeepWarm refresh as late as someone would who knew the load
// times. To refresh at 90% of a life would cost it a tenth more loads for nothing.
func timeKeepWarm(policies []Policy, w *Workload, keys *population) {
	const margin, least, most = 2, 0.005, 0.5
	times := sampleLoadTimes(w, keys)
	window := min(most, max(least, margin*times[len(times)*99/100].Seconds()/w.TTL.Seconds()))
	for i := range policies {
		if policies[i].Strategy == KeepWarm {
			policies[i].Window = math.Round(window*1000) / 1000
		}
	}
}

// matchRivals runs each rival once more, at the setting that should cost what ours does.
func (s *sweeper) matchRivals(ctx context.Context, t *Tuning) error {
	policy := t.Recommendation.Point.Policy
	policy.Stale = 0
	if !policy.Strategy.hasBeta() {
		policy = DefaultPolicy()
	}
	ours, ok := t.Point(policy)
	if !ok {
		return nil
	}
	var closer []Policy
	for _, rival := range rivals {
		if below, above, part, ok := t.around(rival, ours); ok {
			setting := math.Round(1000*(below.setting()+part*(above.setting()-below.setting()))) / 1000
			if setting > below.setting() && setting < above.setting() {
				closer = append(closer, above.with(setting))
			}
		}
	}
	if len(closer) > 0 {
		trials, err := runTrials(ctx, &s.workload, s.keys, closer, s.seeds, s.progress)
		if err != nil {
			return err
		}
		for i := range trials {
			trials[i].results = slices.Insert(trials[i].results, 0, s.trials[i].results[0])
		}
		for i, p := range closer {
			next := slices.IndexFunc(t.Points, func(q Point) bool { return q.Strategy == p.Strategy && q.setting() > p.setting() })
			t.Points = slices.Insert(t.Points, next, newPoint(&s.workload, trials, i+1))
		}
	}
	t.Matches = t.Match(ours)
	return nil
}

// Match compares each rival that was run with one of the cache's settings.
func (t *Tuning) Match(ours Point) (matches []Match) {
	// Within these shares of the baseline's loads, a run has our load, or is near enough to interpolate from.
	const sameLoad, nearLoad = 0.002, 0.03
	distance := func(p Point) float64 { return math.Abs(p.ExtraLoad.Mean - ours.ExtraLoad.Mean) }
	for _, rival := range rivals {
		curve := t.Curve(rival)
		if len(curve) == 0 {
			continue
		}
		m := Match{Ours: ours, Nearest: slices.MinFunc(curve, func(a, b Point) int {
			return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(a.Waited.Mean, b.Waited.Mean))
		})}
		m.Reached, m.Waited = distance(m.Nearest) < sameLoad, m.Nearest.Waited.Mean
		if below, above, part, ok := t.around(rival, ours); ok && distance(m.Nearest) < nearLoad {
			// Waits fall ever more slowly, so a straight line would overstate the rival's.
			m.Reached, m.Waited = true, math.Pow(below.Waited.Mean, 1-part)*math.Pow(above.Waited.Mean, part)
		}
		// Where a wider setting costs no more, as in a short log, the rival gets its best.
		for _, p := range curve {
			if m.Reached && p.ExtraLoad.Mean <= ours.ExtraLoad.Mean {
				m.Waited = min(m.Waited, p.Waited.Mean)
			}
		}
		matches = append(matches, m)
	}
	return matches
}

// around returns a rival's runs on either side of our load, and how far from the
// first to the second that lies. With a setting of zero, a rival is the baseline.
func (t *Tuning) around(rival Strategy, ours Point) (below, above Point, part float64, ok bool) {
	below = t.Baseline
	for _, above = range t.Curve(rival) {
		if gap := above.ExtraLoad.Mean - below.ExtraLoad.Mean; above.ExtraLoad.Mean >= ours.ExtraLoad.Mean {
			return below, above, min(1, max(0, (ours.ExtraLoad.Mean-below.ExtraLoad.Mean)/max(gap, math.SmallestNonzeroFloat64))), true
		}
		below = above
	}
	return below, above, 0, false
}
