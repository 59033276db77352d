-- One row per checkpoint, written after everything that it names. `manifest` and `proofs` are JSON, less what the packs
-- hold. The other columns repeat what a search or a prune needs: `layers` names the packs too, and `accounts` is the key
-- of the list of complete accounts in them.
CREATE TABLE IF NOT EXISTS checkpoints
(
    snapshot_id String,
    chain_id UInt64,
    number UInt64,
    hash String,
    sequence UInt64,
    run_ids Array(String),
    accounts String,
    layers Array(String),
    manifest String CODEC(ZSTD(1)),
    proofs String CODEC(ZSTD(1))
)
ENGINE = MergeTree
ORDER BY (number, sequence)
-- Wide parts let a search pass over the JSON, and small granules keep a read to few rows of it.
SETTINGS index_granularity = 64, index_granularity_bytes = 1048576, min_bytes_for_wide_part = 1048576,
    min_compress_block_size = 16384, max_bytes_to_merge_at_max_space_in_pool = 67108864,
    parts_to_delay_insert = 10000, parts_to_throw_insert = 20000
