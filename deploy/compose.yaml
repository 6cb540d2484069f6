# Guestyard on one host, for Proxmox. docs/how-to/deploy-with-compose.md has the steps.
name: guestyard

x-guestyard: &guestyard
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    GUESTYARD_CONFIG: /etc/guestyard/guestyard.toml
    GUESTYARD_REDIS_URL: redis://:${REDIS_PASSWORD:?set it to letters and digits}@redis:6379/0
    GUESTYARD_DATA_DIR: /var/lib/guestyard
    GUESTYARD_API__HOST: 0.0.0.0
    GUESTYARD_API__PORT: "8400"
    GUESTYARD_WORKER__METRICS_HOST: 0.0.0.0
    GUESTYARD_WORKER__METRICS_PORT: "9400"
  volumes:
    - ${SETTINGS_FOLDER:?set it to the folder of guestyard.toml}:/etc/guestyard:ro
    - data:/var/lib/guestyard
    # On disk, because projects pass through it.
    - /tmp
  depends_on:
    redis:
      condition: service_healthy
  read_only: true
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 60s

services:
  api:
    <<: *guestyard
    command: [api]
    ports: ["127.0.0.1:8400:8400"]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8400/readyz')"]
  worker:
    <<: *guestyard
    command: [worker]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9400/readyz')"]
  redis:
    image: redis:7.2-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction,
      --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 2m
    restart: unless-stopped

volumes:
  data:
  redis:
