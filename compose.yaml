# A server, a worker and PostgreSQL. Put POSTGRES_PASSWORD and RLBOARD_TOKEN in a file named .env,
# each as from `openssl rand -hex 24`, and run `docker compose up --build`.
name: rlboard

x-rlboard: &rlboard
  build: .
  init: true
  restart: unless-stopped
  # Workers have 60 s to save their state.
  stop_grace_period: 90s
  volumes: [data:/data]
  depends_on:
    postgres: {condition: service_healthy}

x-database: &database
  RLBOARD_DATABASE_URL: postgresql://rlboard:${POSTGRES_PASSWORD:?set it in .env}@postgres/rlboard

services:
  server:
    <<: *rlboard
    command: [serve, --host=0.0.0.0, --workers=0]
    # The cache is kept by host name.
    hostname: server
    ports: ["127.0.0.1:8000:8000"]
    environment:
      <<: *database
      RLBOARD_TOKEN: ${RLBOARD_TOKEN:?set it in .env}

  worker:
    <<: *rlboard
    command: [worker]
    environment: *database
    healthcheck: {disable: true}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rlboard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, since on its first start it answers on its socket before it is ready.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=rlboard]
      interval: 2s
      retries: 30

volumes:
  data:
  postgres:
