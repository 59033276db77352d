-- Each table's size, and that of its largest partition with parts left to merge, which a merge may write a second time.
SELECT database, table, sum(partition_bytes) AS bytes, sum(partition_rows) AS rows, sum(partition_parts) AS parts,
    maxIf(partition_bytes, partition_parts > 1) AS merge_bytes, sum(replaced) AS replaced_bytes
FROM
(
    SELECT database, table, sumIf(bytes_on_disk, active) AS partition_bytes, sumIf(rows, active) AS partition_rows,
        countIf(active) AS partition_parts, sumIf(bytes_on_disk, NOT active) AS replaced
    FROM system.parts
    WHERE database IN {databases:Array(String)}
    GROUP BY database, table, partition_id
)
GROUP BY database, table
ORDER BY bytes DESC
FORMAT JSON
