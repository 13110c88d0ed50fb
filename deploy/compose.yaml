# In an unpacked Linux archive of scripts/package, even on a Mac:
# HOTBED_BINARY_FOLDER=.. docker compose -f deploy/compose.yaml up --build --detach
# docker compose -f deploy/compose.yaml exec hotbed hotbed token create --operator
services:
  hotbed:
    build:
      context: ${HOTBED_BINARY_FOLDER:-../target/deploy/bin}
      dockerfile: ${PWD}/deploy/Dockerfile
      args:
        BASE: ${HOTBED_BASE:-debian:bookworm-slim}
    ports:
      - ${HOTBED_LISTEN:-127.0.0.1:8420}:8420
    volumes:
      # Sandboxes are this container's siblings. Whoever has the socket has the host.
      - /var/run/docker.sock:/var/run/docker.sock
      # At the same path on both sides, so that the engine can mount large inputs from it.
      - ${HOTBED_STATE:-/var/lib/hotbed}:${HOTBED_STATE:-/var/lib/hotbed}
      - models:/var/cache/hotbed
    environment:
      HOTBED_HOME: ${HOTBED_STATE:-/var/lib/hotbed}
    restart: unless-stopped
    # A minute more than `drain` in config.yaml.
    stop_grace_period: 16m
volumes:
  models:
