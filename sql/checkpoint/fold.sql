-- Folds an interval of blocks into a layer: each slot's value at the greatest block, from its account's last deletion on.
-- Zeros stay only where an earlier layer lies beneath. One pass takes one share of the slots.
INSERT INTO layers (layer, address, hashed_slot, value, slot, slot_known, own)
SELECT {layer:String}, address, keccak256(slot), toFixedString(reinterpretAsFixedString(newest), 32), slot, 1,
    if((
        SELECT sum(length(storage)) FROM {source:Identifier}.state_blocks WHERE number BETWEEN {first:UInt64} AND {last:UInt64}
    ) > {large:UInt32}, {layer:String}, '')
FROM
(
    SELECT change.address AS address, change.slot AS slot, argMax(reinterpretAsUInt256(change.value), number) AS newest,
        max(number) AS written_at
    FROM {source:Identifier}.state_blocks
    ARRAY JOIN storage AS change
    WHERE number BETWEEN {first:UInt64} AND {last:UInt64}
        AND change.address NOT IN (SELECT toFixedString(unhex(arrayJoin({others:Array(String)})), 20))
        AND ({passes:UInt8} = 1 OR cityHash64(change.slot) % {passes:UInt8} = {pass:UInt8})
    GROUP BY address, slot
) AS folded
LEFT JOIN
(
    SELECT arrayJoin(deleted) AS address, max(number) AS deleted_at, 1 AS was_deleted
    FROM {source:Identifier}.state_blocks
    WHERE number BETWEEN {first:UInt64} AND {last:UInt64}
    GROUP BY address
) AS deletions USING (address)
WHERE written_at >= deleted_at AND (newest != 0 OR ({inherits:Bool} AND NOT was_deleted))
