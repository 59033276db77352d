#!/usr/bin/env python3
"""Acts as `clickhouse local` for the embedded engine, through the chdb-core wheel in ../lib."""

import argparse
import importlib.util
import sys
from pathlib import Path

parser = argparse.ArgumentParser(prog="clickhouse")
parser.add_argument("mode", choices=["local"])
parser.add_argument("--path", required=True)
parser.add_argument("--query", required=True)
# The wheel takes no such option, but ClickHouse finds this name in the working directory by itself.
parser.add_argument("--config-file", choices=["clickhouse-local.xml"], required=True)
options = parser.parse_args()

# Importing the package would first start and stop an engine with another configuration.
library = Path(__file__).resolve().parents[1] / "lib/chdb/_chdb.abi3.so"
chdb = importlib.util.module_from_spec(importlib.util.spec_from_file_location("_chdb", library))

result = chdb.query(options.query, "TSV", path=options.path)
if result.has_error():
    sys.exit(result.error_message())
