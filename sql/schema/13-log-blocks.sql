-- Each block that has been searched for logs. A checkpoint's own row shows that the logs below are of its chain.
-- `counts` says how many logs of each of the `emitters` were found. A later search for other accounts adds a row.
CREATE TABLE IF NOT EXISTS log_blocks
(
    block_number UInt64 CODEC(Delta, ZSTD(1)),
    block_hash FixedString(32) CODEC(NONE),
    branch UInt32,
    emitters Array(FixedString(20)) CODEC(ZSTD(1)),
    counts Array(UInt32) CODEC(ZSTD(1)),
    INDEX by_hash block_hash TYPE bloom_filter(0.001)
)
ENGINE = ReplacingMergeTree
PARTITION BY intDiv(block_number, 100000)
ORDER BY (block_number, branch, cityHash64(emitters))
