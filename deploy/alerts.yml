# Prometheus alert rules. docs/monitoring.md says what to do about each.
groups:
  - name: cartback
    rules:
      # Only an instance that serves carts has series for the /v1 routes, so a worker does not count.
      # The share of time counts, so an instance that comes up for a moment does not silence it.
      # This rule alone needs the scrape job's name.
      - alert: CartbackDown
        expr: >-
          avg_over_time(
            (group(cartback_request_duration_seconds_count{job="cartback", route="/v1/carts/{user_id}"}) or vector(0))[2m:10s]
          ) < 0.5
        for: 90s
        labels: { severity: page }
        annotations: { summary: "No instance is serving carts" }
      # For restarts so quick that no scrape fails. Workers are left out as above.
      - alert: CartbackCrashLoop
        expr: >-
          min by (job) (
            changes(cartback_start_time_seconds[15m])
            and on (job, instance) present_over_time(cartback_request_duration_seconds_count{route="/v1/carts/{user_id}"}[2m])
          ) >= 3
        labels: { severity: page }
        annotations: { summary: "Every instance keeps restarting" }
      - alert: CartbackRedisDown
        expr: min by (job) (cartback_server_up{server="redis"}) == 0
        for: 30s
        labels: { severity: page }
        annotations: { summary: "Redis does not answer, so carts get 503" }
      - alert: CartbackMySQLDown
        expr: min by (job) (cartback_server_up{server="mysql"}) == 0
        for: 30s
        labels: { severity: page }
        annotations: { summary: "MySQL does not answer, so writes and checkout get 503" }
      - alert: CartbackFault
        expr: max by (job, name) (cartback_fault{name!~"redis_down|mysql_down|mysql_not_durable"}) == 1
        for: 1m
        labels: { severity: page }
        annotations: { summary: "A server refuses cartback's work: {{ $labels.name }}" }
      - alert: CartbackMySQLNotDurable
        expr: max by (job) (cartback_fault{name="mysql_not_durable"}) == 1
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "A crash of MySQL could lose acknowledged writes" }
      - alert: CartbackFlushBehind
        expr: max by (job) (cartback_oldest_dirty_seconds) > 60
        for: 2m
        labels: { severity: page }
        annotations: { summary: "A change has waited over a minute for MySQL" }
      - alert: CartbackCartsFailing
        expr: max by (job) (cartback_failing_carts) > 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "MySQL will not store some carts" }
      - alert: CartbackJournalOld
        expr: max by (job) (cartback_journal_oldest_seconds) > 120
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "The journal is not being trimmed" }
      - alert: CartbackJournalLarge
        expr: max by (job) (cartback_journal_bytes) > 256e6
        for: 5m
        labels: { severity: page }
        annotations: { summary: "The journal is over 256 MB, so a recovery would be slow" }
      - alert: CartbackRecovered
        expr: sum by (job, cause) (increase(cartback_recoveries_total[10m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: >-
            Redis's carts were recovered from MySQL: {{ if eq $labels.cause "restarted" }}Redis restarted or
            failed over, or a replica or a backup connected to it{{ else }}{{ $labels.cause }}{{ end }}
      # `restarted` is left out, because a backup or a first replica looks the same, and those may go round a Cluster.
      # A Redis that really keeps restarting raises CartbackRedisDown or CartbackErrors.
      - alert: CartbackRecoveringOften
        expr: sum by (job) (increase(cartback_recoveries_total{cause!="restarted"}[5m])) > 0
        for: 15m
        labels: { severity: page }
        annotations: { summary: "Recoveries have gone on for 15 minutes" }
      # Probes and scrapes are left out: on a quiet night they would outnumber the shoppers.
      - alert: CartbackErrors
        expr: >-
          sum by (job) (rate(cartback_requests_total{route=~"/v1/.*", status="503"}[5m]))
          > 0.01 * sum by (job) (rate(cartback_requests_total{route=~"/v1/.*"}[5m]))
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Over 1% of requests get 503" }
      - alert: CartbackShedding
        expr: rate(cartback_requests_shed_total[5m]) > 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "An instance is refusing requests for overload" }
