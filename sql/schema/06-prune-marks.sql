-- A pruner's claim on a checkpoint. The greatest version is current; `retired` is final.
-- The order by block keeps the marks of stored checkpoints apart from the millions whose checkpoints are gone.
CREATE TABLE IF NOT EXISTS prune_marks
(
    number UInt64,
    snapshot_id String,
    state Enum8('cleared' = 0, 'marked' = 1, 'retired' = 2),
    version UInt64,
    written_at DateTime DEFAULT now()
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (number, snapshot_id)
TTL written_at + INTERVAL 30 DAY
