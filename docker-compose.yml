# A ClickHouse server to use in place of the embedded engine. See docs/reference/server.md.
#   make ch-up
#   export CH_HTTP_URL=http://127.0.0.1:18123 CH_USER=evm_state CH_PASSWORD=local-only
# That user is the administrator. CLICKHOUSE_USER and CLICKHOUSE_PASSWORD choose another login for it.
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

volumes:
  clickhouse:
