# For `promtool test rules`. Each test has one instance that must fire and one that must not.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="exfilwatch", instance="dead"}', values: 1 0x10}
      - {series: 'up{job="exfilwatch", instance="restarted"}', values: 1x6 0 0 0 1}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: [{labels: '{alertname="ExfilwatchDown", instance="dead"}', value: 1}]

  - alert_rule_test:
      - alertname: ExfilwatchDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: exfilwatch}
            exp_annotations: {summary: "exfilwatch does not answer, or refuses the token."}

  - interval: 1m
    input_series:
      - {series: 'up{job="exfilwatch"}', values: 1x1500}
      - {series: 'exfilwatch_healthy{instance="bad"}', values: 1x1480 0x20}
      - {series: 'exfilwatch_healthy{instance="good"}', values: 1x1497 0x3}
      - {series: 'exfilwatch_start_time_seconds{instance="bad"}', values: 1x1480 2 3 4x18}
      - {series: 'exfilwatch_start_time_seconds{instance="good"}', values: 1x1480 2x20}
      - {series: 'exfilwatch_source_queries_total{instance="bad", source="eth1"}', values: 0+1000x1500}
      - {series: 'exfilwatch_source_dropped_total{instance="bad", source="eth1"}', values: 0+20x1500}
      - {series: 'exfilwatch_source_queries_total{instance="good", source="eth1"}', values: 0+1000x1500}
      - {series: 'exfilwatch_source_dropped_total{instance="good", source="eth1"}', values: 0+5x1500}
      - {series: 'exfilwatch_output_lag_seconds{instance="bad", output="webhook"}', values: 0+60x1500}
      - {series: 'exfilwatch_output_lag_seconds{instance="good", output="webhook"}', values: 30x1500}
      - {series: 'exfilwatch_zone_failing{instance="bad"}', values: 1x1500}
      - {series: 'exfilwatch_zone_failing{instance="good"}', values: 0x1498 1x2}
      - {series: 'exfilwatch_output_set_aside{instance="bad"}', values: 0x1400 1x100}
      - {series: 'exfilwatch_output_set_aside{instance="good"}', values: 1x1400 0x100}
      - {series: 'exfilwatch_standing{instance="bad", standing="alarm"}', values: 1x700 0x800}
      - {series: 'exfilwatch_standing{instance="bad", standing="drift"}', values: 0x700 1x800}
      - {series: 'exfilwatch_standing{instance="good", standing="alarm"}', values: 0x1000 1x500}
      - {series: 'exfilwatch_standing{instance="good", standing="watching"}', values: 1x1000 0x500}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="ExfilwatchUnhealthy", instance="bad"}', value: 1}
          - {labels: '{alertname="ExfilwatchRestarting", instance="bad"}', value: 1}
          - {labels: '{alertname="ExfilwatchDropping", instance="bad"}', value: 1}
          - {labels: '{alertname="ExfilwatchOutputBehind", instance="bad"}', value: 1}
          - {labels: '{alertname="ExfilwatchEventsSetAside", instance="bad"}', value: 1}
          - {labels: '{alertname="ExfilwatchZoneFailing", instance="bad"}', value: 1}
          - {labels: '{alertname="ExfilwatchAwaitingLabels", instance="bad"}', value: 1}
