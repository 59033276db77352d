-- The checkpoints that are ready to read. Grouping by the partition key lists the ids without opening any part.
CREATE VIEW IF NOT EXISTS live_checkpoints AS
SELECT *, snapshot_id IN (SELECT snapshot_id FROM orphans) AS orphaned
FROM checkpoints
WHERE snapshot_id NOT IN (
    SELECT snapshot_id FROM prune_marks
    WHERE state = 'retired' AND snapshot_id IN (SELECT snapshot_id FROM checkpoints GROUP BY snapshot_id)
)
