# Prometheus alert rules. docs/monitoring.md says what to do about each.
groups:
  - name: cartback
    rules:
      - alert: CartbackRedisDown
        expr: min by (job) (cartback_server_up{server="redis"}) == 0
        for: 30s
        labels: { severity: page }
        annotations: { summary: "Redis does not answer, so carts get 503" }
      - alert: CartbackMySQLDown
        expr: min by (job) (cartback_server_up{server="mysql"}) == 0
        for: 30s
        labels: { severity: page }
        annotations: { summary: "MySQL does not answer, so checkout gets 503" }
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
      - alert: CartbackCartsDropped
        expr: sum by (job) (increase(cartback_dropped_carts_total[10m])) > 0
        labels: { severity: ticket }
        annotations: { summary: "Cached carts were behind MySQL and were dropped" }
      - alert: CartbackAckChanged
        expr: cartback_ack_mode{mode="redis"} == 0 and max_over_time(cartback_ack_mode{mode="redis"}[1h]) == 1
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Writes now wait for MySQL" }
      - alert: CartbackErrors
        expr: >-
          sum by (job) (rate(cartback_requests_total{status="503"}[5m]))
          > 0.01 * sum by (job) (rate(cartback_requests_total[5m]))
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Over 1% of requests get 503" }
      - alert: CartbackShedding
        expr: rate(cartback_requests_shed_total[5m]) > 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "An instance is refusing requests for overload" }
