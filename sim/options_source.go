package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// defaultMaxEntries is the bound of a cache whose options set none.
const defaultMaxEntries = 100_000

// Options returns Go source for one of the cache's settings: an xfetch.Options
// literal, as gofmt would write it.
func (t *Tuning) Options(p Point) string {
	w := &t.Workload
	overHTTP := w.Recording != nil && w.Recording.HTTP
	fields := [][2]string{{"TTL", durationSource(w.TTL)}}
	add := func(name string, value any) { fields = append(fields, [2]string{name, fmt.Sprint(value)}) }
	add("Refresh", map[Strategy]string{Singleflight: "xfetch.Never", SWR: "xfetch.Never", Classic: "xfetch.Classic", Adaptive: "xfetch.Adaptive"}[p.Strategy])
	if p.Beta != 0 {
		add("Beta", p.Beta)
	}
	cfg := p.configure(w)
	if cfg.Jitter > 0 {
		add("Jitter", cfg.Jitter)
	}
	if cfg.StaleWhileRevalidate > 0 {
		add("StaleWhileRevalidate", durationSource(cfg.StaleWhileRevalidate))
	}
	if w.StaleIfError > 0 {
		add("StaleIfError", durationSource(w.StaleIfError))
	}
	if w.MaxEntries > 0 {
		add("MaxEntries", w.MaxEntries)
	} else if t.Sizing.Recommended > 0 {
		add("MaxEntries", t.Sizing.Recommended)
	} else if p.PeakEntries > defaultMaxEntries {
		// The simulated cache had no bound, and the default would have evicted.
		add("MaxEntries", ceilDiv(p.PeakEntries, defaultMaxEntries)*defaultMaxEntries)
	}

	name := "xfetch.Options[K, V]"
	if overHTTP {
		name = "httpcache.Options"
		fields = slices.DeleteFunc(fields, func(f [2]string) bool { return f[0] != "Refresh" && f[0] != "Beta" })
	}

	width := 0
	for _, f := range fields {
		width = max(width, len(f[0])+1)
	}
	var source strings.Builder
	source.WriteString(name + "{\n")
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
