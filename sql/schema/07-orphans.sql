-- Checkpoints whose block a reorganization removed from the chain.
CREATE TABLE IF NOT EXISTS orphans
(
    snapshot_id String
)
ENGINE = ReplacingMergeTree
ORDER BY snapshot_id
