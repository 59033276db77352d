-- The tables that are partitioned as in version 1, with their rows, the size of their largest partition,
-- and the most headroom that store/table-sizes.sql will keep for them once they have moved.
SELECT name, sum(partition_rows) AS rows, max(partition_rows) AS most_rows, max(partition_bytes) AS most_bytes,
    greatest(least(sum(partition_bytes), 67108864), most_bytes) AS headroom
FROM system.tables AS old
LEFT JOIN
(
    SELECT table, sum(rows) AS partition_rows, sum(bytes_on_disk) AS partition_bytes
    FROM system.parts
    WHERE database = currentDatabase() AND active
    GROUP BY table, partition_id
) AS partitions ON partitions.table = old.name
WHERE database = currentDatabase()
    AND name IN ('checkpoints', 'layers', 'subtrees', 'checkpoints_v1', 'layers_v1', 'subtrees_v1')
    AND (partition_key = 'layer' OR partition_key LIKE '%snapshot_id%')
GROUP BY name
ORDER BY name
