# Lets actors on other machines reach replay, over TLS unless UNDERSTUDY_TLS=false.
# docker compose -f docker-compose.yml -f deploy/compose/open.yml up
services:
  replay:
    ports: ["${UNDERSTUDY_LISTEN:-0.0.0.0:7450}:7450"]
