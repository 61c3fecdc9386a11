# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'cartback_ack_mode{job="carts", instance="a", mode="redis"}', values: 1+0x10 0+0x20 }
      - { series: 'cartback_ack_mode{job="carts", instance="b", mode="redis"}', values: 0+0x31 }
      - { series: 'cartback_oldest_dirty_seconds{job="carts"}', values: 3+0x10 60+60x20 }
    alert_rule_test:
      - { eval_time: 9m, alertname: CartbackFlushBehind, exp_alerts: [] }
      - eval_time: 20m
        alertname: CartbackFlushBehind
        exp_alerts:
          - exp_labels: { job: carts, severity: page }
            exp_annotations: { summary: A change has waited over a minute for MySQL }
      - eval_time: 20m
        alertname: CartbackAckChanged
        exp_alerts:
          - exp_labels: { job: carts, instance: a, mode: redis, severity: ticket }
            exp_annotations: { summary: Writes now wait for MySQL }
