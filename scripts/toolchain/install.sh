#!/bin/sh
# Provides localdata/toolchain/bin/clickhouse where npm has no chdb build. Needs Python 3.9 to 3.14 with pip.
set -eu
cd "$(dirname "$0")/../.."
toolchain=localdata/toolchain

rm -rf "$toolchain"
python3 -m pip install --quiet --disable-pip-version-check --no-compile --no-deps --only-binary :all: \
  --require-hashes --requirement scripts/toolchain/requirements.txt --target "$toolchain/lib" || {
  echo "Cannot install the chdb-core wheel. Install Python 3 with pip, or set EVM_STATE_CLICKHOUSE_BIN." >&2
  exit 1
}
mkdir "$toolchain/bin"
install -m 755 scripts/toolchain/clickhouse.py "$toolchain/bin/clickhouse"
