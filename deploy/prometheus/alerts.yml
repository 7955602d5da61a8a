# These watch the appliance. Cases go to analysts through the outputs.
groups:
  - name: exfilwatch
    rules:
      - alert: ExfilwatchDown
        expr: up{job="exfilwatch"} == 0 or absent(up{job="exfilwatch"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: exfilwatch does not answer, or refuses the token.

      - alert: ExfilwatchUnhealthy
        expr: exfilwatch_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A source is silent or the store is failing; `exfilwatch status` says which.

      - alert: ExfilwatchRestarting
        expr: changes(exfilwatch_start_time_seconds[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: exfilwatch restarted three times in an hour; read its log.

      - alert: ExfilwatchDropping
        expr: rate(exfilwatch_source_dropped_total[5m]) > 0.01 * rate(exfilwatch_source_queries_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the traffic from {{ $labels.source }} is lost to overload.

      - alert: ExfilwatchOutputBehind
        expr: exfilwatch_output_lag_seconds > 600
        labels: {severity: critical}
        annotations:
          summary: Events have waited over ten minutes for the {{ $labels.output }} output.

      - alert: ExfilwatchEventsSetAside
        expr: exfilwatch_output_set_aside > 0
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.output }} output refused events; `exfilwatch outputs` lists them.

      - alert: ExfilwatchZoneFailing
        expr: exfilwatch_zone_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The resolver's blocks are out of date; `exfilwatch status` says why.

      - alert: ExfilwatchAwaitingLabels
        expr: sum without (standing) (exfilwatch_standing{standing=~"alarm|drift"}) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: A drift alarm has waited a day for an analyst's labels.
