-- Each table's size, and that of its largest partition with parts left to merge, which a merge may write a second time.
SELECT database, table, sum(partition_bytes) AS bytes, sum(partition_rows) AS rows, sum(partition_parts) AS parts,
    maxIf(partition_bytes, partition_parts > 1) AS merge_bytes
FROM
(
    SELECT database, table, sum(bytes_on_disk) AS partition_bytes, sum(rows) AS partition_rows, count() AS partition_parts
    FROM system.parts
    WHERE active AND database IN {databases:Array(String)}
    GROUP BY database, table, partition_id
)
GROUP BY database, table
ORDER BY bytes DESC
FORMAT JSON
