-- The partition key of every stored checkpoint, and its standing. Grouping by that key opens no part.
SELECT
    *,
    toBool(snapshot_id IN (SELECT snapshot_id FROM orphans)) AS orphaned,
    snapshot_id IN (
        SELECT snapshot_id FROM prune_marks
        WHERE state = 'retired' AND number IN (SELECT number FROM checkpoints GROUP BY number)
    ) AS retired
FROM (SELECT snapshot_id, chain_id, number, hash, sequence FROM checkpoints GROUP BY ALL)
