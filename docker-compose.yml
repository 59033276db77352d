# A ClickHouse server to use in place of the embedded engine. See docs/reference/server.md.
#   make ch-up
#   export CH_HTTP_URL=http://127.0.0.1:18123 CH_USER=evm_state CH_PASSWORD=local-only
# That user is the administrator. CLICKHOUSE_USER and CLICKHOUSE_PASSWORD choose another login for it.
#
# A PostgreSQL server for `mirror`. See docs/guides/postgres.md.
#   docker compose up --detach --wait postgres
#   export DATABASE_URL=postgres://evm_state:local-only@127.0.0.1:15432/evm_state
name: evm-state

services:
  clickhouse:
    image: clickhouse/clickhouse-server:26.3.32.14
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      CLICKHOUSE_USER: ${CLICKHOUSE_USER:-evm_state}
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:-local-only}
      CLICKHOUSE_DEFAULT_ACCESS_MANAGEMENT: "1"
    ports:
      - 127.0.0.1:18123:8123
    volumes:
      - clickhouse:/var/lib/clickhouse
    ulimits:
      nofile: 262144
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 2s
      timeout: 3s
      retries: 60

  postgres:
    image: postgres:17.6
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: ${POSTGRES_USER:-evm_state}
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-local-only}
      POSTGRES_DB: evm_state
    ports:
      - 127.0.0.1:15432:5432
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that makes the database listens only on its socket.
      test:
        [CMD, pg_isready, --quiet, --host, 127.0.0.1, --dbname, evm_state, --username, "${POSTGRES_USER:-evm_state}"]
      interval: 2s
      timeout: 3s
      retries: 60

volumes:
  clickhouse:
  postgres:
