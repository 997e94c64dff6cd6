# prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: caravan
    metrics_path: /v1/metrics
    params: { format: [prometheus] }
    # With ACLs, a token that has agent:read:
    # authorization: { credentials_file: /etc/prometheus/caravan.token }
    static_configs:
      # Every server, since only the leader measures the region, and every client.
      - targets: ["127.0.0.1:4646"]
