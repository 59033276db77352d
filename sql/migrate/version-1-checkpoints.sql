-- The checkpoints of version 1 that no prune has retired, oldest first. Grouping by the partition key opens no part.
SELECT *, snapshot_id IN (SELECT snapshot_id FROM checkpoints) AS copied
FROM (SELECT snapshot_id, chain_id, number, hash, sequence FROM checkpoints_v1 GROUP BY ALL)
WHERE snapshot_id NOT IN (SELECT snapshot_id FROM prune_marks WHERE state = 'retired')
ORDER BY number, sequence
