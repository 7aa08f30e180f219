package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xfetch/xfetch/internal/route"
	"github.com/xfetch/xfetch/sim"
)

// Paths are the patterns by which a log was filtered, in which * is any text. They may
// have percent-escapes.
type Paths struct {
	Include []string // the settings are for these alone; for all, if there are none
	Exclude []string // these bypass the cache
}

// snippets returns the recommendation for the proxy and for Caddy.
func (c sweepContent) snippets() []section {
	if c.Workload.Recording != nil {
		return nil // it tells nothing of the responses that were not stored, so it supports no rule
	}
	proxy := "For xfetch proxy, in the file that --config names"
	if flags := c.proxyFlags(); flags != "" {
		proxy = "For xfetch proxy " + flags + ", in the file that --config names"
	}
	return slices.DeleteFunc([]section{
		{Title: proxy, Code: c.proxyRules()},
		{Title: "For Caddy, among the global options", Code: c.caddyGlobal()},
		{Title: "For Caddy, in the site", Code: c.caddyDirective()},
	}, func(s section) bool { return s.Code == "" })
}

// gatewaySummary names all that the proxy and Caddy need, to behave as p does.
func (c sweepContent) gatewaySummary(p sim.Point) string {
	switch r := c.Workload.Recording; {
	case r != nil && !r.HTTP:
		return ""
	case r != nil:
		settings := globalSettings(p)
		if p.Stale > 0 {
			settings = append(settings, "stale_while_revalidate "+ruleDuration(p.Stale))
		}
		return "Proxy and Caddy: " + cmp.Or(strings.Join(settings, ", "), "the default refresh and beta") + "."
	}
	return "Proxy and Caddy: " + strings.Join(slices.Concat(c.ruleSettings(p), globalSettings(p)), ", ") + "."
}

// globalSettings are those of the whole cache that differ from the defaults.
func globalSettings(p sim.Point) (settings []string) {
	switch p.Strategy {
	case sim.Singleflight, sim.SWR:
		settings = append(settings, "refresh never")
	case sim.Classic:
		settings = append(settings, "refresh classic")
	}
	if p.Beta != 0 && p.Beta != 1 {
		settings = append(settings, fmt.Sprintf("beta %g", p.Beta))
	}
	return settings
}

// ruleSettings are those of a path. A log does not show the origin's own lifetimes, and
// to override them could serve what must be checked each time, so that must be asked for.
func (c sweepContent) ruleSettings(p sim.Point) []string {
	settings := []string{"default_ttl " + ruleDuration(c.Workload.TTL)}
	if c.options.ForceTTL {
		settings[0] = "ttl " + ruleDuration(c.Workload.TTL)
	}
	if p.Stale > 0 {
		settings = append(settings, "stale_while_revalidate "+ruleDuration(p.Stale))
	}
	if c.Workload.StaleIfError > 0 {
		settings = append(settings, "stale_if_error "+ruleDuration(c.Workload.StaleIfError))
	}
	return settings
}

// gatewayCaveats says which requests of a log the rules would not treat as the replay did.
func (c sweepContent) gatewayCaveats() []string {
	if c.Workload.Log == nil || c.Workload.Recording != nil {
		return nil
	}
	lifetimes := "A response with a lifetime of its own keeps that; --force-ttl overrides it."
	if c.options.ForceTTL {
		lifetimes = "The rule's ttl overrides the origin's lifetimes and its no-cache."
	}
	return []string{"The figures take every replayed request for cacheable. Over HTTP, one with credentials, such as a cookie " +
		"or Authorization, is cached only if its response says public. " + lifetimes}
}

func (c sweepContent) proxyFlags() string {
	return strings.Join(each(globalSettings(c.Recommendation.Point), func(setting string) string { return "--" + setting }), " ")
}

func (c sweepContent) proxyRules() string {
	settings := c.ruleSettings(c.Recommendation.Point)
	var rules []string
	add := func(pattern string, settings ...string) {
		rules = append(rules, block("rule", append([]string{"path " + route.Encode(route.Pattern(pattern))}, settings...)...))
	}
	for _, pattern := range c.paths.Exclude {
		add(pattern, "bypass")
	}
	for _, pattern := range c.paths.Include {
		add(pattern, settings...)
	}
	if len(c.paths.Include) == 0 {
		rules = append(rules, block("rule", settings...))
	}
	return strings.Join(rules, "\n")
}

func (c sweepContent) caddyDirective() string { return block("xfetch", c.proxyRules()) }

func (c sweepContent) caddyGlobal() string {
	if settings := globalSettings(c.Recommendation.Point); settings != nil {
		return block("xfetch", settings...)
	}
	return ""
}

func block(name string, lines ...string) string {
	return name + " {\n\t" + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n\t") + "\n}"
}

// ruleDuration writes 5m, and not 5m0s.
func ruleDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
