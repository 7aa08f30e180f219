package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	// defaultMaxExtraLoad is the budget when a [Goal] sets no limit.
	defaultMaxExtraLoad = 0.15
	// leastGain is the share of the baseline's waits that a setting must save to be
	// worth its loads. Where refreshing early cannot help, chance moves them by less.
	leastGain = 0.01
	// defaultMaxEntries is the bound of a cache whose options set none.
	defaultMaxEntries = 100_000
)

// Goal is what settings must achieve. Both limits are shares, so that 0.001 is
// 0.1%, and nil is no limit.
//
// With MaxWaited, the best settings are those with the fewest loads. Without it,
// they are those with the fewest waits for the extra load allowed.
type Goal struct {
	MaxWaited    *float64
	MaxExtraLoad *float64
}

// Recommendation is the best setting for a goal, among those that the cache offers.
type Recommendation struct {
	Goal  Goal  // with the default filled in
	Point Point // Classic, Adaptive, or the baseline if refreshing early is not worth it
	// Met is false if no setting meets the goal. Point is then the nearest.
	Met bool
	// Sure is true if Point's confidence intervals meet the goal, as its means do.
	Sure bool
	// TooShort is true if the run ended before a value could expire. Every refresh
	// then looks like waste, so Point is the cache's default, whatever the goal.
	TooShort bool
	// Options is Go source: an xfetch.Options literal, to paste.
	Options string
}

func (g Goal) check() error {
	if g.MaxWaited != nil && !(*g.MaxWaited >= 0 && *g.MaxWaited <= 1) {
		return fmt.Errorf("sim: MaxWaited must be between 0 and 100%%, not %g%%", 100**g.MaxWaited)
	}
	if g.MaxExtraLoad != nil && (!(*g.MaxExtraLoad >= 0) || math.IsInf(*g.MaxExtraLoad, 0)) {
		return fmt.Errorf("sim: MaxExtraLoad must be finite and not negative, but is %g%%", 100**g.MaxExtraLoad)
	}
	return nil
}

// miss adds up by how many times each limit is passed, as logarithms, so that
// twice the waits weigh as much as twice the extra load. Zero meets the goal.
func (g Goal) miss(waited, extraLoad float64) float64 {
	over := func(value float64, limit *float64) float64 {
		const tiny = 1e-9 // keeps a limit of zero comparable
		if limit == nil || value <= *limit {
			return 0
		}
		return math.Log((value + tiny) / (*limit + tiny))
	}
	return over(waited, g.MaxWaited) + over(extraLoad, g.MaxExtraLoad)
}

// MetBy reports whether the point's means are within the goal's limits.
func (g Goal) MetBy(p Point) bool { return g.miss(p.Waited.Mean, p.ExtraLoad.Mean) == 0 }

// Recommend picks the best of the sweep's settings for a goal. It passes over those
// that save less than 1% of the baseline's waits, unless they meet MaxWaited.
func (t *Tuning) Recommend(g Goal) Recommendation {
	if g == (Goal{}) {
		g.MaxExtraLoad = new(defaultMaxExtraLoad)
	}
	miss := func(p Point) float64 { return g.miss(p.Waited.Mean, p.ExtraLoad.Mean) }
	candidates := slices.DeleteFunc(slices.Concat(t.Curve(Adaptive), t.Curve(Classic)), func(p Point) bool {
		meetsWaits := g.MaxWaited != nil && p.Waited.Mean <= *g.MaxWaited
		return !meetsWaits && p.Waited.Mean > (1-leastGain)*t.Baseline.Waited.Mean
	})
	best := slices.MinFunc(slices.Insert(candidates, 0, t.Baseline), func(a, b Point) int {
		byMiss := cmp.Compare(miss(a), miss(b))
		byWaits, byLoad := cmp.Compare(a.Waited.Mean, b.Waited.Mean), cmp.Compare(a.ExtraLoad.Mean, b.ExtraLoad.Mean)
		byPeak := cmp.Compare(a.PeakLoads.Mean, b.PeakLoads.Mean)
		if g.MaxWaited == nil {
			return cmp.Or(byMiss, byWaits, byLoad, byPeak)
		}
		return cmp.Or(byMiss, byLoad, byWaits, byPeak)
	})
	usual := slices.IndexFunc(t.Points, func(p Point) bool { return p.Policy == Policy{Strategy: Adaptive, Beta: 1} })
	tooShort := usual >= 0 && t.Workload.Duration > 0 && t.Workload.end() < t.Workload.TTL
	if tooShort {
		best = t.Points[usual]
	}
	return Recommendation{
		Goal: g, Point: best, TooShort: tooShort, Met: g.MetBy(best),
		Sure:    t.Seeds > 1 && g.miss(best.Waited.High, best.ExtraLoad.High) == 0,
		Options: optionsSource(&t.Workload, best),
	}
}

// optionsSource writes the options as gofmt would.
func optionsSource(w *Workload, p Point) string {
	fields := [][2]string{{"TTL", durationSource(w.TTL)}}
	add := func(name string, value any) { fields = append(fields, [2]string{name, fmt.Sprint(value)}) }
	add("Refresh", map[Strategy]string{Singleflight: "xfetch.Never", Classic: "xfetch.Classic", Adaptive: "xfetch.Adaptive"}[p.Strategy])
	if p.Beta != 0 {
		add("Beta", p.Beta)
	}
	if w.StaleIfError > 0 {
		add("StaleIfError", durationSource(w.StaleIfError))
	}
	if w.MaxEntries > 0 {
		add("MaxEntries", w.MaxEntries)
	} else if p.PeakEntries > defaultMaxEntries {
		// The simulated cache had no bound, and the default would have evicted.
		add("MaxEntries", ceilDiv(p.PeakEntries, defaultMaxEntries)*defaultMaxEntries)
	}

	width := 0
	for _, f := range fields {
		width = max(width, len(f[0])+1)
	}
	var source strings.Builder
	source.WriteString("xfetch.Options[K, V]{\n")
	for _, f := range fields {
		fmt.Fprintf(&source, "\t%-*s %s,\n", width, f[0]+":", f[1])
	}
	return source.String() + "}"
}

func durationSource(d time.Duration) string {
	units := []time.Duration{time.Hour, time.Minute, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
	names := []string{"Hour", "Minute", "Second", "Millisecond", "Microsecond", "Nanosecond"}
	i := slices.IndexFunc(units, func(unit time.Duration) bool { return d%unit == 0 })
	if d == units[i] {
		return "time." + names[i]
	}
	return fmt.Sprintf("%d * time.%s", d/units[i], names[i])
}
