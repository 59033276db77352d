-- A disk on which a deletion from a table cannot start. ClickHouse waits for room to copy each part and a tenth more,
-- also one that has none of the rows, and reserves at least 1 MiB. Replaced parts will leave the disk.
-- While some room is reserved, the deletion may be what is using it.
SELECT free_space AS free, needed
FROM system.disks
JOIN
(
    SELECT disk_name AS name, sumIf(bytes_on_disk, NOT active) AS replaced,
        greatest(intDiv(11 * maxIf(bytes_on_disk, active AND table = {table:String}), 10), 1048576) AS needed
    FROM system.parts
    WHERE database = currentDatabase()
    GROUP BY name
) AS parts USING name
WHERE free_space + replaced < needed AND unreserved_space >= free_space
