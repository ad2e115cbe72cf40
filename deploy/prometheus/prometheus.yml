global:
  scrape_interval: 5s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: foregrant
    static_configs:
      - targets: ["pon:9464", "cell:9464"]
