# For compose.yaml. The alerts and the dashboard know the services by the names of these jobs.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: dubio-scorer
    # Docker answers with the address of each replica.
    dns_sd_configs:
      - {names: [scorer], type: A, port: 8401, refresh_interval: 15s}
  - job_name: dubio-serve
    dns_sd_configs:
      - {names: [serve], type: A, port: 8401, refresh_interval: 15s}
  - job_name: dubio-feedback
    static_configs:
      - targets: ["feedback:8401"]
