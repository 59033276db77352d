-- For each of many accounts, the rows of some of its buckets, as read-layers.sql gives them.
-- `parts` are addresses joined with layers, and `places` their places in the stacks, counted from 1.
SELECT address, arrayStringConcat(arraySort(groupArray(concat(hashed_slot, value, slot, char(slot_known, place)))))
FROM layers
WHERE layer IN {layers:Array(String)}
    AND (address, intDiv(prefix, {width:UInt32})) IN (
        SELECT toFixedString(unhex(owner), 20), bucket
        FROM (SELECT {owners:Array(String)} AS owners, {buckets:Array(UInt16)} AS buckets)
        ARRAY JOIN owners AS owner, buckets AS bucket
    )
    AND (transform(concat(lower(hex(address)), toString(layer)), {parts:Array(String)}, {places:Array(UInt8)}, 0) AS place) > 0
GROUP BY address
SETTINGS optimize_move_to_prewhere = 0
FORMAT RowBinary
