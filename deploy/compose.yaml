# Copy .env.example to .env and fill it in. Then: docker compose up --detach
name: secondkey

x-secondkey: &secondkey
  build: {context: .., dockerfile: deploy/Dockerfile}
  env_file: .env
  environment:
    DATABASE_URL: postgresql://secondkey:${POSTGRES_PASSWORD:?Set it in .env}@postgres/secondkey
    BROKER_URL: redis://redis:6379/0
    SECONDKEY_BASE_URL: ${SECONDKEY_BASE_URL:?Set it in .env}
    SECONDKEY_SECRET_KEY: ${SECONDKEY_SECRET_KEY:?Set it in .env}
  init: true
  restart: unless-stopped
  stop_grace_period: 90s # Longer than a call's time limit, or a restart leaves that call unknown.

x-after-web: &after-web
  depends_on:
    web: {condition: service_healthy} # It migrates.

services:
  web:
    <<: *secondkey
    command: [serve, --host, 0.0.0.0, --workers, "2"]
    ports: ["127.0.0.1:8000:8000"] # Put a TLS proxy in front.
    ulimits: {nofile: 65536}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=4)"]
      interval: 5s
      timeout: 5s
      start_period: 60s
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}

  worker:
    <<: [*secondkey, *after-web]
    command: [worker]

  beat:
    <<: [*secondkey, *after-web]
    command: [beat]

  postgres:
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: secondkey
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, secondkey]
      interval: 5s
    restart: unless-stopped

  redis:
    image: redis:7-bookworm
    command: [redis-server, --save, ""] # It holds only hints, and may lose them.
    restart: unless-stopped

volumes:
  postgres:
