// Package metrics exports the counts of a cache to Prometheus.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/xfetch/xfetch/internal/families"
	"github.com/xfetch/xfetch/xfetch"
)

// Source is anything with the counts of a cache, such as an [xfetch.Cache].
type Source interface {
	Stats() xfetch.Stats
}

// NewCollector returns a collector of the cache's metrics, each labelled
// cache=name. Caches in one registry need different names.
//
// It reads the counts only when scraped, so it adds nothing to the cost of a read.
// It keeps the cache reachable until it is unregistered.
func NewCollector(name string, cache Source) prometheus.Collector {
	c := &collector{cache: cache, descs: make([]*prometheus.Desc, len(families.All))}
	for i, f := range families.All {
		c.descs[i] = prometheus.NewDesc("xfetch_"+f.Name, f.Help, f.Labels, prometheus.Labels{"cache": name})
	}
	return c
}

type collector struct {
	cache Source
	descs []*prometheus.Desc // one for each of families.All
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		descs <- desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	stats := c.cache.Stats()
	for i, f := range families.All {
		desc := c.descs[i]
		send := func(metric prometheus.Metric, err error) {
			if err != nil {
				metric = prometheus.NewInvalidMetric(desc, err)
			}
			metrics <- metric
		}
		if f.Histogram != nil {
			send(histogramOf(desc, f.Histogram(&stats)))
			continue
		}
		kind := prometheus.GaugeValue
		if f.IsCounter {
			kind = prometheus.CounterValue
		}
		for _, sample := range f.Samples(&stats) {
			send(prometheus.NewConstMetric(desc, kind, float64(sample.Value), sample.Labels...))
		}
	}
}

func histogramOf(desc *prometheus.Desc, h xfetch.Histogram) (prometheus.Metric, error) {
	buckets := map[float64]uint64{}
	for bound, upTo := range h.Buckets() {
		buckets[bound.Seconds()] = upTo
	}
	return prometheus.NewConstHistogram(desc, h.Count, h.Seconds, buckets)
}
