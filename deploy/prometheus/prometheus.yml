global:
  scrape_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: stavos
    static_configs:
      - targets: ["127.0.0.1:9464"]
