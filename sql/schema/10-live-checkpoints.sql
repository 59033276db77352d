-- The checkpoints that are ready to read.
-- Without the conversion, the index analysis of ClickHouse 25.8.2 negates `NOT orphaned` twice and finds no row.
CREATE VIEW IF NOT EXISTS live_checkpoints AS
SELECT *, toUInt8(snapshot_id IN (SELECT snapshot_id FROM orphans)) AS orphaned
FROM checkpoints
WHERE snapshot_id NOT IN (
    SELECT snapshot_id FROM prune_marks WHERE state = 'retired' AND number IN (SELECT number FROM checkpoints)
)
