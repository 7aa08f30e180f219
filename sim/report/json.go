package report

import "github.com/xfetch/xfetch/sim"

type inputJSON struct {
	Name               string   `json:"name"`
	Requests           int64    `json:"requests"`
	Keys               int      `json:"keys"`
	Skipped            int      `json:"skipped"`
	FirstSkippedLine   int      `json:"first_skipped_line,omitempty"`
	FirstSkippedReason string   `json:"first_skipped_reason,omitempty"`
	OtherMethods       int      `json:"other_methods"`
	NoRequest          int      `json:"no_request"`
	Format             string   `json:"format,omitempty"`
	Notes              []string `json:"notes,omitempty"`
	LoadTimesAssumed   bool     `json:"load_times_assumed"`
	LeftOut            int      `json:"left_out"`
	Description        string   `json:"description"`
	Rate               float64  `json:"reads_per_second"`
	TTL                float64  `json:"ttl_seconds"`
	Duration           float64  `json:"duration_seconds"`
	Warmup             float64  `json:"warmup_seconds"`
	Seed               uint64   `json:"seed"`
}

func newInputJSON(name, description string, in sim.Input, w *sim.Workload, seed uint64, o Options) inputJSON {
	j := inputJSON{
		Name: name, Requests: in.Requests, Keys: in.Keys, Skipped: in.Skipped, Notes: logNotes(w, o), Description: description,
		Rate: w.Rate, TTL: w.TTL.Seconds(), Duration: w.Duration.Seconds(), Warmup: w.Warmup.Seconds(), Seed: seed,
	}
	if log := w.Log; log != nil {
		j.FirstSkippedLine, j.FirstSkippedReason = log.FirstSkippedLine, log.FirstSkippedReason
		j.NoRequest = log.NoRequest
		j.OtherMethods, j.LeftOut, j.Format, j.LoadTimesAssumed = log.OtherMethods, log.LeftOut, log.Format, loadTimesAssumed(w)
	}
	return j
}

type policyJSON struct {
	Name   sim.Strategy `json:"name"`
	Beta   float64      `json:"beta,omitempty"`
	Window float64      `json:"window,omitempty"`
	Idle   float64      `json:"idle_ttls,omitempty"`
	Stale  float64      `json:"stale_while_revalidate_seconds,omitempty"`
}

func newPolicyJSON(p sim.Policy) policyJSON {
	return policyJSON{p.Strategy, p.Beta, p.Window, p.Idle, p.Stale.Seconds()}
}

type percentilesJSON struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

func inSeconds(p sim.Percentiles) percentilesJSON {
	return percentilesJSON{p.Mean.Seconds(), p.P50.Seconds(), p.P90.Seconds(), p.P99.Seconds(), p.P999.Seconds(), p.Max.Seconds()}
}

type resultJSON struct {
	policyJSON
	Requests       int64           `json:"requests"`
	Waited         int64           `json:"waited"`
	Stale          int64           `json:"stale"`
	Errors         int64           `json:"errors"`
	GaveUp         int64           `json:"gave_up"`
	Shed           int64           `json:"shed"`
	PeakCalls      int             `json:"peak_calls"`
	Loads          int64           `json:"loads"`
	PeakLoads      int             `json:"peak_loads_per_100ms"`
	StampedeMean   float64         `json:"stampede_mean"`
	StampedeMax    int             `json:"stampede_max"`
	EarlyRefreshes int64           `json:"early_refreshes"`
	LateRefreshes  int64           `json:"late_refreshes"`
	GapMean        float64         `json:"gap_mean_seconds"`
	Wait           percentilesJSON `json:"wait_seconds"`
	Latency        percentilesJSON `json:"latency_seconds"`
	Classes        []classJSON     `json:"classes,omitempty"`
}

type classJSON struct {
	Name            string  `json:"name"`
	Requests        int     `json:"requests"`
	Answered        int     `json:"answered"`
	AnsweredInBurst float64 `json:"answered_share_in_burst"`
}

func (c runContent) object() any {
	var results []resultJSON
	for _, r := range c.Results {
		results = append(results, resultJSON{
			policyJSON: newPolicyJSON(r.Policy),
			Requests:   r.Requests, Waited: r.Waited, Stale: r.Stale, Errors: r.Errors, GaveUp: r.GaveUp, Shed: r.Shed, PeakCalls: r.PeakCalls,
			Loads: r.Loads, PeakLoads: r.PeakLoads, StampedeMean: r.Stampedes.Mean, StampedeMax: r.Stampedes.Max,
			EarlyRefreshes: r.Gaps.Count, LateRefreshes: r.Gaps.Late, GapMean: r.Gaps.Mean.Seconds(),
			Wait: inSeconds(r.Wait), Latency: inSeconds(r.Latency),
			Classes: each(r.Classes, func(class sim.ClassResult) classJSON {
				return classJSON{class.Name, sum(class.Reads), sum(class.Answered), c.answeredInBurst(&r, class)}
			}),
		})
	}
	return struct {
		Input      inputJSON    `json:"input"`
		Finding    []string     `json:"finding"`
		Strategies []resultJSON `json:"strategies"`
	}{newInputJSON(c.name, c.description(), c.Input, &c.Workload, c.Seed, c.options), c.finding(), results}
}
