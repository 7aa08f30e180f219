package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/internal/logkey"
)

const plusMinus = "±"

func (c sweepContent) settingsSection(title string, points []sim.Point) section {
	type pointColumn = column[sim.Point]
	columns := []pointColumn{
		{"setting", sim.Point.Label},
		{"reads\nwaited", func(p sim.Point) string { return estimatedShare(p.Waited) }},
		{plusMinus, func(p sim.Point) string { return marginOf(p.Waited, supportedDecimals(p.Waited)) }},
		{"extra\nloads", func(p sim.Point) string { return estimatedChange(p.ExtraLoad) }},
		{plusMinus, func(p sim.Point) string { return marginOf(p.ExtraLoad, changeDecimals(p.ExtraLoad)) }},
		{"stale", func(p sim.Point) string { return estimatedShare(p.StaleShare) }},
		{"peak per\n100 ms", func(p sim.Point) string { return rounded(p.PeakLoads.Mean, 1) }},
		{"early\nby", func(p sim.Point) string {
			if p.GapSeconds.Mean == 0 {
				return none
			}
			return roundedSeconds(p.GapSeconds.Mean, 2)
		}},
	}
	anyStale := slices.ContainsFunc(points, func(p sim.Point) bool { return p.StaleShare.Mean > 0 })
	columns = slices.DeleteFunc(columns, func(column pointColumn) bool {
		return column.head == plusMinus && c.Seeds == 1 || column.head == "stale" && !anyStale
	})
	text := "Extra loads are over singleflight's; ± is the 95% confidence interval."
	if c.Seeds == 1 {
		text = "Extra loads are over singleflight's. One seed gives no confidence interval."
	}
	return section{Title: title, Text: text, Table: comparison(points, c.isRecommended, columns...)}
}

func (c sweepContent) matchesSection() section {
	reached := slices.DeleteFunc(slices.Clone(c.Matches), func(m sim.Match) bool { return !m.Reached })
	if len(reached) == 0 {
		return section{}
	}
	ours := sim.Match{Nearest: reached[0].Ours, Waited: reached[0].Ours.Waited.Mean}
	text := "The cache has no fixed windows or timers. Their waits at its origin load are interpolated between their two nearest runs."
	if last := reached[len(reached)-1].Nearest; last.Strategy == sim.KeepWarm {
		text += fmt.Sprintf(" Keep-warm refreshes %s of a TTL before expiry, until a key has been idle for the time in its name.", percent(last.Window))
	}
	type matchColumn = column[sim.Match]
	return section{Title: "Other ways of refreshing early, at equal origin load", Text: text, Table: comparison(append([]sim.Match{ours}, reached...), nil,
		matchColumn{"nearest run", func(m sim.Match) string { return m.Nearest.Label() }},
		matchColumn{"extra\nloads", func(m sim.Match) string { return estimatedChange(m.Nearest.ExtraLoad) }},
		matchColumn{"reads\nwaited", func(m sim.Match) string { return estimatedShare(m.Nearest.Waited) }},
		matchColumn{"at equal\nload", func(m sim.Match) string { return estimatedShare(matchedWaits(m)) }},
		matchColumn{"peak per\n100 ms", func(m sim.Match) string { return rounded(m.Nearest.PeakLoads.Mean, 1) }},
	)}
}

// matchedWaits gives a rival's waits at equal load the interval of its nearest run.
func matchedWaits(m sim.Match) sim.Estimate {
	return sim.Estimate{Mean: m.Waited, Low: m.Waited - margin(m.Nearest.Waited), High: m.Waited + margin(m.Nearest.Waited)}
}

func (c sweepContent) ttlsSection() section {
	type ttlColumn = column[sim.TTLPoint]
	text := fmt.Sprintf("Each TTL was run with singleflight, and tuned as %s. How old a value may be is yours to decide: the first of --ttl is the one that is tuned.", c.Recommendation.Point.Label())
	if c.Workload.Log != nil {
		text += fmt.Sprintf(" Whatever the TTL, %s of reads are the first of their key, and wait.", percent(coldShare(&c.Workload, sim.MaxDuration)))
	}
	return section{Title: "TTLs", Text: text, Table: comparison(c.TTLs, func(p sim.TTLPoint) bool { return p.TTL == c.Workload.TTL },
		ttlColumn{"TTL", func(p sim.TTLPoint) string { return duration(p.TTL) }},
		ttlColumn{"waited,\nsingleflight", func(p sim.TTLPoint) string { return estimatedShare(p.Baseline.Waited) }},
		ttlColumn{"waited,\ntuned", func(p sim.TTLPoint) string { return estimatedShare(p.Recommended.Waited) }},
		ttlColumn{"loads per\n100 reads", func(p sim.TTLPoint) string { return perHundred(p.Recommended.LoadShare.Mean) }},
	)}
}

func perHundred(share float64) string { return rounded(100*share, 2) }

func (c sweepContent) boundsSection() section {
	type boundColumn = column[sim.Bound]
	chosen := cmp.Or(c.Workload.MaxEntries, c.Sizing.Enough)
	return section{
		Title: "Hit ratio against MaxEntries",
		Text:  fmt.Sprintf("For each instance, with %s, on one seed. A hit is a read that did not wait.", c.Recommendation.Point.Label()),
		Table: comparison(c.Sizing.Bounds, func(b sim.Bound) bool { return b.MaxEntries == chosen },
			boundColumn{"MaxEntries", func(b sim.Bound) string { return count(b.MaxEntries) }},
			boundColumn{"hit ratio", func(b sim.Bound) string { return hitRatio(b.HitRatio) }},
			boundColumn{"loads per\n100 reads", func(b sim.Bound) string { return perHundred(b.LoadShare) }},
		),
	}
}

// hitRatio keeps the first digit of the misses, which is what matters near 100%.
func hitRatio(share float64) string {
	misses := 1 - share
	return fixedPercent(share, supportedDecimals(sim.Estimate{Mean: misses, Low: misses, High: 2 * misses}))
}

func (c sweepContent) routesSection() section {
	type routeColumn = column[sim.Route]
	text := "A route is a path without its IDs. To tune one by itself, give it to --include."
	if c.Workload.Recording != nil {
		text = "These are the classes of the recorded cache."
	}
	return section{
		Title: "Routes", LongNames: true, Text: text,
		Table: comparison(c.Routes, nil,
			routeColumn{"route", func(r sim.Route) string { return printable(r.Pattern) }},
			routeColumn{"reads", func(r sim.Route) string { return count(r.Reads) }},
			routeColumn{"keys", func(r sim.Route) string { return count(r.Keys) }},
			routeColumn{"waited,\nsingleflight", func(r sim.Route) string { return percent(r.Baseline.Waited) }},
			routeColumn{"waited,\ntuned", func(r sim.Route) string { return percent(r.Recommended.Waited) }},
			routeColumn{"loads per\n100 reads", func(r sim.Route) string { return perHundred(r.Recommended.LoadShare) }},
		),
	}
}

// keyName tells keys apart by their numbers, where their masks may be the same.
func (c sweepContent) keyName(k sim.KeyRisk) string {
	if c.options.ShowKeys || c.Workload.Log == nil {
		return printable(k.Key)
	}
	return fmt.Sprintf("%s #%d", logkey.Mask(k.Key), k.Number)
}

// atRiskSection lists the keys for which a load usually has another reader. Made-up keys
// that differ only in their rates would only restate the flags.
func (c sweepContent) atRiskSection() section {
	keys := slices.DeleteFunc(slices.Clone(c.AtRisk), func(k sim.KeyRisk) bool { return k.Pileup < 1 })
	if len(keys) == 0 || c.Workload.Log == nil && c.Workload.KeySigma == 0 {
		return section{}
	}
	type keyColumn = column[sim.KeyRisk]
	loadTime := "mean\nload time"
	if loadTimesAssumed(&c.Workload) {
		loadTime = "assumed mean\nload time"
	}
	text := "Pile-up is read rate times load time: the reads that arrive during one load."
	if c.Workload.Log != nil && !c.options.ShowKeys {
		text += " Keys are masked and numbered; --show-keys prints them whole."
	}
	return section{
		Title: "Keys most at risk", Text: text, LongNames: true,
		Table: new(tabulate(keys, nil,
			keyColumn{"key", c.keyName},
			keyColumn{"reads/s", func(k sim.KeyRisk) string { return rounded(k.Rate, 2) }},
			keyColumn{loadTime, func(k sim.KeyRisk) string { return briefDuration(k.LoadTime) }},
			keyColumn{"pile-up", func(k sim.KeyRisk) string { return rounded(k.Pileup, 2) }},
		)),
	}
}
