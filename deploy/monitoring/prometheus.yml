global:
  scrape_interval: 2s

scrape_configs:
  - job_name: understudy
    authorization:
      credentials_file: /secrets/token
    static_configs:
      # One target for each shard.
      - targets: ["replay:9450"]
