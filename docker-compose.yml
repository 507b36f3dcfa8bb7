# docker compose up --scale actor=8
# docs/deploy.md describes the variables, which may also go in a file named .env.
name: understudy

x-container: &container
  image: ${UNDERSTUDY_IMAGE:-understudy:local}
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }
  environment: &environment
    UNDERSTUDY_TOKEN_FILE: /secrets/token
    # It is on with or without the open override, so that a command which omits that still agrees.
    UNDERSTUDY_TLS: ${UNDERSTUDY_TLS:-true}
    UNDERSTUDY_LOG: ${UNDERSTUDY_LOG:-info}
    UNDERSTUDY_LOG_FORMAT: ${UNDERSTUDY_LOG_FORMAT:-text}

x-role: &role
  # Each role has --restart instead, which tells a crash from a failure that no restart mends.
  restart: "no"
  healthcheck:
    test: [CMD, understudy, health]
    interval: 5s
    timeout: 10s
    start_period: 60s

x-once: &once
  network_mode: none
  healthcheck: { disable: true }

x-learner: &learner
  user: ${UNDERSTUDY_USER:-10001:10001}
  # Compose splits this into words. No shell reads it.
  command: ${UNDERSTUDY_FLAGS:-}
  environment:
    <<: *environment
    CONFIG_DIR: ${UNDERSTUDY_DIR:-./examples}
    CONFIG: ${UNDERSTUDY_CONFIG:-pendulum.toml}
  volumes:
    - secrets:/secrets:ro
    - ${UNDERSTUDY_RUNS:-runs}:/runs
    - type: bind
      source: ${UNDERSTUDY_DIR:-./examples}
      target: /config
      read_only: true
      bind: { create_host_path: false }

services:
  token:
    <<: [*once, *container]
    # The other services share this image.
    build:
      context: .
      args: [RUST_IMAGE, BASE_IMAGE, BINARY_IMAGE]
    entrypoint: [make-tokens]
    volumes: [secrets:/secrets, actor-token:/tokens/actor, watcher-token:/tokens/watcher]

  # A bad config fails `up` here, before there is anything to restart or to wait for ever.
  check:
    <<: [*learner, *once, *container]
    entrypoint: [learn, --check]
    depends_on:
      token: { condition: service_completed_successfully }

  replay:
    <<: [*role, *container]
    command: >-
      replay --restart --listen 0.0.0.0:7450 --metrics 0.0.0.0:9450 --dir /replay --exit-when-done
    volumes: [secrets:/secrets:ro, replay:/replay]
    depends_on:
      check: { condition: service_completed_successfully }

  actor:
    <<: [*role, *container]
    command: >-
      actor --restart --replay replay:7450 --give-up-after ${UNDERSTUDY_GIVE_UP_AFTER:-600}
      ${UNDERSTUDY_ACTOR_FLAGS:-}
    volumes: [actor-token:/secrets:ro]
    deploy: { replicas: 2 }
    depends_on: [replay]

  learner:
    <<: [*learner, *role, *container]
    entrypoint: learn --restart --replay replay:7450 --give-up-after ${UNDERSTUDY_GIVE_UP_AFTER:-600}
    # Last, because it ends a finished run at once, and a later actor would find no server.
    depends_on: [actor]

  # docker compose run --rm -T results | tar -xf -
  results:
    <<: [*once, *container]
    profiles: [results]
    user: ${UNDERSTUDY_USER:-10001:10001}
    entrypoint: tar -cf - -C / --transform s/^runs/results/ --owner 0 --group 0 --mode go-w runs
    volumes: ["${UNDERSTUDY_RUNS:-runs}:/runs:ro"]
    # Docker would otherwise write the whole archive to its log as well.
    logging: { driver: none }

  prometheus:
    profiles: [monitoring]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: unless-stopped
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - watcher-token:/secrets:ro
      - prometheus:/prometheus
    depends_on:
      token: { condition: service_completed_successfully }

  grafana:
    profiles: [monitoring]
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    restart: unless-stopped
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    # Anyone on loopback may look, and there is no account with a default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/understudy.json
    volumes:
      - ./deploy/monitoring/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/monitoring/grafana/datasources:/etc/grafana/provisioning/datasources:ro
    depends_on: [prometheus]

volumes:
  secrets:
  actor-token:
  watcher-token:
  replay:
  runs:
  prometheus:
