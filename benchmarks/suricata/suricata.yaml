%YAML 1.1
---
# As little work as Suricata can do and still match one rule on every DNS query.
classification-file: /dev/null
reference-config-file: /dev/null
threshold-file: /dev/null
unix-command:
  enabled: no
# Each query is a flow. With the default room it skips some and spends its time on evictions.
flow:
  memcap: 2gb
  hash-size: 1048576
# Without this, it reads no more of a TCP connection that has been idle.
stream:
  midstream: true
stats:
  enabled: yes
  interval: 3600  # so only at the end
outputs:
  - fast:
      enabled: yes
      filename: alerts.log
  - eve-log:
      enabled: yes
      filename: stats.json
      types:
        - stats
app-layer:
  protocols:
    dns:
      udp:
        enabled: yes
        detection-ports:
          dp: 53
