package metrics

import "github.com/prometheus/client_golang/prometheus"

// RequestSource is anything that counts HTTP requests, such as an httpcache.Cache.
type RequestSource interface {
	RequestCounts(yield func(outcome, reason string, n uint64))
}

// labelledSource also counts them by site and rule, as an httpcache.Cache does.
type labelledSource interface {
	RequestCountsByLabel(yield func(site, rule, outcome, reason string, n uint64))
}

// NewRequestCollector returns a collector of xfetch_http_requests_total, labelled
// cache=name and by site, rule, outcome and reason. Register it beside [NewCollector].
func NewRequestCollector(name string, cache RequestSource) prometheus.Collector {
	return &requestCollector{cache, prometheus.NewDesc(
		"xfetch_http_requests_total", "HTTP requests, by how they were answered and why they were no hit.",
		[]string{"site", "rule", "outcome", "reason"}, prometheus.Labels{"cache": name},
	)}
}

type requestCollector struct {
	cache RequestSource
	desc  *prometheus.Desc
}

func (c *requestCollector) Describe(descs chan<- *prometheus.Desc) { descs <- c.desc }

func (c *requestCollector) Collect(metrics chan<- prometheus.Metric) {
	send := func(site, rule, outcome, reason string, n uint64) {
		metric, err := prometheus.NewConstMetric(c.desc, prometheus.CounterValue, float64(n), site, rule, outcome, reason)
		if err != nil {
			metric = prometheus.NewInvalidMetric(c.desc, err)
		}
		metrics <- metric
	}
	if cache, ok := c.cache.(labelledSource); ok {
		cache.RequestCountsByLabel(send)
	} else {
		c.cache.RequestCounts(func(outcome, reason string, n uint64) { send("", "", outcome, reason, n) })
	}
}
