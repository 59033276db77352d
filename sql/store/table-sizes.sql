-- Each table's size, and the most that one merge or deletion in it may write a second time. Merges of the tables that
-- checkpoints share stop at 64 MiB or less, and a deletion there waits until the disk could take a copy of any one part.
SELECT database, table, sum(partition_bytes) AS bytes, sum(partition_rows) AS rows, sum(partition_parts) AS parts,
    maxIf(
        if(table IN ('layers', 'subtrees', 'packs', 'checkpoints'),
            greatest(least(partition_bytes, 67108864), largest), partition_bytes),
        partition_parts > 1
    ) AS merge_bytes,
    sum(replaced) AS replaced_bytes
FROM
(
    SELECT database, table, sumIf(bytes_on_disk, active) AS partition_bytes, sumIf(rows, active) AS partition_rows,
        countIf(active) AS partition_parts, maxIf(bytes_on_disk, active) AS largest,
        sumIf(bytes_on_disk, NOT active) AS replaced
    FROM system.parts
    WHERE database IN {databases:Array(String)}
    GROUP BY database, table, partition_id
)
GROUP BY database, table
ORDER BY bytes DESC
FORMAT JSON
