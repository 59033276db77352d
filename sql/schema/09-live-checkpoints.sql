-- The checkpoints that are ready to read.
CREATE VIEW IF NOT EXISTS live_checkpoints AS
SELECT *, snapshot_id IN (SELECT snapshot_id FROM orphans) AS orphaned
FROM checkpoints
WHERE snapshot_id NOT IN (
    SELECT snapshot_id FROM prune_marks WHERE state = 'retired' AND snapshot_id IN (SELECT snapshot_id FROM checkpoints)
)
