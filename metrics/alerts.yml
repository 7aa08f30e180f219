# Prometheus alert rules for XFetch: see docs/metrics.md. Shares are of a whole job, so that a
# quiet node raises no alert. Each also needs some traffic, since one in two of nothing is no news.
groups:
  - name: xfetch
    rules:
      - record: job_cache:xfetch_reads:rate5m
        expr: sum by (job, cache) (rate(xfetch_hits_total[5m]) + rate(xfetch_misses_total[5m]))
      - record: job_cache:xfetch_loads:rate5m
        expr: sum by (job, cache) (rate(xfetch_loads_total[5m]))

      - alert: XFetchLoadsFailing
        expr: sum by (job, cache) (rate(xfetch_load_errors_total[5m])) / (job_cache:xfetch_loads:rate5m > 0.01) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the loads of {{ $labels.cache }} fail. Callers may see nothing of it until values expire.

      - alert: XFetchOriginCongested
        # Without the class, which may change from one spell of congestion to the next.
        expr: count by (job, cache, origin) (last_over_time(xfetch_origin_load_limit[1m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.cache }} is limiting its calls to {{ or $labels.origin "its origin" }}. xfetch_origin_load_limit names the busiest class.'

      - alert: XFetchReadsShed
        expr: sum by (job, cache) (rate(xfetch_shed_reads_total[5m])) / (job_cache:xfetch_reads:rate5m > 0.1) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The origin has no room for over 1% of the reads of {{ $labels.cache }}.

      - alert: XFetchReadsWaitAtExpiry
        expr: |
          sum by (job, cache) (rate(xfetch_miss_causes_total{cause="expired"}[5m])) / (job_cache:xfetch_reads:rate5m > 1) > 0.1
            and sum by (job, cache) (rate(xfetch_waits_total[5m])) / job_cache:xfetch_reads:rate5m > 0.1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Over 10% of the reads of {{ $labels.cache }} find an expired value. Record it, and see what xfetch tune advises.

      - alert: XFetchTooSmall
        expr: sum by (job, cache) (rate(xfetch_miss_causes_total{cause="evicted"}[5m])) / (job_cache:xfetch_reads:rate5m > 1) > 0.1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Over 10% of the reads of {{ $labels.cache }} are for entries that it had to evict.

      - alert: XFetchRefreshesWasted
        expr: sum by (job, cache) (rate(xfetch_refreshes_unread_total[1h])) / (sum by (job, cache) (rate(xfetch_loads_total[1h])) > 0.1) > 0.25
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Over a quarter of the loads of {{ $labels.cache }} are refreshes that nobody reads. Lower Beta.

      - alert: XFetchRedisUnavailable
        expr: avg_over_time(xfetch_remote_breaker_open[2m]) > 0.5
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.cache }} on {{ $labels.instance }} is doing without Redis, so its loads and invalidations are not shared.'

      - alert: XFetchInvalidationsNotArriving
        # A cache with no Redis is never subscribed either, and has no such counts.
        expr: |
          max_over_time(xfetch_remote_subscribed[2m]) == 0
            and xfetch_remote_locks_total + xfetch_remote_hits_total > 0
            unless avg_over_time(xfetch_remote_breaker_open[2m]) > 0.5
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.cache }} on {{ $labels.instance }} reaches Redis, but does not hear other nodes'' invalidations.'

      - alert: XFetchInvalidationsPending
        expr: min_over_time(xfetch_remote_pending_invalidations[2m]) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.cache }} on {{ $labels.instance }} cannot send its invalidations, so other nodes may serve what it has deleted.'
