-- The checkpoints that a prune has retired, and whose rows are still stored.
SELECT snapshot_id
FROM checkpoints
WHERE snapshot_id IN (
    SELECT snapshot_id FROM prune_marks WHERE state = 'retired' AND number IN (SELECT number FROM checkpoints)
)
ORDER BY number DESC, sequence DESC
