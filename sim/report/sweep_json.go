package report

import "github.com/xfetch/xfetch/sim"

type estimateJSON struct {
	Mean float64 `json:"mean"`
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

type pointJSON struct {
	policyJSON
	Waited     estimateJSON `json:"waited_share"`
	ExtraLoad  estimateJSON `json:"extra_load"`
	Loads      estimateJSON `json:"loads"`
	PeakLoads  estimateJSON `json:"peak_loads_per_100ms"`
	GapMean    estimateJSON `json:"gap_mean_seconds"`
	StaleShare estimateJSON `json:"stale_share"`
	LoadShare  estimateJSON `json:"loads_per_read"`
}

func newPointJSON(p sim.Point) pointJSON {
	return pointJSON{
		newPolicyJSON(p.Policy), estimateJSON(p.Waited), estimateJSON(p.ExtraLoad),
		estimateJSON(p.Loads), estimateJSON(p.PeakLoads), estimateJSON(p.GapSeconds), estimateJSON(p.StaleShare), estimateJSON(p.LoadShare),
	}
}

type goalJSON struct {
	MaxWaited    *float64 `json:"max_waited,omitempty"`
	MaxExtraLoad *float64 `json:"max_extra_load,omitempty"`
}

type recommendationJSON struct {
	pointJSON
	Met            bool   `json:"met"`
	Sure           bool   `json:"sure"`
	TooShort       bool   `json:"too_short"`
	Options        string `json:"options"`
	MaxEntries     int    `json:"max_entries,omitempty"`
	ProxyRules     string `json:"proxy_rules"`
	ProxyFlags     string `json:"proxy_flags"`
	CaddyGlobal    string `json:"caddy_global_option"`
	CaddyDirective string `json:"caddy_directive"`
}

type keyJSON struct {
	Key      string  `json:"key"`
	Rate     float64 `json:"reads_per_second"`
	LoadTime float64 `json:"load_time_seconds"`
	Pileup   float64 `json:"pileup"`
}

type matchJSON struct {
	Nearest pointJSON  `json:"nearest_run"`
	Against policyJSON `json:"against"`
	Reached bool       `json:"reached"`
	Waited  float64    `json:"waited_share"`
}

type ttlJSON struct {
	TTL         float64   `json:"ttl_seconds"`
	Baseline    pointJSON `json:"singleflight"`
	Recommended pointJSON `json:"recommended"`
}

type boundJSON struct {
	MaxEntries int     `json:"max_entries"`
	HitRatio   float64 `json:"hit_ratio"`
	LoadShare  float64 `json:"loads_per_read"`
}

type routeJSON struct {
	Pattern     string          `json:"route"`
	Reads       int64           `json:"requests"`
	Keys        int             `json:"keys"`
	Baseline    routeResultJSON `json:"singleflight"`
	Recommended routeResultJSON `json:"recommended"`
}

type routeResultJSON struct {
	Waited    float64 `json:"waited_share"`
	LoadShare float64 `json:"loads_per_read"`
}

// each converts a list, and gives an empty one for nil, which JSON would write as null.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func (c sweepContent) object() any {
	rec := c.Recommendation
	return struct {
		Input          inputJSON          `json:"input"`
		Seeds          int                `json:"seeds"`
		Goal           goalJSON           `json:"goal"`
		Finding        []string           `json:"finding"`
		Recommendation recommendationJSON `json:"recommendation"`
		Settings       []pointJSON        `json:"settings"`
		Matches        []matchJSON        `json:"at_equal_load"`
		TTLs           []ttlJSON          `json:"ttls"`
		Bounds         []boundJSON        `json:"bounds"`
		Routes         []routeJSON        `json:"routes"`
		AtRisk         []keyJSON          `json:"keys_at_risk"`
	}{
		newInputJSON(c.name, c.description(), c.Input, &c.Workload, c.Seed, c.options), c.Seeds,
		goalJSON{rec.Goal.MaxWaited, rec.Goal.MaxExtraLoad}, c.finding(),
		recommendationJSON{
			newPointJSON(rec.Point), rec.Met, rec.Sure, rec.TooShort, rec.Options,
			c.Sizing.Recommended, c.proxyRules(), c.proxyFlags(), c.caddyGlobal(), c.caddyDirective(),
		},
		each(c.points(), newPointJSON),
		each(c.Matches, func(m sim.Match) matchJSON {
			return matchJSON{newPointJSON(m.Nearest), newPolicyJSON(m.Ours.Policy), m.Reached, m.Waited}
		}),
		each(c.TTLs, func(p sim.TTLPoint) ttlJSON {
			return ttlJSON{p.TTL.Seconds(), newPointJSON(p.Baseline), newPointJSON(p.Recommended)}
		}),
		each(c.Sizing.Bounds, func(b sim.Bound) boundJSON { return boundJSON(b) }),
		each(c.Routes, func(r sim.Route) routeJSON {
			return routeJSON{printable(r.Pattern), r.Reads, r.Keys, routeResultJSON(r.Baseline), routeResultJSON(r.Recommended)}
		}),
		each(c.AtRisk, func(k sim.KeyRisk) keyJSON { return keyJSON{c.keyName(k), k.Rate, k.LoadTime.Seconds(), k.Pileup} }),
	}
}
