package xfetchotel

import (
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/xfetch/xfetch/internal/families"
	"github.com/xfetch/xfetch/xfetch"
)

// Source is anything with the counts of a cache, such as an [xfetch.Cache] or an HTTP cache.
type Source interface {
	Stats() xfetch.Stats
}

// ObserveStats exports a cache's counters and gauges, each with the attribute cache=name.
//
// It reads them only when metrics are collected, so it adds nothing to the cost of a
// read. It keeps the cache reachable until the result is unregistered.
func ObserveStats(name string, cache Source, cfg Config) (metric.Registration, error) {
	meter := cfg.meter()
	var (
		instruments []metric.Observable
		observers   []func(metric.Observer, *xfetch.Stats)
	)
	for _, f := range families.All {
		if f.Histogram != nil { // OpenTelemetry cannot observe one
			continue
		}
		instrument, err := newInstrument(meter, f)
		if err != nil {
			return nil, fmt.Errorf("xfetchotel: %w", err)
		}
		instruments = append(instruments, instrument)
		observers = append(observers, func(o metric.Observer, stats *xfetch.Stats) {
			for _, sample := range f.Samples(stats) {
				attributes := []attribute.KeyValue{cacheKey.String(name)}
				for i, label := range f.Labels {
					attributes = append(attributes, attribute.String(label, sample.Labels[i]))
				}
				o.ObserveInt64(instrument, sample.Value, metric.WithAttributes(attributes...))
			}
		})
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		stats := cache.Stats()
		for _, observe := range observers {
			observe(o, &stats)
		}
		return nil
	}, instruments...)
}

// newInstrument drops the suffixes that an exporter to Prometheus adds again.
func newInstrument(meter metric.Meter, f families.Family) (metric.Int64Observable, error) {
	name, unit := "xfetch."+strings.TrimSuffix(f.Name, "_total"), ""
	if bare, ok := strings.CutSuffix(name, "_bytes"); ok {
		name, unit = bare, "By"
	}
	if f.IsCounter {
		return meter.Int64ObservableCounter(name, metric.WithDescription(f.Help), metric.WithUnit(unit))
	}
	return meter.Int64ObservableGauge(name, metric.WithDescription(f.Help), metric.WithUnit(unit))
}
