# docker stack deploy -c deploy/swarm/stack.yml understudy
# Needs the secrets and the node labels of docs/deploy.md. Shards and actors outlast a run.
version: "3.8"

x-container: &container
  image: ${UNDERSTUDY_IMAGE:?name an image that every node can pull}
  secrets: [understudy-token]
  environment:
    UNDERSTUDY_TOKEN_FILE: /run/secrets/understudy-token
    UNDERSTUDY_TLS: ${UNDERSTUDY_TLS:-true}
  cap_drop: [ALL]
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

x-shard: &shard
  <<: *container
  command: replay --listen 0.0.0.0:7450 --metrics 0.0.0.0:9450 --dir /replay

# A volume belongs to one node, so each service that has one is tied to a label.
services:
  replay-0:
    <<: *shard
    volumes: [replay-0:/replay]
    deploy:
      endpoint_mode: dnsrr
      placement:
        constraints: [node.labels.understudy.replay-0 == true]

  replay-1:
    <<: *shard
    volumes: [replay-1:/replay]
    deploy:
      endpoint_mode: dnsrr
      placement:
        constraints: [node.labels.understudy.replay-1 == true]

  learner:
    <<: *container
    entrypoint: >-
      until-done understudy learner --restart --replay replay-0:7450,replay-1:7450
      --give-up-after ${UNDERSTUDY_GIVE_UP_AFTER:-600}
    command: ${UNDERSTUDY_FLAGS:-/config/pendulum.toml --out pendulum}
    volumes: [runs:/runs]
    deploy:
      endpoint_mode: dnsrr
      # Swarm cannot tell a stopped container from a failed run, so it tries both a few times.
      restart_policy: { condition: on-failure, max_attempts: 3 }
      placement:
        constraints: [node.labels.understudy.learner == true]

  actor:
    <<: *container
    command: actor --restart --replay replay-0:7450,replay-1:7450 ${UNDERSTUDY_ACTOR_FLAGS:-}
    secrets: [{ source: understudy-actor-token, target: understudy-token }]
    deploy:
      endpoint_mode: dnsrr
      replicas: 8

secrets:
  understudy-token:
    external: true
  understudy-actor-token:
    external: true

volumes:
  replay-0:
  replay-1:
  runs:
