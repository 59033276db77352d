-- Changes whenever a checkpoint is published, orphaned or pruned. It reads no data, so it can be asked often.
SELECT table, sum(rows) AS rows, max(max_block_number) AS last_insert
FROM system.parts
WHERE database = {database:String} AND table IN ('checkpoints', 'orphans', 'prune_marks') AND active
GROUP BY table
