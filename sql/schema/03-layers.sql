-- Storage in trie order, in immutable layers. A zero value clears the slot of an earlier layer.
-- `prefix` is the hashed slot's first two bytes, which lets the primary index serve a set of subtrees.
-- `own` is the layer's name in the rows of a large write, so that they can be counted and dropped without being read.
CREATE TABLE IF NOT EXISTS layers
(
    layer LowCardinality(String),
    address FixedString(20),
    prefix UInt16 MATERIALIZED reinterpretAsUInt16(reverse(substring(hashed_slot, 1, 2))),
    hashed_slot FixedString(32) CODEC(NONE),
    value FixedString(32),
    slot FixedString(32),
    slot_known UInt8,
    own LowCardinality(String)
)
ENGINE = MergeTree
PARTITION BY own
ORDER BY (layer, address, prefix, hashed_slot)
-- Small granules suit reads of one subtree. Parts stay small enough for a prune to rewrite, and large ones are left alone.
SETTINGS index_granularity = 256, min_compress_block_size = 16384, max_bytes_to_merge_at_max_space_in_pool = 16777216,
    parts_to_delay_insert = 10000, parts_to_throw_insert = 20000
