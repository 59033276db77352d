-- One complete block per row. The hash is part of the key, so that two blocks at one height show as a fork.
-- `complete` and `unobserved.kinds` are bits: 1 storage, 2 balance, 4 nonce, 8 code, 16 deletion.
CREATE TABLE IF NOT EXISTS state_blocks
(
    range_start UInt64,
    number UInt64 CODEC(Delta, LZ4),
    hash FixedString(32) CODEC(NONE),
    parent_hash FixedString(32) CODEC(NONE),
    state_root FixedString(32) CODEC(NONE),
    timestamp UInt64 CODEC(Delta, LZ4),
    source LowCardinality(String),
    finality LowCardinality(String),
    complete UInt8,
    storage Array(Tuple(address FixedString(20), slot FixedString(32), value FixedString(32))),
    balances Array(Tuple(address FixedString(20), balance FixedString(32))),
    nonces Array(Tuple(address FixedString(20), nonce UInt64)),
    deleted Array(FixedString(20)),
    unobserved Array(Tuple(address FixedString(20), kinds UInt8)),
    codes Array(Tuple(address FixedString(20), code String))
)
ENGINE = ReplacingMergeTree
PARTITION BY range_start
ORDER BY (number, hash)
-- Merging only bounds the number of parts, so large ones are left alone.
SETTINGS index_granularity = 1024, max_bytes_to_merge_at_max_space_in_pool = 67108864
