-- The free room on the disk, each table's size, and the most that one merge or deletion in it may write a second time.
-- Merges of the tables that checkpoints share stop at 64 MiB or less, and a deletion there waits until the disk
-- could take a copy of any one part.
SELECT
    (SELECT sum(free_space) FROM system.disks WHERE name = 'default') AS free,
    CAST(
        arrayReverseSort(size -> size.3, groupArray((database, table, bytes, rows, parts, merge_bytes, replaced_bytes))),
        'Array(Tuple(database String, table String, bytes UInt64, rows UInt64, parts UInt64, merge_bytes UInt64, replaced_bytes UInt64))'
    ) AS sizes
FROM
(
    SELECT database, table, sum(partition_bytes) AS bytes, sum(partition_rows) AS rows, sum(partition_parts) AS parts,
        max(
            if(table IN ('layers', 'subtrees', 'packs', 'checkpoints', 'logs'),
                greatest(least(merged, 67108864), largest), merged)
        ) AS merge_bytes,
        sum(replaced) AS replaced_bytes
    FROM
    (
        SELECT database, table, sumIf(bytes_on_disk, active) AS partition_bytes, sumIf(rows, active) AS partition_rows,
            countIf(active) AS partition_parts, maxIf(bytes_on_disk, active) AS largest,
            if(partition_parts > 1, partition_bytes, 0) AS merged,
            sumIf(bytes_on_disk, NOT active) AS replaced
        FROM system.parts
        WHERE database IN {databases:Array(String)}
        GROUP BY database, table, partition_id
    )
    GROUP BY database, table
)
SETTINGS output_format_json_named_tuples_as_objects = 1
FORMAT JSONEachRow
