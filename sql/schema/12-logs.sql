-- Proven logs. The record `logs` in `meta` says for which accounts and blocks they are complete.
-- `branch` counts the reorganizations before the row was written, and that record says which rows they have voided.
CREATE TABLE IF NOT EXISTS logs
(
    block_number UInt64 CODEC(Delta, ZSTD(1)),
    block_hash FixedString(32) CODEC(ZSTD(1)),
    block_timestamp UInt64 CODEC(Delta, ZSTD(1)),
    transaction_index UInt32 CODEC(ZSTD(1)),
    transaction_hash FixedString(32) CODEC(ZSTD(1)),
    log_index UInt32 CODEC(ZSTD(1)),
    address FixedString(20) CODEC(ZSTD(1)),
    topics Array(FixedString(32)) CODEC(ZSTD(1)),
    data String CODEC(ZSTD(1)),
    branch UInt32,
    INDEX by_address address TYPE bloom_filter
)
ENGINE = ReplacingMergeTree
PARTITION BY intDiv(block_number, 100000)
ORDER BY (block_number, log_index, branch)
SETTINGS index_granularity = 2048, max_bytes_to_merge_at_max_space_in_pool = 67108864
