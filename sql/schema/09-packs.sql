-- What checkpoints share besides storage, in immutable packs. A pack of accounts has JSON: each account's entry under
-- its address, and lists of addresses under their digests. A pack of proofs has bytes: code and headers under their
-- hashes, and trie nodes under no key.
CREATE TABLE IF NOT EXISTS packs
(
    pack LowCardinality(String),
    key String CODEC(ZSTD(1)),
    value String CODEC(ZSTD(1))
)
ENGINE = MergeTree
ORDER BY (pack, key)
SETTINGS index_granularity = 1024, index_granularity_bytes = 1048576, max_bytes_to_merge_at_max_space_in_pool = 16777216,
    parts_to_delay_insert = 10000, parts_to_throw_insert = 20000
