-- Each account's table of subtree records as of the top of its stack. The parameters are those of read-accounts.sql.
-- A record begins with a key of its bucket, so the records sort as the buckets do.
SELECT address, arrayStringConcat(arraySort(groupArray(newest)))
FROM
(
    SELECT address, argMax(record, place) AS newest
    FROM subtrees
    WHERE layer IN {layers:Array(String)}
        AND address IN (SELECT toFixedString(unhex(arrayJoin({owners:Array(String)})), 20))
        AND (transform(concat(lower(hex(address)), toString(layer)), {parts:Array(String)}, {places:Array(UInt8)}, 0) AS place) > 0
    GROUP BY address, bucket
)
GROUP BY address
SETTINGS optimize_move_to_prewhere = 0
FORMAT RowBinary
