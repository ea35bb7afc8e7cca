# For the Compose profile `monitoring`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: tritone
    static_configs:
      - targets: ["tritone:6006"]
