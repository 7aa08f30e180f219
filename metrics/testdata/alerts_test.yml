# promtool test rules. In each case the cache "bad" must raise the alert, and no other may.
rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'xfetch_loads_total{job="shop", instance="a", cache="bad"}', values: '0+100x130'}
      - {series: 'xfetch_load_errors_total{job="shop", instance="a", cache="bad"}', values: '0+6x130'}
      - {series: 'xfetch_loads_total{job="shop", instance="a", cache="good"}', values: '0+100x130'}
      - {series: 'xfetch_load_errors_total{job="shop", instance="a", cache="good"}', values: '0+4x130'}
      - {series: 'xfetch_loads_total{job="shop", instance="a", cache="idle"}', values: '0+0.1x130'}
      - {series: 'xfetch_load_errors_total{job="shop", instance="a", cache="idle"}', values: '0+0.1x130'}
    alert_rule_test:
      - {eval_time: 2m, alertname: XFetchLoadsFailing, exp_alerts: []}
      - eval_time: 20m
        alertname: XFetchLoadsFailing
        exp_alerts:
          - exp_labels: {job: shop, cache: bad, severity: warning}
            exp_annotations: {summary: "Over 5% of the loads of bad fail. Callers may see nothing of it until values expire."}

  - interval: 1m
    input_series:
      - {series: 'xfetch_origin_load_limit{job="shop", instance="a", cache="bad", origin="db:80", class="/search"}', values: '8 8 8 8 stale'}
      - {series: 'xfetch_origin_load_limit{job="shop", instance="a", cache="bad", origin="db:80", class="/export"}', values: '_ _ _ _ 9 9 9 9 9'}
      - {series: 'xfetch_origin_load_limit{job="shop", instance="a", cache="recovered", origin="db:80", class="/search"}', values: '8 8 8 stale'}
    alert_rule_test:
      - {eval_time: 2m, alertname: XFetchOriginCongested, exp_alerts: []}
      - eval_time: 8m
        alertname: XFetchOriginCongested
        exp_alerts:
          - exp_labels: {job: shop, cache: bad, severity: warning, origin: 'db:80'}
            exp_annotations: {summary: "bad is limiting its calls to db:80. xfetch_origin_load_limit names the busiest class."}

  - interval: 1m
    input_series:
      - {series: 'xfetch_hits_total{job="shop", instance="a", cache="bad"}', values: '0+500x130'}
      - {series: 'xfetch_misses_total{job="shop", instance="a", cache="bad"}', values: '0+500x130'}
      - {series: 'xfetch_shed_reads_total{job="shop", instance="a", cache="bad"}', values: '0+11x130'}
      - {series: 'xfetch_hits_total{job="shop", instance="a", cache="good"}', values: '0+500x130'}
      - {series: 'xfetch_misses_total{job="shop", instance="a", cache="good"}', values: '0+500x130'}
      - {series: 'xfetch_shed_reads_total{job="shop", instance="a", cache="good"}', values: '0+9x130'}
    alert_rule_test:
      - {eval_time: 2m, alertname: XFetchReadsShed, exp_alerts: []}
      - eval_time: 20m
        alertname: XFetchReadsShed
        exp_alerts:
          - exp_labels: {job: shop, cache: bad, severity: critical}
            exp_annotations: {summary: "The origin has no room for over 1% of the reads of bad."}

  - interval: 1m
    input_series:
      - {series: 'xfetch_hits_total{job="shop", instance="a", cache="bad"}', values: '0+500x130'}
      - {series: 'xfetch_misses_total{job="shop", instance="a", cache="bad"}', values: '0+500x130'}
      - {series: 'xfetch_miss_causes_total{job="shop", instance="a", cache="bad", cause="expired"}', values: '0+110x130'}
      - {series: 'xfetch_waits_total{job="shop", instance="a", cache="bad"}', values: '0+110x130'}
      - {series: 'xfetch_hits_total{job="shop", instance="a", cache="serves-stale"}', values: '0+500x130'}
      - {series: 'xfetch_misses_total{job="shop", instance="a", cache="serves-stale"}', values: '0+500x130'}
      - {series: 'xfetch_miss_causes_total{job="shop", instance="a", cache="serves-stale", cause="expired"}', values: '0+110x130'}
      - {series: 'xfetch_waits_total{job="shop", instance="a", cache="serves-stale"}', values: '0+0x130'}
      - {series: 'xfetch_hits_total{job="shop", instance="a", cache="cold"}', values: '0+500x130'}
      - {series: 'xfetch_misses_total{job="shop", instance="a", cache="cold"}', values: '0+500x130'}
      - {series: 'xfetch_miss_causes_total{job="shop", instance="a", cache="cold", cause="expired"}', values: '0+90x130'}
      - {series: 'xfetch_waits_total{job="shop", instance="a", cache="cold"}', values: '0+500x130'}
    alert_rule_test:
      - {eval_time: 2m, alertname: XFetchReadsWaitAtExpiry, exp_alerts: []}
      - eval_time: 40m
        alertname: XFetchReadsWaitAtExpiry
        exp_alerts:
          - exp_labels: {job: shop, cache: bad, severity: info}
            exp_annotations: {summary: "Over 10% of the reads of bad find an expired value. Record it, and see what xfetch tune advises."}

  - interval: 1m
    input_series:
      - {series: 'xfetch_hits_total{job="shop", instance="a", cache="bad"}', values: '0+500x130'}
      - {series: 'xfetch_misses_total{job="shop", instance="a", cache="bad"}', values: '0+500x130'}
      - {series: 'xfetch_miss_causes_total{job="shop", instance="a", cache="bad", cause="evicted"}', values: '0+110x130'}
      - {series: 'xfetch_hits_total{job="shop", instance="a", cache="good"}', values: '0+500x130'}
      - {series: 'xfetch_misses_total{job="shop", instance="a", cache="good"}', values: '0+500x130'}
      - {series: 'xfetch_miss_causes_total{job="shop", instance="a", cache="good", cause="evicted"}', values: '0+90x130'}
      - {series: 'xfetch_miss_causes_total{job="shop", instance="a", cache="good", cause="expired"}', values: '0+400x130'}
    alert_rule_test:
      - {eval_time: 2m, alertname: XFetchTooSmall, exp_alerts: []}
      - eval_time: 40m
        alertname: XFetchTooSmall
        exp_alerts:
          - exp_labels: {job: shop, cache: bad, severity: info}
            exp_annotations: {summary: "Over 10% of the reads of bad are for entries that it had to evict."}

  - interval: 1m
    input_series:
      - {series: 'xfetch_loads_total{job="shop", instance="a", cache="bad"}', values: '0+100x130'}
      - {series: 'xfetch_refreshes_unread_total{job="shop", instance="a", cache="bad"}', values: '0+30x130'}
      - {series: 'xfetch_loads_total{job="shop", instance="a", cache="good"}', values: '0+100x130'}
      - {series: 'xfetch_refreshes_unread_total{job="shop", instance="a", cache="good"}', values: '0+15x130'}
    alert_rule_test:
      - {eval_time: 2m, alertname: XFetchRefreshesWasted, exp_alerts: []}
      - eval_time: 2h
        alertname: XFetchRefreshesWasted
        exp_alerts:
          - exp_labels: {job: shop, cache: bad, severity: info}
            exp_annotations: {summary: "Over a quarter of the loads of bad are refreshes that nobody reads. Lower Beta."}

  - interval: 1m
    input_series:
      - {series: 'xfetch_remote_breaker_open{job="shop", instance="a", cache="bad"}', values: '1x9'}
      - {series: 'xfetch_remote_breaker_open{job="shop", instance="a", cache="recovered"}', values: '0 0 0 0 0 0 1 1 0 0'}
    alert_rule_test:
      - {eval_time: 2m, alertname: XFetchRedisUnavailable, exp_alerts: []}
      - eval_time: 8m
        alertname: XFetchRedisUnavailable
        exp_alerts:
          - exp_labels: {job: shop, cache: bad, severity: warning, instance: a}
            exp_annotations: {summary: "bad on a is doing without Redis, so its loads and invalidations are not shared."}

  - interval: 1m
    input_series:
      - {series: 'xfetch_remote_subscribed{job="shop", instance="a", cache="bad"}', values: '0x9'}
      - {series: 'xfetch_remote_locks_total{job="shop", instance="a", cache="bad"}', values: '5x9'}
      - {series: 'xfetch_remote_hits_total{job="shop", instance="a", cache="bad"}', values: '0x9'}
      - {series: 'xfetch_remote_breaker_open{job="shop", instance="a", cache="bad"}', values: '0x9'}
      - {series: 'xfetch_remote_subscribed{job="shop", instance="a", cache="good"}', values: '1x9'}
      - {series: 'xfetch_remote_locks_total{job="shop", instance="a", cache="good"}', values: '5x9'}
      - {series: 'xfetch_remote_hits_total{job="shop", instance="a", cache="good"}', values: '0x9'}
      - {series: 'xfetch_remote_breaker_open{job="shop", instance="a", cache="good"}', values: '0x9'}
      - {series: 'xfetch_remote_subscribed{job="shop", instance="a", cache="no-redis"}', values: '0x9'}
      - {series: 'xfetch_remote_locks_total{job="shop", instance="a", cache="no-redis"}', values: '0x9'}
      - {series: 'xfetch_remote_hits_total{job="shop", instance="a", cache="no-redis"}', values: '0x9'}
      - {series: 'xfetch_remote_breaker_open{job="shop", instance="a", cache="no-redis"}', values: '0x9'}
      - {series: 'xfetch_remote_subscribed{job="shop", instance="a", cache="redis-down"}', values: '0x9'}
      - {series: 'xfetch_remote_locks_total{job="shop", instance="a", cache="redis-down"}', values: '5x9'}
      - {series: 'xfetch_remote_hits_total{job="shop", instance="a", cache="redis-down"}', values: '0x9'}
      - {series: 'xfetch_remote_breaker_open{job="shop", instance="a", cache="redis-down"}', values: '1x9'}
    alert_rule_test:
      - {eval_time: 2m, alertname: XFetchInvalidationsNotArriving, exp_alerts: []}
      - eval_time: 8m
        alertname: XFetchInvalidationsNotArriving
        exp_alerts:
          - exp_labels: {job: shop, cache: bad, severity: warning, instance: a}
            exp_annotations: {summary: "bad on a reaches Redis, but does not hear other nodes' invalidations."}

  - interval: 1m
    input_series:
      - {series: 'xfetch_remote_pending_invalidations{job="shop", instance="a", cache="bad"}', values: '4x9'}
      - {series: 'xfetch_remote_pending_invalidations{job="shop", instance="a", cache="busy"}', values: '3 0 1 0 2 0 5 0 1 0'}
    alert_rule_test:
      - {eval_time: 2m, alertname: XFetchInvalidationsPending, exp_alerts: []}
      - eval_time: 8m
        alertname: XFetchInvalidationsPending
        exp_alerts:
          - exp_labels: {job: shop, cache: bad, severity: warning, instance: a}
            exp_annotations: {summary: "bad on a cannot send its invalidations, so other nodes may serve what it has deleted."}
