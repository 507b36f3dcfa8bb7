global:
  scrape_interval: 2s

scrape_configs:
  - job_name: understudy
    authorization:
      # A watcher's token is enough: understudy token FILE --role watcher
      credentials_file: /secrets/token
    static_configs:
      # One target for each shard.
      - targets: ["replay:9450"]
