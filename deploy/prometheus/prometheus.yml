# Merge into your own. The token is one that may read metrics; see docs/operating.md.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: exfilwatch
    authorization:
      credentials_file: /etc/prometheus/exfilwatch.token
    static_configs:
      - targets: ["127.0.0.1:8053"]
