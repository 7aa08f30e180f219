package report

import (
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xfetch/xfetch/sim"
)

// csvStart is how every CSV report begins.
const csvStart = "strategy,beta,window,"

func writeCSV(w io.Writer, records [][]string) error { return csv.NewWriter(w).WriteAll(records) }

func (c runContent) records() [][]string {
	records := [][]string{strings.Split(csvStart+"requests,waited,stale,errors,loads,peak_loads_per_100ms,"+
		"stampede_mean,stampede_max,early_refreshes,late_refreshes,gap_mean_seconds,"+
		"wait_p50_seconds,wait_p90_seconds,wait_p99_seconds,wait_p999_seconds,wait_max_seconds,gave_up,shed,peak_calls", ",")}
	for _, r := range c.Results {
		wait := inSeconds(r.Wait)
		records = append(records, slices.Concat(
			[]string{string(r.Strategy), setting(r.Beta), setting(r.Window)},
			cells(r.Requests, r.Waited, r.Stale, r.Errors, r.Loads, int64(r.PeakLoads)),
			cells(r.Stampedes.Mean), cells(int64(r.Stampedes.Max), r.Gaps.Count, r.Gaps.Late),
			cells(r.Gaps.Mean.Seconds(), wait.P50, wait.P90, wait.P99, wait.P999, wait.Max),
			cells(r.GaveUp, r.Shed, int64(r.PeakCalls)),
		))
	}
	return withAssumption(&c.Workload, records)
}

// sweepColumns serve all of a sweep's tables, and "table" says which one a row is from.
var sweepColumns = strings.Split(csvStart+"recommended,waited_share,waited_share_low,waited_share_high,"+
	"extra_load,extra_load_low,extra_load_high,loads,peak_loads_per_100ms,gap_mean_seconds,"+
	"key_at_risk,reads_per_second,load_time_seconds,pileup,"+
	"ttl_seconds,idle_ttls,stale_while_revalidate_seconds,stale_share,loads_per_read,"+
	"max_entries,hit_ratio,route,requests,keys,singleflight_waited_share,singleflight_loads_per_read,table", ",")

// sweepRecord is a row of the table that has this name in JSON. Its other cells are empty.
func sweepRecord(table string, texts map[string]string, numbers map[string]float64) []string {
	return each(sweepColumns, func(column string) string {
		if n, ok := numbers[column]; ok {
			return cells(n)[0]
		} else if column == "table" {
			return table
		}
		return texts[column]
	})
}

func (c sweepContent) pointRecord(table string, p sim.Point, ttl time.Duration) []string {
	return sweepRecord(table, map[string]string{
		"strategy": string(p.Strategy), "beta": setting(p.Beta), "window": setting(p.Window), "idle_ttls": setting(p.Idle),
		"stale_while_revalidate_seconds": setting(p.Stale.Seconds()), "recommended": strconv.FormatBool(c.isRecommended(p) && ttl == c.Workload.TTL),
	}, map[string]float64{
		"waited_share": p.Waited.Mean, "waited_share_low": p.Waited.Low, "waited_share_high": p.Waited.High,
		"extra_load": p.ExtraLoad.Mean, "extra_load_low": p.ExtraLoad.Low, "extra_load_high": p.ExtraLoad.High,
		"loads": p.Loads.Mean, "peak_loads_per_100ms": p.PeakLoads.Mean, "gap_mean_seconds": p.GapSeconds.Mean,
		"ttl_seconds": ttl.Seconds(), "stale_share": p.StaleShare.Mean, "loads_per_read": p.LoadShare.Mean,
	})
}

func (c sweepContent) records() [][]string {
	records := [][]string{slices.Clone(sweepColumns)}
	for _, p := range c.points() {
		records = append(records, c.pointRecord("settings", p, c.Workload.TTL))
	}
	for _, p := range c.TTLs {
		if p.TTL != c.Workload.TTL {
			records = append(records, c.pointRecord("ttls", p.Baseline, p.TTL), c.pointRecord("ttls", p.Recommended, p.TTL))
		}
	}
	for _, b := range c.Sizing.Bounds {
		records = append(records, sweepRecord("bounds", nil, map[string]float64{
			"max_entries": float64(b.MaxEntries), "hit_ratio": b.HitRatio, "loads_per_read": b.LoadShare,
		}))
	}
	for _, r := range c.Routes {
		records = append(records, sweepRecord("routes", map[string]string{"route": textCell(r.Pattern)}, map[string]float64{
			"requests": float64(r.Reads), "keys": float64(r.Keys), "waited_share": r.Recommended.Waited, "loads_per_read": r.Recommended.LoadShare,
			"singleflight_waited_share": r.Baseline.Waited, "singleflight_loads_per_read": r.Baseline.LoadShare,
		}))
	}
	for _, k := range c.AtRisk {
		records = append(records, sweepRecord("keys_at_risk", map[string]string{"key_at_risk": textCell(c.keyName(k))}, map[string]float64{
			"reads_per_second": k.Rate, "load_time_seconds": k.LoadTime.Seconds(), "pileup": k.Pileup,
		}))
	}
	return withAssumption(&c.Workload, records)
}

// withAssumption adds a last column that says whether load times were assumed.
func withAssumption(w *sim.Workload, records [][]string) [][]string {
	assumed := strconv.FormatBool(loadTimesAssumed(w))
	records[0] = append(records[0], "load_times_assumed")
	for i := 1; i < len(records); i++ {
		records[i] = append(records[i], assumed)
	}
	return records
}

func cells[N int64 | float64](numbers ...N) (texts []string) {
	for _, n := range numbers {
		texts = append(texts, strconv.FormatFloat(float64(n), 'f', -1, 64))
	}
	return texts
}

func setting(value float64) string {
	if value == 0 {
		return ""
	}
	return cells(value)[0]
}

// formulaStart also looks after semicolons, where the spreadsheets of many
// countries start a new cell.
var formulaStart = regexp.MustCompile(`(^|;)([ "]*[-+=@])`)

// textCell keeps a spreadsheet from running a key or a route as a formula.
func textCell(text string) string { return formulaStart.ReplaceAllString(printable(text), "$1'$2") }
