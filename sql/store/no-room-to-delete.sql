-- The disks on which a deletion from a table cannot start now. ClickHouse waits for room to copy each part and a tenth
-- more, also one that has none of the rows, and reserves at least 1 MiB. The lack may pass by itself if replaced parts
-- have yet to leave the disk, or if some room is reserved, perhaps by the deletion.
-- Object storage gives the largest UInt64 as its free space, so nothing may be added to that.
SELECT free_space AS free, needed, free_space >= needed - replaced OR unreserved_space < free_space AS may_pass
FROM system.disks
JOIN
(
    SELECT disk_name AS name, sumIf(bytes_on_disk, NOT active) AS replaced,
        greatest(intDiv(11 * maxIf(bytes_on_disk, active AND table = {table:String}), 10), 1048576) AS needed
    FROM system.parts
    WHERE database = currentDatabase()
    GROUP BY name
) AS parts USING name
WHERE unreserved_space < needed
ORDER BY may_pass
