-- One row per checkpoint, written after everything that it names. `manifest` and `proofs` are JSON, and the other
-- columns repeat what a search or a prune needs of the manifest.
CREATE TABLE IF NOT EXISTS checkpoints
(
    snapshot_id String,
    chain_id UInt64,
    number UInt64,
    hash String,
    sequence UInt64,
    run_ids Array(String),
    accounts Array(String),
    layers Array(String),
    manifest String CODEC(ZSTD(1)),
    proofs String CODEC(ZSTD(1))
)
ENGINE = MergeTree
-- The id alone makes a partition unique. ClickHouse keeps this key in memory, while any other column costs a file read for each row.
PARTITION BY (snapshot_id, chain_id, number, hash, sequence)
ORDER BY snapshot_id
