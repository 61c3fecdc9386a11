# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s
tests:
  - name: one instance is enough, and none is not, even if they come up for a moment
    interval: 30s
    input_series:
      - series: &a 'cartback_request_duration_seconds_count{job="cartback", instance="a", route="/v1/carts/{user_id}"}'
        values: 0x10 stale
      - series: &b 'cartback_request_duration_seconds_count{job="cartback", instance="b", route="/v1/carts/{user_id}"}'
        values: 0x20 stale _x3 0 stale _x3 0 stale _x3 0 stale
    alert_rule_test:
      - { eval_time: 90s, alertname: CartbackDown, exp_alerts: [] }
      - { eval_time: 10m, alertname: CartbackDown, exp_alerts: [] }
      - eval_time: 18m
        alertname: CartbackDown
        exp_alerts: &down
          - exp_labels: { severity: page }
            exp_annotations: { summary: No instance is serving carts }

  - name: instances that never start are never scraped
    alert_rule_test:
      - { eval_time: 5m, alertname: CartbackDown, exp_alerts: *down }

  - name: a worker is no instance
    interval: 1m
    input_series:
      - { series: 'up{job="cartback", instance="worker"}', values: 1x10 }
      - series: &worker 'cartback_request_duration_seconds_count{job="cartback", instance="worker", route="/metrics"}'
        values: 0+1x10
    alert_rule_test:
      - { eval_time: 5m, alertname: CartbackDown, exp_alerts: *down }

  - name: quick restarts count once every instance has them, also if they are idle and a worker stays up
    interval: 1m
    input_series:
      - { series: *a, values: 0x14 }
      - { series: *b, values: 0x14 }
      - { series: *worker, values: 0+1x14 }
      - { series: 'cartback_start_time_seconds{job="cartback", instance="a"}', values: 0+60x14 }
      - { series: 'cartback_start_time_seconds{job="cartback", instance="b"}', values: 0x8 540+60x5 }
      - { series: 'cartback_start_time_seconds{job="cartback", instance="worker"}', values: 0x14 }
    alert_rule_test:
      - { eval_time: 10m, alertname: CartbackCrashLoop, exp_alerts: [] }
      - eval_time: 11m
        alertname: CartbackCrashLoop
        exp_alerts:
          - exp_labels: { job: cartback, severity: page }
            exp_annotations: { summary: Every instance keeps restarting }

  - name: probes neither hide the errors of a few shoppers nor count as errors
    interval: 1m
    input_series:
      - { series: 'cartback_requests_total{job="quiet", route="/readyz", status="200"}', values: 0+600x15 }
      - { series: 'cartback_requests_total{job="quiet", route="/v1/carts/{user_id}", status="503"}', values: 0+2x15 }
      - { series: 'cartback_requests_total{job="draining", route="/readyz", status="503"}', values: 0+30x15 }
      - { series: 'cartback_requests_total{job="draining", route="/v1/carts/{user_id}", status="200"}', values: 0+60x15 }
    alert_rule_test:
      - eval_time: 10m
        alertname: CartbackErrors
        exp_alerts:
          - exp_labels: { job: quiet, severity: page }
            exp_annotations: { summary: Over 1% of requests get 503 }

  - name: each fault raises one alert
    interval: 1m
    input_series:
      - { series: 'cartback_fault{job="carts", instance="a", name="mysql_read_only"}', values: 0x4 1x10 }
      - { series: 'cartback_fault{job="carts", instance="b", name="mysql_read_only"}', values: 0x4 1x10 }
      - { series: 'cartback_fault{job="carts", instance="a", name="redis_down"}', values: 1x15 }
      - { series: 'cartback_fault{job="carts", instance="a", name="mysql_not_durable"}', values: 1x15 }
      - { series: 'cartback_server_up{job="carts", instance="a", server="redis"}', values: 0x15 }
    alert_rule_test:
      - { eval_time: 4m, alertname: CartbackFault, exp_alerts: [] }
      - eval_time: 10m
        alertname: CartbackFault
        exp_alerts:
          - exp_labels: { job: carts, name: mysql_read_only, severity: page }
            exp_annotations: { summary: "A server refuses cartback's work: mysql_read_only" }
      - eval_time: 10m
        alertname: CartbackMySQLNotDurable
        exp_alerts:
          - exp_labels: { job: carts, severity: ticket }
            exp_annotations: { summary: A crash of MySQL could lose acknowledged writes }
      - eval_time: 10m
        alertname: CartbackRedisDown
        exp_alerts:
          - exp_labels: { job: carts, severity: page }
            exp_annotations: { summary: "Redis does not answer, so carts get 503" }

  - name: flushing stops, and the journal ages and grows
    interval: 1m
    input_series:
      - { series: 'cartback_oldest_dirty_seconds{job="carts"}', values: 3x10 60+60x20 }
      - { series: 'cartback_journal_oldest_seconds{job="carts"}', values: 8x10 60+60x20 }
      - { series: 'cartback_journal_bytes{job="carts"}', values: 5000000x10 100000000+100000000x20 }
    alert_rule_test:
      - { eval_time: 10m, alertname: CartbackFlushBehind, exp_alerts: [] }
      - { eval_time: 10m, alertname: CartbackJournalOld, exp_alerts: [] }
      - { eval_time: 10m, alertname: CartbackJournalLarge, exp_alerts: [] }
      - eval_time: 20m
        alertname: CartbackFlushBehind
        exp_alerts:
          - exp_labels: { job: carts, severity: page }
            exp_annotations: { summary: A change has waited over a minute for MySQL }
      - eval_time: 20m
        alertname: CartbackJournalOld
        exp_alerts:
          - exp_labels: { job: carts, severity: ticket }
            exp_annotations: { summary: The journal is not being trimmed }
      - eval_time: 20m
        alertname: CartbackJournalLarge
        exp_alerts:
          - exp_labels: { job: carts, severity: page }
            exp_annotations: { summary: "The journal is over 256 MB, so a recovery would be slow" }

  - name: one recovery is a ticket, and a run of them is a page
    interval: 1m
    input_series:
      - { series: 'cartback_recoveries_total{job="carts", cause="empty"}', values: 0x4 1x55 }
      - { series: 'cartback_recoveries_total{job="carts", cause="evicted"}', values: 0x29 1+1x30 }
    alert_rule_test:
      - { eval_time: 4m, alertname: CartbackRecovered, exp_alerts: [] }
      - eval_time: 7m
        alertname: CartbackRecovered
        exp_alerts:
          - exp_labels: { job: carts, cause: empty, severity: ticket }
            exp_annotations: { summary: "Redis's carts were recovered from MySQL: empty" }
      - { eval_time: 25m, alertname: CartbackRecoveringOften, exp_alerts: [] }
      - eval_time: 50m
        alertname: CartbackRecoveringOften
        exp_alerts:
          - exp_labels: { job: carts, severity: page }
            exp_annotations: { summary: Recoveries have gone on for 15 minutes }

  - name: a backup that goes round a Cluster is a ticket that says so, and no page
    interval: 1m
    input_series:
      - { series: 'cartback_recoveries_total{job="carts", cause="restarted"}', values: 0+1x30 }
    alert_rule_test:
      - { eval_time: 30m, alertname: CartbackRecoveringOften, exp_alerts: [] }
      - eval_time: 30m
        alertname: CartbackRecovered
        exp_alerts:
          - exp_labels: { job: carts, cause: restarted, severity: ticket }
            exp_annotations:
              summary: >-
                Redis's carts were recovered from MySQL: Redis restarted or failed over, or a replica or a backup
                connected to it
