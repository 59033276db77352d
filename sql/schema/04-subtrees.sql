-- The upper subtrees that a layer changed. An empty record means that the subtree has no leaves left.
CREATE TABLE IF NOT EXISTS subtrees
(
    layer LowCardinality(String),
    address FixedString(20),
    bucket UInt16,
    record String
)
ENGINE = MergeTree
PARTITION BY layer
ORDER BY (address, bucket)
