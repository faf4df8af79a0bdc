global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: unlearnd
    authorization:
      credentials_file: /token/value
    # Docker answers a service's name with the address of each of its containers.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8350
        refresh_interval: 10s
