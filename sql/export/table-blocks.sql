-- PostgreSQL. One row: the block of the other tables.
CREATE TABLE blocks (
  number bigint PRIMARY KEY,
  hash text NOT NULL,
  parent_hash text NOT NULL,
  state_root text NOT NULL,
  "timestamp" bigint NOT NULL,
  chain_id bigint NOT NULL,
  finality text NOT NULL,
  header_trust text NOT NULL,
  snapshot_id text NOT NULL,
  source_database text NOT NULL,
  source_uuid text NOT NULL
)
