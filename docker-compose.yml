# A ClickHouse server to use in place of the embedded engine:
#   make ch-up
#   export CH_HTTP_URL=http://127.0.0.1:18123 CH_USER=evm_state CH_PASSWORD=local-only
# Set CH_USER and CH_PASSWORD before `make ch-up` to choose other credentials.
name: evm-state

services:
  clickhouse:
    image: clickhouse/clickhouse-server:26.3.32.14
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: ${CH_USER:-evm_state}
      CLICKHOUSE_PASSWORD: ${CH_PASSWORD:-local-only}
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
