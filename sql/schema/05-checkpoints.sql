-- One row per checkpoint, written after everything that it names. `manifest` and `proofs` are JSON.
CREATE TABLE IF NOT EXISTS checkpoints
(
    snapshot_id String,
    chain_id UInt64,
    number UInt64,
    hash String,
    sequence UInt64,
    run_ids Array(String),
    manifest String CODEC(ZSTD(1)),
    proofs String CODEC(ZSTD(1))
)
ENGINE = MergeTree
PARTITION BY snapshot_id
ORDER BY snapshot_id
