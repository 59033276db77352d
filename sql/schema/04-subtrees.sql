-- The upper subtrees that a layer changed. An empty record means that the subtree has no leaves left.
CREATE TABLE IF NOT EXISTS subtrees
(
    layer LowCardinality(String),
    address FixedString(20),
    bucket UInt16,
    record String
)
ENGINE = MergeTree
ORDER BY (layer, address, bucket)
SETTINGS index_granularity = 1024, max_bytes_to_merge_at_max_space_in_pool = 16777216,
    parts_to_delay_insert = 10000, parts_to_throw_insert = 20000
